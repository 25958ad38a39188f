"""Seeded choices of encoder, reference structure and container, for property tests."""

import random
from collections.abc import Callable
from pathlib import Path

from tests.clips import make_clip
from tests.hard_inputs import X265

Arguments = list[object]


def _parameters(rng: random.Random, choices: dict[str, list[object]]) -> str:
    return ":".join(f"{name}={rng.choice(values)}" for name, values in choices.items())


def _options(rng: random.Random, choices: dict[str, list[object]]) -> Arguments:
    return [part for name, values in choices.items() for part in (f"-{name}", rng.choice(values))]


def _x264(rng: random.Random, **forced: object) -> Arguments:
    choices: dict[str, list[object]] = {
        "keyint": [2, 9, 17, 40, 250],
        "scenecut": [0, 40],
        "bframes": [0, 1, 3, 7, 16],
        "b-adapt": [0, 0, 1],
        "b-pyramid": ["none", "strict", "normal"],
        "open-gop": [0, 1],
        "ref": [1, 3, 16],
        "weightp": [0, 2],
        "weightb": [0, 1],
        "direct": ["spatial", "temporal"],
        "slices": [1, 3],
        "cabac": [0, 1],
        "cqm": ["flat", "jvt"],
        "aud": [0, 1],
    }
    choices |= {name.replace("_", "-"): [value] for name, value in forced.items()}
    formats = ["yuv420p", "yuv420p", "yuv444p", "yuv420p10le"]
    return ["-x264-params", _parameters(rng, choices), "-pix_fmt", rng.choice(formats)]


def _x265(rng: random.Random, **forced: object) -> Arguments:
    choices: dict[str, list[object]] = {
        "keyint": [9, 17, 40, 250],
        "scenecut": [0],
        "bframes": [0, 3, 7, 15],
        "rc-lookahead": [17],
        "b-adapt": [0, 0, 2],
        "b-pyramid": [0, 1],
        "open-gop": [0, 1],
        "ref": [1, 3, 5],
        "weightp": [0, 1],
        "weightb": [0, 1],
        "temporal-layers": [0, 0, 2],
        "log2-max-poc-lsb": [4, 6, 8],
        "scaling-list": ["off", "default"],
        "aud": [0, 1],
    }
    choices |= {name.replace("_", "-"): [value] for name, value in forced.items()}
    parameters = f"{X265}:{_parameters(rng, choices)}"
    if "temporal-layers=2" in parameters:  # x265 crashes on longer runs with two layers
        parameters = parameters.replace("bframes=15", "bframes=7")
    pixel_format = rng.choice(["yuv420p", "yuv420p10le"])
    return ["-c:v", "libx265", "-preset", "superfast", "-x265-params", parameters, "-pix_fmt", pixel_format]


def _svt_av1(rng: random.Random) -> Arguments:
    choices: dict[str, list[object]] = {
        "lp": [1],
        "hierarchical-levels": [2, 3, 4, 5],
        "irefresh-type": [1, 2, 2],
        "film-grain": [0, 0, 8],
    }
    options = _options(rng, {"preset": [8, 10, 12], "g": [2, 16, 33, 200]})
    return ["-c:v", "libsvtav1", *options, "-svtav1-params", _parameters(rng, choices)]


def _aom(rng: random.Random) -> Arguments:
    choices: dict[str, list[object]] = {
        "g": [12, 33, 200],
        "lag-in-frames": [0, 19, 19],
        "error-resilience": [0, 0, "default"],
        "cpu-used": [8],
        "usage": ["good", "good", "realtime"],
    }
    parameters = _parameters(rng, {"enable-order-hint": [1, 1, 0], "enable-keyframe-filtering": [0, 1]})
    return ["-c:v", "libaom-av1", *_options(rng, choices), "-aom-params", parameters]


def _rav1e(rng: random.Random) -> Arguments:
    parameters = rng.choice(["low_latency=false", "low_latency=true:switch_frame_interval=8"])
    return ["-c:v", "librav1e", "-speed", 10, "-g", rng.choice([12, 200]), "-rav1e-params", parameters]


def _with(encoder: str, **choices: list[object]) -> Callable[[random.Random], Arguments]:
    named = {name if name == "pix_fmt" else name.replace("_", "-"): each for name, each in choices.items()}
    return lambda rng: ["-c:v", encoder, *_options(rng, named)]


