"""Makes a whole dataset around the transcoded videos: copies the rest, and describes the new videos."""

import contextlib
import copy
import dataclasses
import filecmp
import json
import os
import shutil
from pathlib import Path
from typing import Any

from vidprep.commands.transcode.task import TranscodeOptions
from vidprep.datasets.lerobot.encoding import encoder_settings
from vidprep.datasets.lerobot.episodes import TOLERANCE_SECONDS, can_read_tables, episodes_by_video
from vidprep.datasets.lerobot.layout import INFO_PATH, Dataset, channel_axis, datasets_above, notes_of
from vidprep.datasets.table import ItemTable
from vidprep.encode.profile import Profile
from vidprep.errors import OutputError, UnreadableVideoError, UsageError, warn
from vidprep.index.base import VideoInfo
from vidprep.index.lookup import INDEX_SUFFIX
from vidprep.notes.inspection import Inspection
from vidprep.notes.note import NOTES_FOLDER, Checksum, Note, read_note
from vidprep.notes.version1 import COPIES_NOTE, note_of_copies
from vidprep.output_manifest.manifest import MANIFEST_NAME
from vidprep.outputs.identity import path_digest
from vidprep.outputs.noted import foreign
from vidprep.read.sources import index_of
from vidprep.storage import files
from vidprep.storage.atomic import claim, output_errors, publish
from vidprep.storage.locations import is_url
from vidprep.storage.source import LocalFile
from vidprep.text import count_text

_NOTE = f"{NOTES_FOLDER}/lerobot.note"
_TABLE_FOLDERS = ("data/", "meta/")  # LeRobot loads whatever tables it finds there


def copy_for(
    table: ItemTable, options: TranscodeOptions, folder: str, part: str | None, *, overwrite: bool
) -> "LeRobotCopy | None":
    """None unless the input is a LeRobot dataset. Raises at options that would break one."""
    if (dataset := table.lerobot) is None:
        for each in table.lerobot_folders:
            if is_url(each):
                raise UsageError(
                    "a LeRobot dataset is not transcoded in a store", "download it first", path=each
                )
            raise UsageError("a LeRobot dataset fills a folder of its own", "transcode it alone", path=each)
        for each in datasets_above(each.path for each in table.inputs()):
            cause = "its videos are taken as plain ones, depth included"
            warn(cause, "name that folder alone to get a LeRobot dataset", path=each)
        return None
    if is_url(folder):
        raise UsageError(
            "a LeRobot dataset is not written to a store", "give a local folder, and upload that", path=folder
        )
    if part is not None:
        cause = "a LeRobot dataset is complete only with all of its videos"
        raise UsageError(cause, "drop --part, or use --executor ray", path=dataset.folder)
    profile = options.encoding.profile
    changes = {
        "another rate": profile.fps,
        "--segment": options.segmenting,
        "--output-frames": options.lengths,
        "--crop-borders": options.crop_borders,
        "a filter": options.limits,
        "--salvage": options.salvage,
        f"container {profile.container}": profile.container != "mp4",
    }
    if asked := " and ".join(name for name, is_asked in changes.items() if is_asked):
        cause = f"a LeRobot dataset's tables name each frame by its file and time, which {asked} would undo"
        raise UsageError(cause, "drop that", path=dataset.folder)
    return LeRobotCopy(dataset, Path(folder), overwrite=overwrite)


