"""Finds an ffmpeg that can do the job."""

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Collection
from dataclasses import dataclass

from vidprep.encode import nvenc
from vidprep.encode.command import trial_arguments
from vidprep.encode.encoders import encoder_for
from vidprep.encode.library import load_profile
from vidprep.encode.profile import Profile
from vidprep.errors import EncodeError, ProfileError, UsageError, warn
from vidprep.storage.locations import StrPath

_OLDEST_LIBAVFORMAT = (59, 27)  # FFmpeg 5.1, which brought -fps_mode. Builds from git have no version number.
_PROBE_SECONDS = 60
# Encoders only warn of an option that they do not know.
_IGNORED_OPTION = re.compile(
    r".*(?:Error parsing option|Unknown option|Invalid value for|has not been used).*"
)
_CONTEXT = re.compile(r"\[[^\]]+ @ [0-9a-fx]+\] ")


@dataclass(frozen=True, slots=True)
class Ffmpeg:
    path: str
    version: str


def find_ffmpeg(chosen: StrPath | None, profile: Profile | None, filters: Collection[str] = ()) -> Ffmpeg:
    """`chosen` or VIDPREP_FFMPEG; else the one on PATH, if it is suitable; else the one in imageio-ffmpeg."""
    chosen = os.fspath(chosen or os.environ.get("VIDPREP_FFMPEG", ""))
    # Asked for keyframes only, SVT-AV1 1.4 writes frames that still need the first. It reports no version.
    needs_recent = profile and profile.codec == "av1" and profile.all_intra
    usual = (_bundled, _on_path) if needs_recent else (_on_path, _bundled)
    faults = []
    for path in [shutil.which(chosen) or chosen] if chosen else filter(None, (find() for find in usual)):
        fault = _fault_of(path, encoder_for(profile).name if profile else "rawvideo", filters)
        if fault is None:
            return Ffmpeg(path, _ask(path, "-version").split()[2])
        faults.append(f"{path} {fault}")
    if chosen:
        raise UsageError(faults[0], "name another with --ffmpeg or VIDPREP_FFMPEG, or leave both unset")
    raise EncodeError(
        f"no ffmpeg serves ({'; '.join(faults) or 'none found'})", "install one, or pass --ffmpeg"
    )


def settle_encoder(profile: Profile, chosen: StrPath | None) -> tuple[Profile, Ffmpeg]:
    """Resolves `encoder: auto`, fits the profile to NVENC, and refuses what the encoder would not follow."""
    if profile.encoder == "auto":
        software = load_profile(profile, {"encoder": "software"})
        try:
            return settle_encoder(load_profile(profile, {"encoder": "nvenc"}), chosen)
        except (UsageError, EncodeError) as error:
            _warn(profile, f"auto chose {encoder_for(software).name}, not NVENC: {error.cause}")
            return settle_encoder(software, chosen)
    program = find_ffmpeg(chosen, profile)
    if profile.encoder == "nvenc":
        return _fitted_to_nvenc(profile, program), program
    if profile.options and (refusal := _try_encoder(program, profile)):
        raise ProfileError(
            f"options: {encoder_for(profile).name} refuses them ({cause_in(refusal)})",
            "check their spelling",
            path=profile.name,
        )
    return profile, program


def nvenc_jobs(profile: Profile, program: Ffmpeg, wanted: int) -> int:
    """As many of the `wanted` jobs as the driver has sessions for."""
    jobs = nvenc.most_sessions(wanted, lambda count: not _try_encoder(program, profile, count))
    if jobs < wanted:
        _warn(profile, f"NVENC does not start {wanted} sessions here, so {jobs} will run at once")
    return jobs


def encoder_environment() -> dict[str, str]:
    return {**os.environ, "SVT_LOG": "1", "AV_LOG_FORCE_NOCOLOR": "1"}  # SVT-AV1 ignores -loglevel


def cause_in(log: str) -> str:
    """The first lines of ffmpeg's messages. Those after them are only consequences."""
    lines = dict.fromkeys(_CONTEXT.sub("", line).strip() for line in log.splitlines() if line.strip())
    return "; ".join(list(lines)[:3])[:500]


def _on_path() -> str | None:
    return shutil.which("ffmpeg")


def _bundled() -> str | None:
    import imageio_ffmpeg

    try:
        return str(imageio_ffmpeg.get_ffmpeg_exe())
    except RuntimeError:  # no wheel for this platform
        return None


def _fault_of(path: str, encoder: str, filters: Collection[str]) -> str | None:
    banner = _ask(path, "-version")
    library = re.search(r"libavformat +(\d+)\. *(\d+)", banner)
    if not (banner.startswith("ffmpeg version") and library):
        return "is no ffmpeg that runs"
    if (int(library[1]), int(library[2])) < _OLDEST_LIBAVFORMAT:
        return "is older than 5.1"
    if encoder not in _ask(path, "-encoders").split():
        return f"lacks the encoder {encoder}"
    missing = [name for name in filters if name not in _ask(path, "-filters").split()]
    return f"lacks the filter {missing[0]}" if missing else None


@functools.cache
def _ask(path: str, option: str) -> str:
    try:
        return _run([path, "-hide_banner", option]).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _fitted_to_nvenc(asked: Profile, program: Ffmpeg) -> Profile:
    profile, name = asked, encoder_for(asked).name
    while refusal := _try_encoder(program, profile):
        if (nearest := nvenc.within_limits(profile, refusal)) is None:
            raise ProfileError(
                f"{name} does not run with these settings here ({cause_in(refusal)})",
                "use encoder=software, or auto",
                path=asked.name,
            )
        profile = nearest
    if changes := nvenc.describe_changes(asked, profile):
        _warn(profile, f"{name} {changes}")
    return profile


def _warn(profile: Profile, choice: str) -> None:
    warn(f"encoder: {choice}", path=profile.name, stacklevel=3)


def _try_encoder(program: Ffmpeg, profile: Profile, encoders: int = 1) -> str | None:
    """ffmpeg's messages, if it fails or ignores an option."""
    try:
        done = _run([program.path, "-nostdin", "-v", "warning", *trial_arguments(profile, encoders)])
    except subprocess.TimeoutExpired:
        return "it does not answer"
    if ignored := _IGNORED_OPTION.search(done.stderr):
        return ignored[0]
    return (done.stderr.strip() or f"exit code {done.returncode}") if done.returncode else None


def _run(command: list[str]) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_PROBE_SECONDS,
        env=encoder_environment(),
    )
