"""The encodings to compare."""

from collections.abc import Callable, Iterable, Mapping

from vidprep.encode import values
from vidprep.encode.codecs import CODECS
from vidprep.encode.library import load_profile, training_names
from vidprep.encode.profile import Profile, make_profile, read_codec
from vidprep.errors import UsageError
from vidprep.storage.locations import StrPath

SOURCE = "source"

# What people run today. `adaptive` leaves the references to the encoder, as a bare `-g` does.
_RECIPES = {
    "x264-g2": {"description": "ffmpeg -c:v libx264 -g 2", "codec": "h264", "gop": 2, "crf": 23},
    "lerobot": {"description": "LeRobot's default", "codec": "av1", "gop": 2, "crf": 30, "preset": 12},
}
_SWEPT_KEYS = ("codec", "gop", "all_intra")
_LOSSY_CODECS = tuple(name for name, codec in CODECS.items() if not codec.is_lossless)


def gather_candidates(
    profiles: Iterable[StrPath | Profile],
    gops: Iterable[int],
    codecs: Iterable[str],
    overrides: Mapping[str, object],
    *,
    with_defaults: bool,
) -> list[Profile]:
    """Named profiles and GOP sweeps. Without either, or `with_defaults`, the usual candidates."""
    gops, codecs = list(gops), list(codecs)
    if codecs and not gops:
        raise UsageError("--codec chooses the codecs of a sweep", "give --gop too, such as --gop 1,2,30,250")
    for codec in codecs:
        _check("--codec", values.choice(*_LOSSY_CODECS), _check("--codec", read_codec, codec))
    for gop in gops:
        _check("--gop", values.whole_number(1, 1_000_000), gop)
    for key in overrides if gops else ():
        if key.strip().lower().replace("-", "_") in _SWEPT_KEYS:
            raise UsageError(f"--set {key} would undo the sweep", "list its values in --gop and --codec")
    named = [*profiles, *(_sweep(codec, gop) for codec in codecs or _LOSSY_CODECS for gop in gops)]
    if with_defaults or not named:
        named = [*training_names(), *_RECIPES, *named]
    found: dict[str, Profile] = {}
    for each in named:
        if isinstance(each, str) and each in _RECIPES:
            each = make_profile(each, {**_RECIPES[each], "structure": "adaptive"}, each)
        profile = load_profile(each, overrides)
        name, number = profile.name, 1
        while name == SOURCE or (name in found and found[name].settings() != profile.settings()):
            number += 1
            name = f"{profile.name}-{number}"
        found.setdefault(name, profile.model_copy(update={"name": name}))
    return list(found.values())


def _check(option: str, read: Callable[[object], object], value: object) -> object:
    try:
        return read(value)
    except UsageError as error:
        raise error.replace(f"{option}: {error.cause}") from None


def _sweep(codec: str, gop: int) -> Profile:
    keys = {"codec": codec, "gop": gop, "structure": "adaptive"}
    profile = load_profile("train-short-gop", {**keys, "options": None, "crf": None, "preset": None})
    description = f"{CODECS[profile.codec].label} with a plain GOP of {gop}"
    return profile.model_copy(update={"name": f"{profile.codec}-g{gop}", "description": description})
