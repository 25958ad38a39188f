"""Finds profiles by name, path or URL, and merges `extends` and overrides."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from vidprep.encode import values
from vidprep.encode.codecs import CODECS
from vidprep.encode.document import read_document
from vidprep.encode.profile import (
    FORMAT_VERSION,
    KEYS,
    Derivation,
    Profile,
    make_profile,
    read_codec,
    read_structure,
)
from vidprep.errors import ProfileError, StorageError, UsageError, suggest, warn
from vidprep.storage import files
from vidprep.storage.locations import StrPath, base_name, is_url, join, location_of, parent, with_secrets

DEFAULT_PROFILE = "train-short-gop"
ROBOT_PROFILE = "train-robot"
AUDIO_PROFILE = "train-audio"  # the default one, with sound

_PACKAGE = Path(__file__).parents[1]
# The wheel holds the profiles inside the package, and a checkout beside it.
_BUILTIN_FOLDER = _PACKAGE / "profiles" if (_PACKAGE / "profiles").is_dir() else _PACKAGE.parent / "profiles"

_UNSET = ("", "~", "null", "none")
_MAX_EXTENDS = 16
_SHAPES_BOUND = ("codec", "encoder", "preset", "gop", "structure", "b_frames", "bit_depth")
_AUDIO_KEYS = ("audio_rate", "audio_channels")
_RIVALS = {"crf": "bitrate", "bitrate": "crf", "size": "short_side", "short_side": "size"}
# What people who know ffmpeg write instead. Spelling alone would suggest the wrong key.
_OTHER_NAMES = {
    **dict.fromkeys(("g", "keyint", "gop_size", "gop_length"), "gop"),
    **dict.fromkeys(("r", "rate", "framerate", "frame_rate"), "fps"),
    **dict.fromkeys(("width", "height", "resolution", "scale"), "size"),
    **dict.fromkeys(("qp", "cq", "quality"), "crf"),
    **dict.fromkeys(("pix_fmt", "pixel_format"), "chroma"),
    **dict.fromkeys(("ar", "sample_rate"), "audio_rate"),
    **dict.fromkeys(("ac", "channels"), "audio_channels"),
    "tune": "options.tune",
}


def builtin_names() -> list[str]:
    """Training profiles first."""
    names = [each.stem for each in _BUILTIN_FOLDER.glob("*.yaml")]
    return sorted(names, key=lambda name: (name != DEFAULT_PROFILE, not name.startswith("train"), name))


def training_names() -> list[str]:
    """One training profile for each way of encoding the picture."""
    variants = (AUDIO_PROFILE, ROBOT_PROFILE)
    return [each for each in builtin_names() if each.startswith("train-") and each not in variants]


def load_profile(profile: StrPath | Profile, overrides: Mapping[str, object] | None = None) -> Profile:
    """Reads and checks a profile.

    Args:
        profile: A built-in name, a YAML file of up to 64 KiB or its URL, or a profile. A file's `extends` is
            a built-in name, a path from that file, or a URL.
        overrides: Keys to change, as `--set` does. "options.NAME" sets one option of the encoder. None or an
            empty value restores the default, so `options=` gives the encoder's own defaults.

    Raises:
        ProfileError: A key or a value is not valid.

    Note: Inheritance
        Overrides beat the file, which beats what it extends, which beats the codec's defaults. A key removes
        the inherited keys that it contradicts: `bitrate` replaces `crf`, `size` replaces `short_side`, and
        another `codec` starts from its own `crf`, `preset` and `options`. Before a batch, `options` are tried
        on two generated frames, since encoders only warn of one that they do not know.

    Note: The bound on pictures
        Changing a key that shapes the GOP recomputes `max_pictures`. With `runs` runs of B-frames in a GOP,
        it is 2 + runs for `flat`; 2 + 2 x runs for `pyramid`, whose B-frames also refer to the middle of
        their run; the pyramid's levels (3, 4 or 5) + runs in AV1; and the GOP for `adaptive`.

        x265 can end a run early at a hard cut. If that breaks the bound, the video is encoded again with
        `cutree=0`. SVT-AV1 keeps to its pyramid only at 8 bits and presets from 10; otherwise the bound is
        the GOP. SVT-AV1 4, as in the fallback ffmpeg, forces preset 9 on 4K video, where train-av1 needs 14
        pictures and fails its check: set `max_pictures=14`, shrink the video, or use train-hevc.

    Note: NVENC
        This has not been run on a board with NVENC. Where a board allows fewer B-frames in a run, often 4,
        the runs are shortened, which raises train-short-gop's bound from 4 to 6. For HEVC and AV1 the bound
        is the GOP, since NVENC chooses its own references. `crf` becomes its `cq`, and the preset one of p1
        to p7. It ignores the software options of the built-in profiles, such as `cabac`, and gets all others.

        At most 8 jobs run at once unless `jobs` is given, and never more than the driver has sessions for. On
        Ray, sessions are not counted. `encoder: auto` stays with software in a folder that was begun that
        way.

    Note: Retuned profiles
        A release may retune a built-in profile. Outputs of an earlier tuning stay done, also with overrides
        or `extends`, and new videos get the tuning that most of their folder has. `overwrite`, a new folder
        or any change of settings gives today's tuning. A saved recommendation's CRF then gives another
        quality, and it may no longer deblock, so run `recommend` again. To give a new folder an old one's
        settings, copy the `settings` of a row of its manifest.jsonl into a profile file.
    """
    if isinstance(profile, Profile):
        name = origin = profile.name
        keys = {"description": profile.description, **profile.settings()}
        derivation = _derivation_of(profile)
    else:
        path = find_profile(profile)
        name = Path(base_name(os.fspath(path))).stem
        origin = name if isinstance(path, Path) and path.parent == _BUILTIN_FOLDER else str(path)
        keys, derivation = _load_keys(path, [])
    if overrides:
        origin += " with " + ", ".join(f"{key}={value}" for key, value in overrides.items())
        keys = _overlay(keys, overrides, origin)
    made = make_profile(name, keys, origin)
    layers = (*derivation.layers, dict(overrides or {}))
    made._derivation = Derivation(derivation.builtin, layers, made.settings())
    # A short_side that replaces an inherited size leaves that size's fit behind, which needs no warning.
    is_meant = "fit" in _normalise(overrides or {}, origin) or not made.short_side
    if "fit" in keys and not made.size and is_meant:
        warn(f"fit: {made.fit} does nothing without a size", "set one too, such as size=224x224")
    last_layer: Mapping[str, Any] = next(filter(None, reversed(layers)), {})
    if made.audio == "drop" and any(_normalise(last_layer, origin).get(key) for key in _AUDIO_KEYS):
        warn("audio_rate and audio_channels do nothing while the sound is dropped", "set audio=aac too")
    return made


def earlier_tunings(profile: Profile) -> list[Profile]:
    """What the same name, files and overrides meant before the built-in profile beneath them was retuned."""
    derivation = _derivation_of(profile)
    if derivation.builtin is None:
        return []
    found = []
    for path in sorted((_BUILTIN_FOLDER / "earlier").glob(f"{derivation.builtin}.*.yaml")):
        overlay = functools.partial(_overlay, origin=profile.name)
        with contextlib.suppress(ProfileError):  # what that tuning refuses made no outputs
            keys = functools.reduce(overlay, derivation.layers, _load_keys(path, [])[0])
            found.append(make_profile(profile.name, keys, profile.name))
            # `recommend --reconstruction` now asks for the deblocking that it used to get by default.
            if found[-1].options.get("no-deblock") == "0":
                found.append(load_profile(found[-1], {"options.no-deblock": None}))
    return found


def find_profile(name_or_path: StrPath, extending: Path | str | None = None) -> Path | str:
    """A bare name means the built-in profile. A path in `extends` starts from the file that holds it.

    Gives a `Path`, or for a URL a str.
    """
    text = location_of(with_secrets(os.fspath(name_or_path)).strip())
    name = text.lower().replace("_", "-")
    if name in builtin_names():
        return _BUILTIN_FOLDER / f"{name}.yaml"
    if is_url(text):
        return _find_object(text)
    if isinstance(extending, str):
        return _find_object(join(parent(extending), f"./{text}"))
    path = (extending.parent if extending else Path()) / os.path.expanduser(text)
    for candidate in (str(path), f"{path}.yaml", f"{path}.yml"):
        if os.path.exists(candidate) and not os.path.isdir(candidate):
            return Path(candidate)
    cause = f"{'extends: ' if extending else ''}'{text}' is no built-in profile and no file"
    raise ProfileError(cause, suggest(text, builtin_names()), path=extending)


def _find_object(url: str) -> str:
    if url.lower().endswith((".yaml", ".yml")):
        return url  # reading it will tell if it is not there
    try:
        candidates = (url, *(join(parent(url), base_name(url) + each) for each in (".yaml", ".yml")))
        return next(filter(files.stat, candidates), url)
    except StorageError as error:
        raise ProfileError(error.cause, error.remedy, path=error.path) from None


def parse_overrides(assignments: Iterable[str]) -> dict[str, object]:
    """From the KEY=VALUE texts of `--set`."""
    overrides: dict[str, object] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise ProfileError(f"--set {assignment} has no value", "write KEY=VALUE, such as --set crf=20")
        overrides[key.strip()] = value.strip()
    return overrides


def with_shortcuts(
    overrides: Mapping[str, object] | None, fps: object, short_side: object
) -> dict[str, object]:
    """Two keys have options of their own, which beat `--set`."""
    shortcuts = {"fps": fps, "short_side": short_side}
    return {**(overrides or {}), **{key: value for key, value in shortcuts.items() if value is not None}}


def profile_text(extends: str | None, overrides: Mapping[str, object], comments: Iterable[str] = ()) -> str:
    """The YAML of a profile file."""
    keys = {"version": FORMAT_VERSION, **({"extends": extends} if extends else {}), **overrides}
    head = "".join(f"# {line}\n" for comment in comments for line in comment.splitlines())
    return head + yaml.safe_dump(keys, sort_keys=False, allow_unicode=True)


def _derivation_of(profile: Profile) -> Derivation:
    return profile._derivation if profile._derivation.settings == profile.settings() else Derivation()


def _load_keys(path: Path | str, heirs: list[Path | str]) -> tuple[dict[str, Any], Derivation]:
    real = path.resolve() if isinstance(path, Path) else path
    if real in heirs or len(heirs) > _MAX_EXTENDS:
        raise ProfileError(
            "extends: the profiles extend each other without end", "break the chain", path=path
        )
    layer = _normalise(read_document(path), str(path), also=("version", "extends"))
    version = _read(values.whole_number(1, 1000), "version", layer.pop("version", None) or 1, str(path))
    if version > FORMAT_VERSION:
        raise ProfileError(f"version: it is of format {version}", "upgrade vidprep to use it", path=path)
    base = layer.pop("extends", None)
    inherited, beneath = _load_keys(find_profile(base, path), [*heirs, real]) if base else ({}, Derivation())
    inherited.pop("description", None)
    keys = _overlay(inherited, layer, str(path))
    if isinstance(real, Path) and real.parent == _BUILTIN_FOLDER.resolve():
        return keys, Derivation(real.stem)
    return keys, Derivation(beneath.builtin, (*beneath.layers, layer))


def _overlay(inherited: Mapping[str, Any], changes: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """The changes win, and take away the inherited keys that they contradict."""
    keys, layer = dict(inherited), _normalise(changes, origin)
    codec = layer.get("codec", keys.get("codec"))
    if codec is None:
        raise ProfileError(
            "codec: missing", f"add `codec: h264`, or `extends: {DEFAULT_PROFILE}`", path=origin
        )
    if "codec" in layer:
        layer["codec"] = _read(read_codec, "codec", codec, origin)
        if keys and layer["codec"] != keys["codec"]:
            keys = _for_another_codec(keys, layer["codec"], origin)
    if (all_intra := layer.pop("all_intra", None)) is not None:
        if _read(values.switch, "all_intra", all_intra, origin):
            if str(layer.setdefault("gop", 1)) != "1":
                raise ProfileError(
                    f"all_intra means gop 1, not {layer['gop']}", "keep one of them", path=origin
                )
        elif str(keys.get("gop")) == "1":
            layer.setdefault("gop", None)
    if any(key in layer for key in _SHAPES_BOUND):
        keys.pop("max_pictures", None)
    for key, rival in _RIVALS.items():
        if layer.get(key) is not None:
            keys.pop(rival, None)
    if "b_frames" in layer and keys.get("structure") == "adaptive":
        del keys["structure"]
    if isinstance(layer.get("options"), Mapping):
        options = {**keys.get("options", {}), **layer["options"]}
        layer["options"] = {name: value for name, value in options.items() if value not in (None, "null")}
    return {key: value for key, value in (keys | layer).items() if value is not None}


def _for_another_codec(keys: dict[str, Any], name: str, origin: str) -> dict[str, Any]:
    """Keeps what means the same in both codecs. A CRF or a preset does not."""
    codec = CODECS[name]
    dropped = {"crf", "preset", "options"}
    if codec.is_lossless:
        dropped |= {"bitrate", "structure", "b_frames", *codec.defaults}
    elif CODECS[keys["codec"]].is_lossless:
        dropped |= set(codec.defaults)
    elif _read(read_structure, "structure", keys.get("structure", "pyramid"), origin) not in codec.structures:
        dropped |= {"structure", "b_frames"}
    return {key: value for key, value in keys.items() if key not in dropped}


def _normalise(layer: Mapping[str, Any], origin: str, also: tuple[str, ...] = ()) -> dict[str, Any]:
    """Spells the keys one way, gathers `options.NAME`, and turns the ways of writing nothing into None."""
    keys: dict[str, Any] = {}
    options = {}
    for written, value in layer.items():
        head, dot, option = written.strip().partition(".")
        key = re.sub(r"[\s-]+", "_", head.lower())
        if key == "options" and dot:
            options[option] = None if value == "" else value
        elif key not in (*KEYS, *also) or dot:
            other = _OTHER_NAMES.get(key)
            remedy = f"did you mean '{other}'?" if other else suggest(key, (*KEYS, *also))
            raise ProfileError(f"unknown key '{written}'", remedy, path=origin)
        elif key in keys:
            raise ProfileError(f"'{key}' is set twice", "keep one", path=origin)
        else:
            text = value.strip().lower() if isinstance(value, str) else None
            keeps_source = text == "source" and key in ("size", "short_side", "fps", *_AUDIO_KEYS)
            keys[key] = None if text in _UNSET or keeps_source else value
    if options:
        keys["options"] = (
            _read(values.encoder_options, "options", keys.get("options") or {}, origin) | options
        )
    return keys


def _read(reader: Callable[[object], Any], key: str, value: object, origin: str) -> Any:
    try:
        return reader(value)
    except UsageError as error:
        raise ProfileError(f"{key}: {error.cause}", error.remedy, path=origin) from None
