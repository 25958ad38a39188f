"""Recognises a LeRobot dataset, and reads what `meta/info.json` says of its cameras."""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from vidprep.datasets.search import FolderSearch
from vidprep.errors import StorageError, UsageError
from vidprep.storage.files import read_bytes, stat
from vidprep.storage.locations import is_url, join

INFO_PATH = "meta/info.json"

_VERSIONS = ("v2", "v3")
_CHANNEL_COUNTS = (1, 3, 4)


@dataclass(frozen=True, slots=True)
class Dataset:
    folder: Path
    info: dict[str, Any]

    @property
    def joins_episodes(self) -> bool:
        """Version 3 keeps many episodes in one file."""
        return str(self.info["codebase_version"]).startswith("v3")

    @property
    def cameras(self) -> list[str]:
        return [key for key, feature in self.info["features"].items() if feature.get("dtype") == "video"]

    def is_depth(self, camera: str) -> bool:
        """Older recorders mark nothing as depth, and a lossy encode ruins depth that is packed into RGB."""
        feature = self.info["features"][camera]
        is_marked = any(
            notes.get("is_depth_map")
            or notes.get("video.is_depth_map")
            or str(notes.get("video.pix_fmt")).startswith("gray")
            for notes in notes_of(feature)
        )
        axis = channel_axis(feature)
        is_named = "depth" in camera.lower() and not re.search("rgb|colou?r", camera.lower())
        return is_marked or is_named or (axis is not None and feature["shape"][axis] == 1)

    def camera_of(self, name: str) -> str | None:
        """The camera whose video has this path within the dataset."""
        template = re.sub(r"\{(?!video_key)[^}]*\}", "\0", self.info.get("video_path") or "")
        for camera in self.cameras:
            if re.fullmatch(re.escape(template.replace("{video_key}", camera)).replace("\0", "[0-9]+"), name):
                return camera
        return None

    def videos(self) -> Iterator[str]:
        return (each.name for each in FolderSearch(os.fspath(self.folder)))

    def colour_videos(self) -> Iterator[str]:
        return (e for e in self.file_names() if (camera := self.camera_of(e)) and not self.is_depth(camera))

    def file_names(self) -> Iterator[str]:
        """Hidden folders hold git's and the hub's own bookkeeping."""
        for parent, folders, names in os.walk(self.folder, followlinks=True):
            folders[:] = sorted(each for each in folders if not each.startswith("."))
            yield from (os.path.relpath(os.path.join(parent, each), self.folder) for each in sorted(names))


def notes_of(feature: dict[str, Any]) -> list[dict[str, Any]]:
    """What a camera's feature says of its encoding, under the present key and the former one."""
    return [
        each for each in (feature.get("info"), feature.get("video_info")) if isinstance(each, dict) and each
    ]


def channel_axis(feature: dict[str, Any]) -> int | None:
    """By the sizes, since `names` is often missing, abbreviated or in another order than `shape`."""
    shape = feature.get("shape")
    if not (isinstance(shape, list) and len(shape) == 3):
        return None
    return 0 if shape[0] in _CHANNEL_COUNTS and shape[2] not in _CHANNEL_COUNTS else 2


def is_dataset(folder: str) -> bool:
    """A store that does not answer is left to the listing to report."""
    info = join(folder, INFO_PATH)
    if not is_url(folder):
        return os.path.isfile(info) and find_dataset(folder) is not None
    with contextlib.suppress(StorageError):
        return stat(info) is not None and b'"codebase_version"' in read_bytes(info)
    return False


def read_dataset(folder: str) -> Dataset:
    if (dataset := find_dataset(folder)) is None:
        raise UsageError("it is no LeRobot dataset", "restore its meta/info.json", path=folder)
    return dataset


def find_dataset(folder: str) -> Dataset | None:
    path = Path(folder, INFO_PATH)
    if not os.path.isfile(path):
        return None
    try:
        info = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UsageError(
            f"cannot be read ({error})", "restore it, or name the videos' folder", path=path
        ) from None
    if not isinstance(info, dict) or "codebase_version" not in info:
        return None
    features = info.get("features")
    is_sound = isinstance(features, dict) and all(isinstance(each, dict) for each in features.values())
    if not (str(info["codebase_version"]).startswith(_VERSIONS) and is_sound):
        raise UsageError(
            f"a LeRobot dataset of version {info['codebase_version']}, or one without features, is not "
            "supported",
            "convert it to v2.1 or v3 with LeRobot",
            path=path,
        )
    return Dataset(Path(folder), info)


def datasets_above(videos: Iterable[str]) -> list[str]:
    """The absolute paths of the datasets that these videos belong to."""
    folders = (folder for folder, _ in groupby(os.path.dirname(each) for each in videos if not is_url(each)))
    return sorted({found for each in folders if (found := _dataset_above(each))})


def _dataset_above(path: str) -> str | None:
    """The dataset that a video belongs to, by the folder `videos` in its path."""
    for parent in Path(os.path.abspath(path)).parents:
        if parent.name == "videos" and os.path.isfile(parent.parent / INFO_PATH):
            return os.fspath(parent.parent)
    return None
