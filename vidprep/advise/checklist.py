"""From the five answers to a profile, with the reasons for it."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from vidprep.advise import explain
from vidprep.advise.answers import Answers
from vidprep.advise.constraints import Constraints, Layout, constrain
from vidprep.encode.library import AUDIO_PROFILE, DEFAULT_PROFILE, load_profile
from vidprep.encode.profile import Profile

if TYPE_CHECKING:
    from vidprep.advise.tuning import Tuned

PREVIEW_PROFILE = "share-h264"

# For each codec and layout: the built-in profile, and the GOP where that profile's own does not serve.
_BASE_PROFILES: Mapping[str, Mapping[Layout, tuple[str, int | None]]] = {
    "h264": {
        Layout.INTRA: ("train-all-intra", None),
        Layout.PAIRS: ("train-gop2", None),
        Layout.SHORT: ("train-short-gop", None),
        Layout.COMPACT: ("train-compact", None),
        Layout.LONG: ("train-compact", None),
    },
    "hevc": {
        Layout.INTRA: ("train-hevc", 1),
        Layout.PAIRS: ("train-hevc", 2),
        Layout.SHORT: ("train-hevc", 17),
        Layout.COMPACT: ("train-hevc", None),
        Layout.LONG: ("archive-hevc", None),
    },
    "av1": {
        Layout.INTRA: ("train-av1", 1),
        Layout.PAIRS: ("train-av1", 2),
        Layout.SHORT: ("train-av1", 16),
        Layout.COMPACT: ("train-av1", None),
        Layout.LONG: ("archive-av1", None),
    },
}
_10_BIT_VERSIONS = {"train-hevc": "train-10bit"}
# Each gives about the PSNR of train-10bit. Equal CRF numbers are not equal quality across encoders.
_RECONSTRUCTION_CRF = {"h264": 14, "hevc": 14, "av1": 16}
# The options by which profiles switch deblocking off, each with the value that switches it on.
_DEBLOCKING = {"no-deblock": 0, "enable-dlf": 1}


@dataclass(frozen=True, slots=True)
class Recommendation:
    """The profile that `recommend` chose, and why.

    `--json` prints these fields and the commands, with `codec`, `gop`, `bit_depth`, `crf` and `max_pictures`
    in place of `settings`. With `--measure` it adds the fields of `Tuned`.

    Attributes:
        profile: The name of a built-in profile.
        overrides: What `--set` changes in it.
        settings: The two together, ready for `transcode`.
        gpus: The names of the target GPUs.
        hardware_decode: Whether all of them can decode the result, whichever reader you use.
        preview_profile: The profile of an extra copy for browsers, if one is needed.
        cpu_profile: With HEVC or AV1, the 8-bit H.264 profile that reads faster on a CPU.
        reasons: One sentence for each question, in order, and then those from measuring.
        warnings: Sentences on what to beware of.
        saved_to: The file or URL that `output` wrote.
        inputs: The inputs as the commands name them, with URLs stripped of their credentials.
        failed_inputs: The videos that could not be read.
        tuned: What was measured, with `measure`.
    """

    profile: str
    overrides: Mapping[str, object] = field(hash=False)
    settings: Profile = field(hash=False)
    gpus: tuple[str, ...]
    hardware_decode: bool
    preview_profile: str | None
    cpu_profile: str | None
    reasons: tuple[str, ...]
    warnings: tuple[str, ...]
    saved_to: Path | str | None = None
    inputs: tuple[str, ...] = ("videos/",)
    failed_inputs: tuple[str, ...] = ()
    tuned: "Tuned | None" = field(default=None, hash=False)

    @property
    def codec(self) -> str:
        """That of `settings`."""
        return self.settings.codec

    @property
    def gop(self) -> int:
        """That of `settings`."""
        return self.settings.gop

    @property
    def bit_depth(self) -> int:
        """That of `settings`."""
        return int(self.settings.bit_depth)

    @property
    def command(self) -> str:
        """The `transcode` command to run."""
        choice = self.options if self.saved_to is None else ["--profile", _as_argument(self.saved_to)]
        return shlex.join(["vidprep", "transcode", *self.inputs, *choice, "-o", "prepared/"])

    @property
    def index_command(self) -> str | None:
        """What to run in place of `command`, where measuring showed that re-encoding does not pay."""
        if not (self.tuned and self.tuned.source_is_enough):
            return None
        return shlex.join(["vidprep", "index", *self.inputs])

    @property
    def options(self) -> list[str]:
        """The options of `transcode` that give these settings without a saved file."""
        changes = [word for key, value in self.overrides.items() for word in ("--set", f"{key}={value}")]
        return ["--profile", self.profile, *changes]

    @property
    def preview_command(self) -> str | None:
        """The command that makes the copy for browsers, if one is needed."""
        if self.preview_profile is None:
            return None
        return f"vidprep transcode {shlex.join(self.inputs)} --profile {self.preview_profile} -o preview/"

    def to_json(self) -> dict[str, object]:
        return {
            "profile": self.profile,
            "overrides": dict(self.overrides),
            "codec": self.codec,
            "gop": self.gop,
            "max_pictures": self.settings.max_pictures,
            "bit_depth": self.bit_depth,
            "crf": self.settings.crf,
            "gpus": list(self.gpus),
            "hardware_decode": self.hardware_decode,
            "preview_profile": self.preview_profile,
            "cpu_profile": self.cpu_profile,
            "reasons": list(self.reasons),
            "warnings": list(self.warnings),
            "command": self.command,
            "index_command": self.index_command,
            "preview_command": self.preview_command,
            "saved_to": self.saved_to and str(self.saved_to),
            **(self.tuned.to_json() if self.tuned else {}),
        }


def run_checklist(answers: Answers, tuned: "Tuned | None" = None) -> Recommendation:
    """Depends on nothing but the answers, the built-in profiles and what was measured."""
    constraints = constrain(answers)
    codec = constraints.codecs[0]
    name, overrides = candidate(codec, constraints)
    has_other_needs = answers.storage_bound or answers.reconstruction or answers.reads_at_random
    if answers.share and codec == "h264" and not has_other_needs:
        name, overrides = PREVIEW_PROFILE, {}
    overrides |= answers.overrides
    settings = by_rule = load_profile(name, overrides)
    if tuned:
        name, overrides, settings = tuned.start.name, tuned.start.overrides, tuned.settings
        codec = settings.codec
    if answers.audio and name == DEFAULT_PROFILE:
        name, sound = AUDIO_PROFILE, audio_overrides()
        overrides = {key: value for key, value in overrides.items() if (key, value) not in sound.items()}
        settings = load_profile(name, overrides)
    plays_in_browsers = (settings.codec, settings.bit_depth) == ("h264", 8)
    preview = PREVIEW_PROFILE if answers.share and not plays_in_browsers else None
    cpu_profile = None if codec == "h264" else _BASE_PROFILES["h264"][constraints.layout][0]
    return Recommendation(
        profile=name,
        overrides=overrides,
        settings=settings,
        gpus=tuple(gpu.name for gpu in answers.targets),
        hardware_decode=not answers.unable(settings.codec, int(settings.bit_depth), settings.chroma),
        preview_profile=preview,
        cpu_profile=cpu_profile,
        reasons=explain.reasons(answers, constraints, by_rule, preview) + (tuned.reasons if tuned else ()),
        warnings=explain.warnings(answers, constraints, settings, cpu_profile),
        tuned=tuned,
    )


def candidate(codec: str, constraints: Constraints) -> tuple[str, dict[str, object]]:
    """The built-in profile and the overrides that meet the constraints in one of their codecs."""
    name, gop = _BASE_PROFILES[codec][constraints.layout]
    if constraints.bit_depth > 8:
        name = _10_BIT_VERSIONS.get(name, name)
    start = load_profile(name)
    # The depth is pinned even where a profile follows its source, or the claim about decoders might not hold.
    wanted: dict[str, object] = {"gop": gop or start.gop, "bit_depth": constraints.bit_depth}
    if constraints.high_quality and name not in _10_BIT_VERSIONS.values():
        wanted["crf"] = _RECONSTRUCTION_CRF[codec]
    changes = {key: value for key, value in wanted.items() if getattr(start, key) != value}
    return name, changes | deblocking_overrides(name, constraints)


def audio_overrides() -> dict[str, object]:
    """They give any profile the sound of the training profile that has some."""
    return {key: value for key, value in load_profile(AUDIO_PROFILE).settings().items() if "audio" in key}


def deblocking_overrides(name: str, constraints: Constraints) -> dict[str, object]:
    """A model whose targets are the pixels would learn the block edges."""
    options = load_profile(name).options if constraints.high_quality else {}
    return {f"options.{option}": value for option, value in _DEBLOCKING.items() if option in options}


def _as_argument(path: Path | str) -> str:
    """A bare name could be taken for a built-in profile, and a leading - or ~ for something else."""
    text = str(path)
    return f"./{text}" if text.startswith(("-", "~")) or not (Path(text).suffix or "/" in text) else text
