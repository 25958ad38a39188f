"""Fits a profile to this machine's NVENC, which reveals its limits only by refusing a trial encode."""

import re
from collections.abc import Callable

from vidprep.encode.codecs import CODECS
from vidprep.encode.encoders import SOFTWARE_ONLY_OPTIONS
from vidprep.encode.library import load_profile
from vidprep.encode.profile import Profile

# What FFmpeg logs as it checks a board's capabilities.
_TOO_MANY_B_FRAMES = re.compile(r"Max B-frames \d+ exceed (\d+)")
_NO_PYRAMID = "B frames as references are not supported"
# Drivers have allowed a GeForce board these many sessions at once. Other boards have no limit.
_SESSION_LIMITS = (12, 8, 5, 3, 2)

#: More sessions only wait for the same few engines, and each holds a CUDA context.
DEFAULT_SESSIONS = 8


def within_limits(profile: Profile, log: str) -> Profile | None:
    """The nearest structure that the board might take. None if `log` refuses something else."""
    if _NO_PYRAMID in log and profile.structure != "flat" and "flat" in CODECS[profile.codec].structures:
        return load_profile(profile, {"structure": "flat"})
    if limit := _TOO_MANY_B_FRAMES.search(log):
        most = min(int(limit[1]), profile.b_frames - 1)
        if allowed := [each for each in CODECS[profile.codec].b_frames if each <= most]:
            return load_profile(profile, {"b_frames": max(allowed)})
    return None


def describe_changes(asked: Profile, fitted: Profile) -> str:
    """What NVENC does otherwise than the profile says. Empty if it follows all of it."""
    changes = [
        f"uses {key}={getattr(fitted, key)} in place of {getattr(asked, key)}"
        for key in ("b_frames", "structure")
        if getattr(fitted, key) != getattr(asked, key)
    ]
    if changes:
        changes[-1] += f", as this GPU requires, so a frame needs up to {fitted.max_pictures} pictures"
    if ignored := [name for name in fitted.options if name in SOFTWARE_ONLY_OPTIONS]:
        changes.append(f"ignores the software encoder's options ({', '.join(ignored)})")
    return "; it ".join(changes)


def most_sessions(wanted: int, starts: Callable[[int], bool]) -> int:
    """`starts` tries that many at once, so sessions that other programs hold count too."""
    counts = [wanted, *(each for each in _SESSION_LIMITS if each < wanted)]
    return next((each for each in counts if each == 1 or starts(each)), 1)
