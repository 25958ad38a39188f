"""A dataset's episodes: where each is in its videos, and whether a video agrees with them."""

import contextlib
import importlib.util
import json
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vidprep.datasets.lerobot.layout import Dataset, read_dataset
from vidprep.errors import UsageError
from vidprep.index.base import Index
from vidprep.storage import files
from vidprep.storage.locations import is_url, join
from vidprep.text import count_text

TOLERANCE_SECONDS = 1e-4  # LeRobot's reader refuses a frame that is further from its row's time

_EPISODE_FILE = re.compile(r"info\.json|episodes\.jsonl|episodes/[\w-]+/[\w-]+\.parquet")
_MALFORMED = (ArithmeticError, AttributeError, OSError, LookupError, TypeError, ValueError)


class Episode(NamedTuple):
    number: int
    length: int
    table_path: str
    start_seconds: float  # in the video
    camera: str = ""
    task: str | None = None
    end_seconds: float | None = None  # where the tables state it


class Mismatch(NamedTuple):
    cause: str
    remedy: str = ""  # where it is not the usual one


def can_read_tables() -> bool:
    return importlib.util.find_spec("pyarrow") is not None


def episodes_by_video(dataset: Dataset) -> dict[str, list[Episode]]:
    """Version 3 needs pyarrow for this."""
    found: dict[str, list[Episode]] = {}
    for video, episode in _episodes(dataset):
        found.setdefault(video, []).append(episode)
    return found


def episode_rows(folder: str) -> Iterator[dict[str, Any]]:
    """A manifest's row for each episode and colour camera. The folder can be in a store."""
    with _local_meta(folder) as local:
        dataset = read_dataset(local)
        if dataset.joins_episodes and not can_read_tables():
            raise UsageError("its tables need pyarrow", "run `pip install pyarrow`", path=folder)
        for video, episode in _episodes(dataset):
            if dataset.is_depth(episode.camera):
                continue
            row: dict[str, Any] = {"path": os.path.relpath(video, local)}
            if dataset.joins_episodes:
                first = round(episode.start_seconds * dataset.info["fps"])
                end = first + episode.length
                # A recorder that falls behind drops frames, but not rows.
                if episode.end_seconds is not None:
                    end = min(end, round(episode.end_seconds * dataset.info["fps"]))
                row |= {"start_frame": first, "end_frame": end}
            yield row | {"episode_index": episode.number, "camera": episode.camera, "task": episode.task}