class LeRobotCopy:
    """`info.json` is removed first and written last, so LeRobot never loads a dataset that is not whole."""

    def __init__(self, dataset: Dataset, folder: Path, *, overwrite: bool) -> None:
        if folder.resolve().is_relative_to(dataset.folder.resolve()):
            raise UsageError("it is inside the LeRobot dataset", "give a folder beside that", path=folder)
        self._dataset, self._folder, self._overwrite = dataset, folder, overwrite
        self._videos: dict[str, str] = {}  # one of each camera
        self._copies: list[str] = []
        for name in dataset.file_names():
            if (camera := dataset.camera_of(name)) and not dataset.is_depth(camera):
                self._videos[camera] = name
            elif name not in (INFO_PATH, MANIFEST_NAME) and not _is_our_litter(name):
                self._copies.append(name)
        if not self._videos:
            raise UsageError("it has no RGB videos", "check that they were downloaded", path=dataset.folder)
        _require_whole(dataset)
        self._about = {"source_path_digest": path_digest(os.fspath(dataset.folder))}
        self._checksums: dict[str, Checksum] = {}

    @staticmethod
    def in_its_colours(options: TranscodeOptions) -> TranscodeOptions:
        """LeRobot writes and reads BT.601 at every size, and tags nothing."""
        profile, *equivalents = (
            each.model_copy(update={"untagged_matrix": each.untagged_matrix or "bt601"})
            for each in (options.encoding.profile, *options.equivalents)
        )
        encoding = dataclasses.replace(options.encoding, profile=profile)
        return dataclasses.replace(options, encoding=encoding, equivalents=tuple(equivalents))

    def begin(self) -> None:
        folder, source = os.fspath(self._folder), self._dataset.folder
        entries = {each.name: each for each in files.list_tree(folder)}
        note = (
            read_note(os.fspath(self._folder / _NOTE))
            or note_of_copies(folder, entries)
            or Note(self._about, {})
        )
        found = Inspection(folder, entries, note, is_whole=False)
        with output_errors(folder):
            waiting = {name for name in self._copies if not _are_alike(source / name, self._folder / name)}
            tables = (name for name in entries if name.startswith(_TABLE_FOLDERS) and note.checksums_of(name))
            stale = set(tables).difference(self._copies, [INFO_PATH])
            replaced = [name for name in sorted({*waiting, *stale}) if os.path.lexists(self._folder / name)]
            for name in (INFO_PATH, *replaced):
                if os.path.lexists(self._folder / name) and not found.is_as_written(name):
                    raise foreign(os.fspath(self._folder / name))
            if replaced and note.about != self._about and not self._overwrite:
                cause = "it holds a dataset that was made from another source"
                raise OutputError(cause, "use another folder, or pass --overwrite", path=folder)
            for name in (INFO_PATH, *replaced):
                (self._folder / name).unlink(missing_ok=True)
        ours = (name for name in self._copies if name in waiting or note.checksums_of(name))
        self._checksums = {name: Checksum.of(os.fspath(source / name)) for name in ours}
        self._write_note()
        for name in sorted(waiting):
            with claim(self._folder / name) as staged:
                shutil.copyfile(source / name, staged)
                publish(staged, self._folder / name)

    def finish(self, profile: Profile, *, failures: int) -> None:
        if failures:
            warn(
                f"no dataset yet, as {count_text(failures, 'video')} failed",
                "run it again",
                path=self._folder,
            )
            return
        info = copy.deepcopy(self._dataset.info)
        for camera, name in self._videos.items():
            _describe(info["features"][camera], self._folder / name, profile)
        with claim(self._folder / INFO_PATH) as staged:
            staged.write_bytes(json.dumps(info, indent=4, ensure_ascii=False).encode())
            self._checksums[INFO_PATH] = Checksum.of(os.fspath(staged))
            self._write_note()
            publish(staged, self._folder / INFO_PATH)

    def _write_note(self) -> None:
        Note(self._about, self._checksums).write(os.fspath(self._folder / _NOTE))
        (self._folder / COPIES_NOTE).unlink(missing_ok=True)


def _require_whole(dataset: Dataset) -> None:
    """Raises unless a transcode would have every file and time that the episodes name."""
    if not str(dataset.info["video_path"]).endswith(".mp4"):
        raise UsageError("its videos are not MP4, as LeRobot's are", "remux them first", path=dataset.folder)
    if dataset.joins_episodes and not can_read_tables():
        warn("a missing video would go unnoticed", "run `pip install pyarrow`", path=dataset.folder)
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
    settings = encoder_settings(profile)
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
