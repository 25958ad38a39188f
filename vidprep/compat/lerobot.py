"""Makes LeRobot's datasets read their RGB cameras through vidprep (docs/lerobot.md).

`python -m vidprep.compat.lerobot ARGUMENT...` is `lerobot-train ARGUMENT...` with that done.
"""

import functools
import importlib.util
import inspect
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from vidprep.compat.opening import open_like_peers
from vidprep.compat.substitution import rebind
from vidprep.errors import UsageError
from vidprep.media.versions import restore_option_type
from vidprep.read.pool import ReaderPool
from vidprep.read.video import Video, index_behind
from vidprep.storage.locations import StrPath

__all__ = ["install"]

_TRAINING_MODULES = ("lerobot.scripts.lerobot_train", "lerobot.scripts.train")  # from 0.4, and before


class _Camera(NamedTuple):
    video: Video
    seconds: NDArray[np.float64]  # on the container's clock


class _File(NamedTuple):
    """Recording, editing and transcoding all replace a video under its name."""

    path: str
    stamp: tuple[int, int, int] | None


_cameras: ReaderPool[_File, _Camera] = ReaderPool()


def install() -> None:
    """For this process and those forked from it. At the top of the main script, for spawned ones too."""
    try:
        allow_new_pyav()
        module = importlib.import_module("lerobot.datasets.video_utils")
    except ImportError as error:
        raise UsageError(
            f"LeRobot's datasets cannot be imported ({error})", "install lerobot[dataset]"
        ) from error
    theirs = module.decode_video_frames
    if hasattr(theirs, "reads_through_vidprep"):
        return
    signature = inspect.signature(theirs)

    @functools.wraps(theirs)
    def decode(*arguments: Any, **options: Any) -> Any:
        given = signature.bind(*arguments, **options).arguments
        path, timestamps, tolerance = given["video_path"], given["timestamps"], given["tolerance_s"]
        if given.get("is_depth") or not isinstance(path, str | os.PathLike) or "://" in os.fspath(path):
            return theirs(*arguments, **options)
        too_far = getattr(module, "FrameTimestampError", ValueError)
        frames = frames_near(path, timestamps, tolerance, too_far)
        return frames if given.get("return_uint8") else frames.to(torch.float32).div_(255)

    decode.reads_through_vidprep = True  # type: ignore[attr-defined]
    rebind((theirs, decode))


def allow_new_pyav() -> None:
    """LeRobot 0.7 checks encoder options by a part of PyAV that is gone. The encoder checks them too."""
    if restore_option_type() and importlib.util.find_spec("lerobot.datasets.pyav_utils"):
        helpers = importlib.import_module("lerobot.datasets.pyav_utils")
        rebind((helpers.check_video_encoder_parameters_pyav, lambda *arguments, **options: None))


def frames_near(
    path: StrPath, timestamps: Sequence[float], tolerance_seconds: float, too_far: type[Exception]
) -> torch.Tensor:
    """The nearest frame to each time, as N x 3 x height x width of uint8."""
    video, seconds = _cameras.get(_file_at(os.path.abspath(path)), _open)
    wanted = np.asarray(timestamps, np.float64)
    after = np.searchsorted(seconds, wanted).clip(max=len(seconds) - 1)
    before = (after - 1).clip(min=0)
    numbers = np.where(wanted - seconds[before] <= seconds[after] - wanted, before, after)
    if not np.all(is_near := np.abs(seconds[numbers] - wanted) <= tolerance_seconds):
        raise too_far(
            f"{video.path}: no frame is within {tolerance_seconds} s of {wanted[~is_near][0]} s; "
            "run `vidprep check` on the dataset"
        )
    return torch.from_numpy(video.get_batch(numbers.tolist(), channels_first=True))


def _file_at(path: str) -> _File:
    try:
        status = os.stat(path)
    except OSError:  # opening it will say why
        return _File(path, None)
    return _File(path, (status.st_ino, status.st_size, status.st_mtime_ns))


def _open(file: _File) -> _Camera:
    video = open_like_peers(file.path)
    timing = index_behind(video).info.timing
    return _Camera(video, video.timestamps + float(timing.start_pts * timing.time_base))


def _train() -> None:
    name = next((each for each in _TRAINING_MODULES if importlib.util.find_spec(each)), _TRAINING_MODULES[0])
    importlib.import_module(name).main()


# A spawned worker runs the main module again, under the second name.
if __name__ in ("__main__", "__mp_main__"):
    try:
        install()
    except UsageError as refusal:
        raise SystemExit(f"error: {refusal}") from None
if __name__ == "__main__":
    _train()
