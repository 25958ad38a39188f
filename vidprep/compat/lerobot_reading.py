"""Reads the frames that LeRobot asks for by file and time."""

import bisect
import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch

from vidprep.compat.opening import open_like_peers
from vidprep.machine import usable_cpus
from vidprep.read.pool import ReaderPool
from vidprep.read.video import Video, index_behind
from vidprep.storage.locations import StrPath

#: `DatasetReader._query_videos`: from each camera's times within an episode, to its frames.
Query = Callable[[Any, dict[str, list[float]], int], dict[str, torch.Tensor]]

_PLACE_COLUMNS = ("chunk_index", "file_index", "from_timestamp")


class _Camera(NamedTuple):
    video: Video
    seconds: Sequence[float]  # on the container's clock


class _File(NamedTuple):
    """Recording, editing and transcoding all replace a video under its name."""

    path: str
    stamp: tuple[int, int, int] | None


_cameras: ReaderPool[_File, _Camera] = ReaderPool()


def frames_near(
    path: StrPath,
    timestamps: Sequence[float],
    tolerance_seconds: float,
    too_far: type[Exception],
    *,
    is_uint8: bool = True,
) -> torch.Tensor:
    """The nearest frame to each time, as N x 3 x height x width of uint8, or of float32 from 0 to 1."""
    video, seconds = _cameras.get(_file_at(os.path.abspath(path)), _open)
    numbers = []
    for wanted in map(float, timestamps):
        number = bisect.bisect_left(seconds, wanted, hi=len(seconds) - 1)
        if number and wanted - seconds[number - 1] <= seconds[number] - wanted:
            number -= 1
        if not abs(seconds[number] - wanted) <= tolerance_seconds:
            raise too_far(
                f"{video.path}: no frame is within {tolerance_seconds} s of {wanted} s; "
                "run `vidprep check` on the dataset"
            )
        numbers.append(number)
    frames = video.get_batch(numbers, channels_first=True)
    return torch.from_numpy(frames if is_uint8 else np.divide(frames, 255, dtype=np.float32))


def camera_query(theirs: Query, too_far: type[Exception]) -> Query:
    """LeRobot's own starts a thread for each camera of each sample, which looks the episode up again."""
    from datasets.formatting import query_table

    @functools.wraps(theirs)
    def query(reader: Any, timestamps: dict[str, list[float]], episode_index: int) -> dict[str, torch.Tensor]:
        meta = reader._meta
        # Indexing the table would format the whole row, at a twentieth of a sample's time.
        row = query_table(meta.episodes.data, episode_index, meta.episodes._indices)
        depth_keys = meta.depth_keys

        def read(key: str) -> torch.Tensor:
            if key in depth_keys:
                return theirs(reader, {key: timestamps[key]}, episode_index)[key]
            chunk, file, start = (row[f"videos/{key}/{each}"][0].as_py() for each in _PLACE_COLUMNS)
            name = meta.video_path.format(video_key=key, chunk_index=chunk, file_index=file)
            path, times = os.path.join(reader.root, name), [start + each for each in timestamps[key]]
            return frames_near(
                path, times, reader._tolerance_s, too_far, is_uint8=reader._return_uint8
            ).squeeze(0)

        pool = thread_pool(os.getpid()) if len(timestamps) > 1 else None
        return dict(zip(timestamps, (pool.map if pool else map)(read, timestamps), strict=True))

    return query


@functools.cache
def thread_pool(process_id: int) -> ThreadPoolExecutor | None:
    """None where the loader's workers already fill the CPUs. A forked process needs a pool of its own."""
    worker = torch.utils.data.get_worker_info()
    threads = usable_cpus() // (worker.num_workers if worker else 1)
    return ThreadPoolExecutor(threads, "vidprep-camera") if threads > 1 else None


def _file_at(path: str) -> _File:
    try:
        status = os.stat(path)
    except OSError:  # opening it will say why
        return _File(path, None)
    return _File(path, (status.st_ino, status.st_size, status.st_mtime_ns))


def _open(file: _File) -> _Camera:
    video = open_like_peers(file.path)
    timing = index_behind(video).info.timing
    # A memoryview gives Python floats, so a search costs less than one call of NumPy.
    return _Camera(video, (video.timestamps + float(timing.start_pts * timing.time_base)).data)