@contextlib.contextmanager
def _local_meta(folder: str) -> Iterator[str]:
    if not is_url(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory() as local:
        for entry in files.list_tree(join(folder, "meta")):
            if _EPISODE_FILE.fullmatch(entry.name):
                (copy := Path(local, "meta", entry.name)).parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(files.read_bytes(join(folder, "meta", entry.name)))
        yield local


def _episodes(dataset: Dataset) -> Iterator[tuple[str, Episode]]:
    """For each camera, with the path of its video."""
    try:
        for row in _episode_rows(dataset):
            table, task = _path(dataset, "data_path", row, "data"), next(iter(row.get("tasks") or ()), None)
            for camera in dataset.cameras:
                start = float(row[f"videos/{camera}/from_timestamp"]) if dataset.joins_episodes else 0.0
                number, end = int(row["episode_index"]), row.get(f"videos/{camera}/to_timestamp")
                episode = Episode(number, int(row["length"]), table, start, camera, task, end)
                yield _path(dataset, "video_path", row, f"videos/{camera}", camera), episode
    except _MALFORMED as error:
        raise UsageError(
            f"its episodes cannot be read ({error!r})",
            "restore them, or name the videos' folder to take only those",
            path=dataset.folder / "meta",
        ) from None


def mismatch(index: Index, episodes: list[Episode]) -> Mismatch | None:
    """The first way in which the video and its episodes disagree."""
    timing = index.info.timing
    seconds = index.all_pts() * float(timing.time_base)
    tables: dict[str, tuple[NDArray[Any], NDArray[Any]]] = {}
    claims = np.zeros(len(seconds), np.int64)
    for episode in episodes:
        try:
            if episode.table_path not in tables:
                tables = {episode.table_path: _read_times(episode.table_path)}
        except _MALFORMED as error:
            return Mismatch(f"the table of episode {episode.number} cannot be read ({error})")
        numbers, times = tables[episode.table_path]
        own = times[slice(*np.searchsorted(numbers, [episode.number, episode.number + 1]))]
        if len(own) != episode.length:
            return Mismatch(f"episode {episode.number} has the length {episode.length}, but {len(own)} rows")
        wanted = episode.start_seconds + own
        frames, far = _frames_near(seconds, wanted, TOLERANCE_SECONDS)
        if far.size:
            rounding = np.spacing(own.astype(np.float32)) / 2
            is_rounded = not _frames_near(seconds, wanted, TOLERANCE_SECONDS + rounding)[1].size
            remedy = "its float32 times are too coarse for its length, so raise LeRobot's tolerance_s"
            return Mismatch(
                f"episode {episode.number} needs a frame at {wanted[far[0]]:.4f} s, and its "
                f"{len(seconds)} frames have none there ({len(far)} of {len(wanted)} rows lack one)",
                remedy if is_rounded else "",
            )
        np.add.at(claims, frames, 1)
        if (shared := frames[claims[frames] > 1]).size:
            return Mismatch(f"a row of episode {episode.number} shares frame {shared[0]} with another row")
    if (rows := sum(each.length for each in episodes)) != len(seconds):
        return Mismatch(
            f"it has {count_text(len(seconds), 'frame')}, and its episodes {count_text(rows, 'row')}"
        )
    return None


def _frames_near(
    seconds: NDArray[Any], wanted: NDArray[Any], tolerance_seconds: float | NDArray[Any]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The frame for each wanted time, and the places of the times that have none."""
    frames = np.searchsorted(seconds, wanted - tolerance_seconds).clip(max=len(seconds) - 1)
    return frames, np.flatnonzero(~(np.abs(seconds[frames] - wanted) <= tolerance_seconds))


def _episode_rows(dataset: Dataset) -> Iterator[dict[str, Any]]:
    if not dataset.joins_episodes:
        lines = (dataset.folder / "meta/episodes.jsonl").read_bytes().splitlines()
        yield from (json.loads(line) for line in lines if line.strip())
        return
    import pyarrow.parquet as parquet

    paths = sorted((dataset.folder / "meta/episodes").glob("*/[!.]*.parquet"))
    if not paths:
        raise FileNotFoundError("no table under meta/episodes")
    for path in paths:
        with path.open("rb") as file:
            table = parquet.ParquetFile(file)
            names = [each for each in table.schema_arrow.names if not each.startswith("stats/")]
            yield from table.read(names).to_pylist()


def _path(dataset: Dataset, template: str, row: dict[str, Any], prefix: str, camera: str = "") -> str:
    number = int(row["episode_index"])
    if dataset.joins_episodes:
        fields = {name: int(row[f"{prefix}/{name}"]) for name in ("chunk_index", "file_index")}
    else:
        fields = {"episode_index": number, "episode_chunk": number // dataset.info["chunks_size"]}
    return os.path.join(dataset.folder, dataset.info[template].format(video_key=camera, **fields))


def _read_times(path: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row's episode and time, in the order of the episodes."""
    import pyarrow.parquet as parquet

    with open(path, "rb") as file:
        table = parquet.ParquetFile(file).read(["episode_index", "timestamp"], use_threads=False)
    numbers, times = (
        np.array(table[each].to_pylist()).reshape(-1) for each in ("episode_index", "timestamp")
    )
    order = np.argsort(numbers, kind="stable")
    return numbers[order], times[order].astype(np.float64)
