"""A profile's output options for each encoder. Every GOP is fixed and closed."""

import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import NamedTuple

from vidprep.encode.codecs import SPEED_NAMES
from vidprep.encode.profile import Profile

Options = dict[str, object]

_MAX_STATED_RATE = 240  # SVT-AV1 refuses more
_NOT_IN_PARAMETER_LISTS = ("tune", "profile")  # x264 and x265 take these only as ffmpeg options
#: What the built-in profiles tell, or once told, the software encoders. NVENC would refuse to start.
SOFTWARE_ONLY_OPTIONS = {
    *("psy", "cabac", "no-deblock", "aq-mode", "qcomp", "me", "merange", "subme", "trellis", "direct"),
    *("aq-strength", "chroma-qp-offset", "weightp", "weightb", "psy-rd", "cbqpoffs", "crqpoffs", "sao"),
    *("dct-decimate", "fast-pskip"),
    *("enable-dlf", "enable-cdef", "enable-restoration", "enable-mfmv", "enable-tf"),
}


class Encoder(NamedTuple):
    name: str
    #: From the profile, the frame rate and the number of threads.
    options: Callable[[Profile, Fraction, int], Options]
    #: Raw options that cost compression but hold the structure, for a video that broke the bound.
    strict_options: Mapping[str, str] = {}


def encoder_for(profile: Profile) -> Encoder:
    return (
        Encoder(f"{profile.codec}_nvenc", _nvenc) if profile.encoder == "nvenc" else _SOFTWARE[profile.codec]
    )


def x264_options(profile: Profile, more_parameters: Options) -> Options:
    parameters: Options = {"keyint": profile.gop, "min-keyint": profile.gop, "scenecut": 0, **more_parameters}
    if profile.structure != "adaptive":
        pyramid = "normal" if profile.structure == "pyramid" else "none"
        parameters |= {"bframes": _b_frames(profile), "b-adapt": 0, "b-pyramid": pyramid}
    return _with_parameters(profile, "x264-params", parameters)


def _x264(profile: Profile, rate: Fraction, threads: int) -> Options:
    return {**x264_options(profile, {"fps": rate}), "threads": threads}


def _x265(profile: Profile, rate: Fraction, threads: int) -> Options:
    # Told that every frame is a keyframe, x265 signals a range-extension profile, which GPUs may refuse.
    keyint = max(2, profile.gop)
    parameters: Options = {"keyint": keyint, "min-keyint": keyint, "scenecut": 0, "open-gop": 0, "fps": rate}
    parameters |= {"pools": threads, "frame-threads": 1 + threads // 4, "info": 0, "log-level": "error"}
    if profile.structure != "adaptive" or profile.gop <= 2:
        parameters |= {"bframes": _b_frames(profile), "b-adapt": 0, "scenecut-bias": 0}
        parameters |= {"b-pyramid": int(profile.structure == "pyramid"), "rc-lookahead": 20}
    options = _with_parameters(profile, "x265-params", parameters)
    if profile.all_intra:
        options |= {"force_key_frames": "expr:1", "forced-idr": 1}
    if profile.container == "mp4":
        options["tag:v"] = "hvc1"  # Safari plays no other
    return options


def _svt_av1(profile: Profile, rate: Fraction, threads: int) -> Options:
    rate = min(max(rate, Fraction(1)), Fraction(_MAX_STATED_RATE)).limit_denominator(1001)
    parameters: Options = {"fps-num": rate.numerator, "fps-denom": rate.denominator, "lp": threads}
    if profile.structure != "adaptive":
        parameters["hierarchical-levels"] = profile.b_frames.bit_length()
    parameters |= {"keyint": profile.gop, "irefresh-type": 2, "scd": 0, **profile.options}
    return {**_rate_control(profile), "preset": profile.preset, "svtav1-params": _join(parameters)}


def _ffv1(profile: Profile, rate: Fraction, threads: int) -> Options:
    return {"level": 3, "g": 1, "slicecrc": 1, "threads": threads, **_as_ffmpeg_options(profile.options)}


def _nvenc(profile: Profile, rate: Fraction, threads: int) -> Options:
    preset = profile.preset or ""
    slowness = SPEED_NAMES.index(preset) / 8 if preset in SPEED_NAMES else 1 - int(preset) / 13
    options: Options = {"preset": f"p{1 + round(6 * slowness)}", "rc": "vbr", "b:v": profile.bitrate or 0}
    if profile.crf is not None:
        options["cq"] = max(1, profile.crf)  # 0 would leave it to the encoder
    # NVENC refuses a GOP of 1, so the keyframes are forced instead.
    options |= {"g": max(2, profile.gop), "no-scenecut": 1, "forced-idr": 1}
    if profile.all_intra:
        options["force_key_frames"] = "expr:1"
    if profile.structure != "adaptive" or profile.gop <= 2:
        middle = profile.structure == "pyramid" and _b_frames(profile) > 1
        options |= {"bf": _b_frames(profile), "b_adapt": 0, "b_ref_mode": "middle" if middle else "disabled"}
    if (profile.codec, profile.container) == ("hevc", "mp4"):
        options["tag:v"] = "hvc1"
    own = {name: value for name, value in profile.options.items() if name not in SOFTWARE_ONLY_OPTIONS}
    return options | _as_ffmpeg_options(own)


def _b_frames(profile: Profile) -> int:
    return max(0, min(profile.b_frames, profile.gop - 2))


def _rate_control(profile: Profile) -> Options:
    return {"b:v": profile.bitrate} if profile.bitrate else {"crf": profile.crf}


def _with_parameters(profile: Profile, option: str, parameters: Options) -> Options:
    outside = {name: value for name, value in profile.options.items() if name in _NOT_IN_PARAMETER_LISTS}
    inside = {name: value for name, value in profile.options.items() if name not in outside}
    own = {"preset": profile.preset, option: _join(parameters | inside)}
    return _rate_control(profile) | own | _as_ffmpeg_options(outside)


def _as_ffmpeg_options(options: Mapping[str, str]) -> Options:
    return {f"{name}:v": value for name, value in options.items()}


def _join(parameters: Options) -> str:
    escaped = {name: re.sub(r"[\\':=]", r"\\\g<0>", str(value)) for name, value in parameters.items()}
    return ":".join(f"{name}={value}" for name, value in escaped.items())


_SOFTWARE = {
    "h264": Encoder("libx264", _x264),
    # x265's lookahead ends a run early at a cut that nothing predicts. Without `cutree` it does not look.
    "hevc": Encoder("libx265", _x265, {"cutree": "0"}),
    "av1": Encoder("libsvtav1", _svt_av1),
    "ffv1": Encoder("ffv1", _ffv1),
}
