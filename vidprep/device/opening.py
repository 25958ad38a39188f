"""`vidprep.open`: the plain reader for the CPU, and the one that gives tensors for a GPU."""

import importlib.util
from typing import Any

from vidprep.errors import DeviceError, UsageError
from vidprep.read.video import Video
from vidprep.storage.objects import Location


def open_video(
    path: Location, *, device: object = "cpu", fallback: bool = True, sparse: bool = False, **options: Any
) -> Video:
    """Opens a video for reading its frames. The `options` are those of `vidprep.Video`.

    Args:
        device: "cpu" gives NumPy arrays. "cuda" or "cuda:1" decodes on NVDEC, and gives tensors there.
        fallback: What that GPU cannot decode goes to the CPU, with one warning. False raises instead.
        sparse: Skip pictures in HEVC, VP9 and AV1 on the GPU too. `vidprep gpus --test` tries that.
    """
    if not is_gpu(device):
        return Video(path, **options)
    from vidprep.device.video import TensorVideo

    return TensorVideo(path, device=str(device), fallback=fallback, sparse=sparse, **options)


def is_gpu(device: object) -> bool:
    kind, _, number = str(device).partition(":")
    if kind not in ("cpu", "cuda") or (number and not number.isdigit()):
        raise UsageError(f"device={device!r} is not valid", "give 'cpu', 'cuda' or 'cuda:N'")
    if kind == "cuda" and importlib.util.find_spec("torch") is None:
        raise DeviceError(f"device='{device}' gives torch tensors", "run `pip install torch`")
    return kind == "cuda"


def refuse_cache(cache: object) -> None:
    if cache:
        raise UsageError("cache= keeps frames in host memory, so it does not go with a GPU", "drop one")
