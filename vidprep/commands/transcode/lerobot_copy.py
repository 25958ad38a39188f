"""Makes a whole dataset around the transcoded videos: copies the rest, and describes the new videos."""

import contextlib
import copy
import filecmp
import hashlib
import json
import os
import shutil
import warnings
from pathlib import Path
from typing import Any

from vidprep.datasets.lerobot.episodes import TOLERANCE_SECONDS, can_read_tables, episodes_by_video
from vidprep.datasets.lerobot.layout import INFO_PATH, Dataset, channel_axis, notes_of
from vidprep.encode.profile import Profile
from vidprep.errors import OutputError, UnreadableVideoError, UsageError, VidprepWarning
from vidprep.index.base import VideoInfo
from vidprep.index.lookup import INDEX_SUFFIX
from vidprep.output_manifest.manifest import MANIFEST_NAME
from vidprep.outputs.ownership import path_digest
from vidprep.read.sources import index_of
from vidprep.storage.atomic import claim, output_errors, publish, write_atomically
from vidprep.storage.source import LocalFile
from vidprep.text import count_text

FORMAT_VERSION = 1

_NOTE_NAME = ".vidprep-copies.json"
_TABLE_FOLDERS = ("data/", "meta/")  # LeRobot loads whatever tables it finds there


class Mirror:
    """`info.json` is removed first and written last, so LeRobot never loads a dataset that is not whole."""

    def __init__(self, dataset: Dataset, folder: Path, *, overwrite: bool) -> None:
        if folder.resolve().is_relative_to(dataset.folder.resolve()):
            raise UsageError("it is inside the LeRobot dataset", "give a folder beside that", path=folder)
        self._dataset, self._folder, self.source = dataset, folder, dataset.folder
        self._cameras: dict[str, str] = {}  # of each video to transcode
        self._copies: list[str] = []
        for name in dataset.file_names():
            if (camera := dataset.camera_of(name)) and not dataset.is_depth(camera):
                self._cameras[name] = camera
            elif name not in (INFO_PATH, MANIFEST_NAME) and not _is_our_litter(name):
                self._copies.append(name)
        if not self._cameras:
            raise UsageError("it has no RGB videos", "check that they were downloaded", path=dataset.folder)
        _require_whole(dataset)
        self._source_digest = path_digest(os.fspath(dataset.folder))
        self._ours, earlier_source = self._read_note()
        self._may_replace = overwrite or earlier_source in (None, self._source_digest)

    @property
    def videos(self) -> list[str]:
        return [os.path.join(self._dataset.folder, name) for name in self._cameras]

    def begin(self) -> None:
        sources = {name: self._dataset.folder / name for name in self._copies}
        with output_errors(self._folder):
            waiting = [
                name for name, source in sources.items() if not _are_alike(source, self._folder / name)
            ]
            stale = [
                name
                for name in Dataset(self._folder, {}).file_names()
                if name.startswith(_TABLE_FOLDERS) and name in self._ours
                if name != INFO_PATH and name not in sources
            ]
            for name in (INFO_PATH, *waiting, *stale):
                self._refuse_if_foreign(name)
            if not self._may_replace and any((self._folder / name).exists() for name in (*waiting, *stale)):
                raise OutputError(
                    "it holds a dataset that was made from another source",
                    "use another folder, or pass --overwrite",
                    path=self._folder,
                )
            self._remember({name: _digest(sources[name]) for name in waiting})
            for name in (INFO_PATH, *stale):
                (self._folder / name).unlink(missing_ok=True)
        for name in waiting:
            with claim(self._folder / name) as temporary:
                shutil.copyfile(sources[name], temporary)
                publish(temporary, self._folder / name)

    def finish(self, profile: Profile, *, failures: int) -> None:
        if failures:
            text = f"{self._folder}: no dataset yet, as {count_text(failures, 'video')} failed; run it again"
            warnings.warn(text, VidprepWarning, stacklevel=3)
            return
        info = copy.deepcopy(self._dataset.info)
        for camera, name in {camera: name for name, camera in self._cameras.items()}.items():
            _describe(info["features"][camera], self._folder / name, profile)
        data = json.dumps(info, indent=4, ensure_ascii=False).encode()
        self._remember({INFO_PATH: hashlib.sha256(data).hexdigest()})
        write_atomically(self._folder / INFO_PATH, data)

    def _refuse_if_foreign(self, name: str) -> None:
        path, known = self._folder / name, self._ours.get(name, ())
        if os.path.lexists(path) and not (path.is_file() and _digest(path) in known):
            raise OutputError(
                "a file that vidprep did not write is there", "move it, or use another folder", path=path
            )

    def _read_note(self) -> tuple[dict[str, list[str]], str | None]:
        """The digests that each copy has had, and the source path's. Without the note, none is ours."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            note = json.loads((self._folder / _NOTE_NAME).read_bytes())
            if note["version"] > FORMAT_VERSION:
                raise OutputError(
                    f"it is of format {note['version']}", "upgrade vidprep to use it", path=self._folder
                )
            return dict(note["files"]), note.get("source_path_digest")
        return {}, None

    def _remember(self, digests: dict[str, str]) -> None:
        for name, each in digests.items():
            self._ours[name] = sorted({*self._ours.get(name, ()), each})
        note = {"version": FORMAT_VERSION, "source_path_digest": self._source_digest, "files": self._ours}
        write_atomically(self._folder / _NOTE_NAME, json.dumps(note).encode())


def _require_whole(dataset: Dataset) -> None:
    """Raises unless a transcode would have every file and time that the episodes name."""
    if not str(dataset.info["video_path"]).endswith(".mp4"):
        raise UsageError("its videos are not MP4, as LeRobot's are", "remux them first", path=dataset.folder)
    if dataset.joins_episodes and not can_read_tables():
        text = f"{dataset.folder}: a missing video would go unnoticed; run `pip install pyarrow`"
        warnings.warn(text, VidprepWarning, stacklevel=5)
        return
    episodes = episodes_by_video(dataset)
    needed = {*episodes, *(each.table_path for own in episodes.values() for each in own)}
    if missing := sorted(each for each in needed if not os.path.exists(each)):
        raise UnreadableVideoError(
            f"no such file, and the dataset lacks {count_text(len(missing), 'file')} in all",
            "download the whole of it",
            path=missing[0],
        )
    for path, own in episodes.items():
        # Outputs start at 0, which would move every frame under its rows.
        if min(each.start_seconds for each in own) > TOLERANCE_SECONDS and _info_of(path).timing.start_pts:
            raise UsageError(
                "it starts after 0 s, and a transcode would not", "keep this dataset as it is", path=path
            )


def _info_of(video: str | Path) -> VideoInfo:
    with contextlib.closing(LocalFile(video)) as file, contextlib.closing(index_of(file, None)) as index:
        return index.info


def _describe(feature: dict[str, Any], video: Path, profile: Profile) -> None:
    look = _info_of(video).appearance
    if (axis := channel_axis(feature)) is not None:
        feature["shape"][slice(1, 3) if axis == 0 else slice(0, 2)] = look.height, look.width
    facts = {"codec": profile.codec, "pix_fmt": look.pixel_format, "height": look.height, "width": look.width}
    preset = int(profile.preset) if profile.preset and profile.preset.isdigit() else profile.preset
    settings: dict[str, object] = {
        "g": profile.gop,
        "crf": profile.crf,
        "preset": preset,
        "fast_decode": 0,
        "extra_options": {},
    }
    for notes in notes_of(feature):
        notes.update({f"video.{key}": value for key, value in facts.items()})
        notes.update({f"video.{key}": value for key, value in settings.items() if f"video.{key}" in notes})
        if notes.get("has_audio") and profile.audio == "drop":
            for key in [each for each in notes if each.startswith("audio.")]:
                del notes[key]
            notes["has_audio"] = False


def _is_our_litter(name: str) -> bool:
    return os.path.basename(name).startswith(".vidprep-") or name.endswith(INDEX_SUFFIX)


def _are_alike(source: Path, path: Path) -> bool:
    return path.is_file() and filecmp.cmp(source, path, shallow=False)


def _digest(path: Path) -> str:
    """Of every byte, since an edit can keep a file's size."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UnreadableVideoError(f"cannot be read ({error.strerror})", "restore it", path=path) from None
