"""`vidprep.open`: chooses the CPU reader, or the one that gives tensors on a GPU."""

import importlib.util
from typing import Any

from numpy.typing import DTypeLike

from vidprep.errors import DeviceError, UsageError
from vidprep.index.base import Index
from vidprep.read.video import Video
from vidprep.read.view import Extent
from vidprep.storage.locations import StrPath
from vidprep.storage.objects import Location


def open_video(
    path: Location,
    *,
    size: Extent | None = None,
    crop: Extent | None = None,
    dtype: DTypeLike = "uint8",
    threads: int = 1,
    cache: int = 0,
    index_dir: StrPath | None = None,
    stream: int | None = None,
    untagged_matrix: str | None = None,
    device: object = "cpu",
    fallback: bool = True,
    sparse: bool = False,
    _index: Index | None = None,
) -> Video:
    """Opens a video for exact random access to its frames.

    Args:
        path: A path or URL; or the video's bytes, or a binary file object.
        size: Resize so that the shorter side has this length, or to exactly (height, width).
        crop: After resizing, keep the central square or (height, width), or (top, left, height, width).
        dtype: uint8; or uint16 (0 to 65535) or float32 (0 to 1), which keep a high bit depth.
        threads: Decoder threads. One is best when several workers read at once.
        cache: Bytes of recently read frames to keep.
        index_dir: Where `vidprep index --index-dir` put the index. Defaults to VIDPREP_INDEX_DIR.
        stream: The stream's index in the container. Defaults to FFmpeg's choice.
        untagged_matrix: "bt601" or "bt709", for a video with no colour tag. Defaults to a guess by its size.
        device: "cpu" gives NumPy arrays. "cuda" or "cuda:1" decodes on NVDEC, and gives tensors there.
        fallback: What that GPU cannot decode goes to the CPU, with one warning. False raises instead.
        sparse: Skip pictures in HEVC, VP9 and AV1 on the GPU too. `vidprep gpus --test` tries that.

    Returns:
        The open video, which is also a context manager.

    Raises:
        UnreadableVideoError: The file is missing, cut off or no video.
        UsageError: An argument is not valid.
        DeviceError: The GPU cannot be used.
    """
    options: dict[str, Any] = {"size": size, "crop": crop, "dtype": dtype, "threads": threads, "cache": cache}
    options.update(index_dir=index_dir, stream=stream, untagged_matrix=untagged_matrix, _index=_index)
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