_H264_CONTAINERS = ["mp4", "mp4", "mkv", "ts", "flv", "avi", "h264", "mov", "nut", "ismv"]
_HEVC_CONTAINERS = ["mp4", "mp4", "mkv", "ts", "hevc"]
_AV1_CONTAINERS = ["mp4", "mkv", "ivf"]

#: Those whose references are parsed, so that the first plan must always work.
PARSED = {
    "x264": (_x264, _H264_CONTAINERS),
    "x265": (_x265, _HEVC_CONTAINERS),
    "x265-radl": (lambda rng: _x265(rng, open_gop=0, radl=2, bframes=3, keyint=12, min_keyint=12), ["mp4"]),
    "x265-layers": (lambda rng: _x265(rng, temporal_layers=rng.choice([3, 4, 5]), bframes=7), ["hevc"]),
    "x265-headers": (lambda rng: _x265(rng, repeat_headers=1), _HEVC_CONTAINERS),
    "x264-headers": (lambda rng: _x264(rng, repeat_headers=1), _H264_CONTAINERS),
    "kvazaar": (
        lambda rng: [
            *("-c:v", "libkvazaar", "-kvazaar-params"),
            f"preset=ultrafast,threads=0,period=16,gop={rng.choice([0, 8, 16, 'lp-g4d3t1'])}"
            + rng.choice(["", ",tiles=2x1,slices=tiles"]),
        ],
        ["mp4", "ts"],
    ),
    "openh264": (_with("libopenh264", g=[12, 100], slices=[1, 2]), ["mp4", "ts"]),
    "svt-av1": (_svt_av1, _AV1_CONTAINERS),
    "aom": (_aom, _AV1_CONTAINERS),
    "rav1e": (_rav1e, _AV1_CONTAINERS),
}
OTHERS = {
    "x264-intra-refresh": (lambda rng: _x264(rng, intra_refresh=1, keyint=12), _H264_CONTAINERS),
    "x264-interlaced": (lambda rng: _x264(rng, tff=1), _H264_CONTAINERS),
    "aom-hidden-keyframes": (
        _with("libaom-av1", g=[20], cpu_used=[8], aom_params=["enable-keyframe-filtering=2"]),
        _AV1_CONTAINERS,
    ),
    "vp9": (_with("libvpx-vp9", g=[12, 100], cpu_used=[5], lag_in_frames=[0, 16]), ["webm", "mp4", "ivf"]),
    "vp8": (_with("libvpx", g=[12, 100], cpu_used=[8]), ["webm", "ivf"]),
    "mpeg4": (_with("mpeg4", g=[12, 100], bf=[0, 2]), ["avi", "mp4", "mkv", "ts"]),
    "xvid": (_with("libxvid", g=[12], bf=[0, 2]), ["avi", "mp4"]),
    "mpeg2": (_with("mpeg2video", g=[12], bf=[0, 2]), ["mpg", "ts", "mkv", "m2v", "mxf", "vob"]),
    "theora": (_with("libtheora", g=[12]), ["ogv", "mkv"]),
    "wmv": (_with("wmv2", g=[12]), ["wmv", "avi"]),
    "flash": (_with("flv", g=[12]), ["flv"]),
    "ffv1": (_with("ffv1", g=[1, 12], level=[1, 3]), ["mkv", "avi", "nut"]),
    "mjpeg": (_with("mjpeg", pix_fmt=["yuvj420p", "yuvj444p"]), ["avi", "mov", "mkv"]),
    "prores": (_with("prores", pix_fmt=["yuv422p10le"]), ["mov", "mkv"]),
    "screen": (_with("qtrle", g=[12], pix_fmt=["rgb24"]), ["mov"]),
    "png": (_with("png", pix_fmt=["rgb24", "rgb48be"]), ["mov", "avi"]),
    "gif": (_with("gif", pix_fmt=["rgb8"]), ["gif"]),
}


def random_clip(
    folder: Path, encoder: str, seed: int, frames: int, size: tuple[int, int] = (128, 64)
) -> Path:
    rng = random.Random(f"{encoder} {seed}")
    arguments, containers = (PARSED | OTHERS)[encoder]
    chosen = arguments(rng)
    print(*chosen)  # noqa: T201 (pytest shows it if the test fails)
    return make_clip(folder / f"clip.{rng.choice(containers)}", *chosen, frames=frames, size=size)
