"""Searches a folder or a prefix for videos (files, HLS playlists, folders of images) and for manifests."""

import contextlib
import os
import posixpath
import re
from collections.abc import Collection, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from vidprep.datasets.captions import ListedCaptions
from vidprep.datasets.file_kinds import FileKind, is_video_name, kind_by_name, noun_for
from vidprep.datasets.listing import NOTABLE, kind_of_webp, only_images, sorted_entries
from vidprep.datasets.skipped import Skipped
from vidprep.errors import UnreadableVideoError, UsageError, is_outage
from vidprep.notes.note import FOLDER_NOTE
from vidprep.output_manifest.manifest import MANIFEST_NAME
from vidprep.storage import files
from vidprep.storage.database import sort_anywhere
from vidprep.storage.files import Entry
from vidprep.storage.locations import is_url, is_web_url, join, relative, resolved, without_secrets
from vidprep.storage.playlist import files_named_by
from vidprep.storage.source import open_source
from vidprep.text import count_text

METADATA_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")

#: What commands leave at the top of an output folder, from before its first output. A temporary `.part`
#: file is no such marker, since a killed `index` leaves one among the user's videos.
_OUTPUT_MARKER = re.compile(r"\.vidprep(-(.*\.jsonl|record|indexes|copies\.json|pack|table))?")
_WRITTEN_BACK_NOTE = re.compile(r"\.vidprep(-.*\.origin)?")
_SHARD_MARKERS = (".vidprep-pack", ".vidprep")
_OUTPUT_MANIFEST_START = b'{"version":'


def is_output_manifest(location: str, *, if_empty: bool = False) -> bool:
    """Users call their own files `manifest.jsonl` too."""
    with contextlib.closing(open_source(location)) as source:
        start = source.read(0, len(_OUTPUT_MANIFEST_START))
    return start == _OUTPUT_MANIFEST_START if start else if_empty


class FolderSearch:
    """Iterating it gives the videos, sorted, by their relative names, and then the attributes are complete.

    Output folders below the top are left out, and so is `excluded`. Links are followed, but not in a cycle.
    Memory does not grow with the videos, unless `in_memory`, which is faster, and searches a folder that
    several links lead to only once.
    """

    def __init__(self, folder: str, excluded: str | None = None, *, in_memory: bool = False) -> None:
        self.folder = folder
        self.video_count = 0
        self.metadata_files: list[str] = []
        self.captions = ListedCaptions(folder)
        self.has_manifest = False  # a `manifest.jsonl` at the top
        self.outputs: dict[str, bool] = {}  # those left out, and whether each has an output manifest
        self.unreadable: set[str] = set()  # folders, which are given as videos so that they fail by name
        self._local_prefix = None if is_url(folder) else os.path.join(folder, "")
        self._excluded = excluded and without_secrets(resolved(excluded))
        self._in_memory, self._seen = in_memory, set[str]()
        self._segments: set[str] = set()  # of playlists, which are named like videos
        self._frame_folders: list[str] = []  # of `extract`, outside its output folder
        self._top_markers: Collection[str] = ()
        self._has_tars = False
        self._skipped = Skipped()

    def __iter__(self) -> Iterator[Entry]:
        for entry in self._in_store() if is_url(self.folder) else self._on_disk("", frozenset()):
            self.video_count += 1
            yield entry
        if self.video_count or self.outputs:
            self.outputs |= dict.fromkeys(self._frame_folders, False)
        else:  # a part of `extract`'s output was named
            self.video_count = len(self._frame_folders)
            yield from map(Entry, self._frame_folders)

    @property
    def manifest_files(self) -> list[str]:
        """Metadata files come first, since in an output folder they were written back or put there."""
        return self.metadata_files or [MANIFEST_NAME] * self.has_manifest

    def path_of(self, name: str) -> str:
        if self._local_prefix is None:
            return join(self.folder, f"./{name}")
        return self._local_prefix + name if name else self.folder

    def warnings(self) -> list[str]:
        texts = self._output_warnings()
        if self._skipped and not self._is_output:
            unless = ", unless its metadata lists them" if self.metadata_files else ""
            texts.append(f"{self.folder}: skipped {self._skipped}{unless}; {self._skipped.remedy()}")
        return texts

    def _output_warnings(self) -> list[str]:
        if not self.manifest_files and (whole := _labelled_output_above(self.folder)):
            return [
                f"{self.folder}: it is a part of {whole}, whose {MANIFEST_NAME} has its labels, which are "
                "not read; name that folder, with subset= or a filtered copy of its rows"
            ]
        if not (self.outputs and (self.video_count or self.metadata_files)):
            return []
        count, first = count_text(len(self.outputs), "folder"), self.path_of(next(iter(self.outputs)))
        return [
            f"{self.folder}: {count} of vidprep's outputs left out (the first is {first}); "
            "name such a folder to use it"
        ]

    def why_empty(self) -> UsageError:
        if self.outputs:
            cause = f"it holds only vidprep's outputs, such as {self.path_of(next(iter(self.outputs)))}"
            remedy = "name the output folders to use"
        elif any(each in self._top_markers for each in _SHARD_MARKERS):
            cause, remedy = "it is packed, but has no table", "let `vidprep pack` finish, with --format tar"
        elif self._has_tars:
            cause = (
                "it holds tar files and no videos, and shards are read through their hidden .vidprep-table"
            )
            remedy = "copy that too (`cp shards/*` leaves it out)"
        elif self._skipped:
            cause, remedy = f"no videos in there, only {self._skipped}", self._skipped.remedy()
        else:
            cause = "no videos in there"
            remedy = "files with an unusual extension must be named, or piped in as a list"
        return UsageError(cause, remedy, path=self.folder)

    def _on_disk(self, name: str, ancestors: frozenset[str]) -> Iterator[Entry]:
        folder = self.path_of(name)
        real = os.path.realpath(folder)
        if real in ancestors or real in self._seen or real == self._excluded:
            return
        if self._in_memory:
            self._seen.add(real)
        try:
            entries, notable = sorted_entries(folder, in_memory=self._in_memory)
        except OSError:
            self.unreadable.add(name)
            yield Entry(name)
            return
        if not self._enter(name, notable):
            return
        images = only_images(entries)
        if FOLDER_NOTE in notable and not self._is_output:
            self._frame_folders.append(name)
        elif images and self._skipped.is_one_video(name, images):
            yield Entry(name)
        for playlist in filter(is_video_name, notable):
            self._segments.update(files_named_by(os.path.join(folder, playlist)))
        prefix = name and f"{name}/"
        for kind, run in groupby(entries, itemgetter(1)):
            if kind == FileKind.IMAGE:
                if not (images or FOLDER_NOTE in notable):
                    what = "image sequence| beside videos or folders"
                    self._skipped.add_images(what, name, map(itemgetter(0), run), beside_videos=True)
                continue
            if kind == FileKind.VIDEO and not self._segments:
                yield from (Entry(prefix + each) for each, _ in run)
                continue
            for each, _ in run:
                if kind == FileKind.FOLDER:
                    yield from self._on_disk(prefix + each, ancestors | {real})
                elif self._segments and os.path.realpath(os.path.join(folder, each)) in self._segments:
                    continue
                elif kind == FileKind.VIDEO:
                    yield Entry(prefix + each)
                elif kind == FileKind.BROKEN_LINK:
                    self._skipped.add("broken link", prefix + each)
                elif FOLDER_NOTE not in notable:
                    self._skip_file(prefix + each)

    @property
    def _is_output(self) -> bool:
        return bool(self.has_manifest or self._top_markers)

    def _skip_file(self, name: str) -> None:
        self._has_tars |= name.endswith(".tar")
        self._skipped.add(noun_for(posixpath.basename(name)), name)

    def _in_store(self) -> Iterator[Entry]:
        """One paged listing. A marker can come after its folder's videos, so they are filtered afterwards."""
        notable: dict[str, set[str]] = {}
        excluded = self._excluded and relative(self._excluded, without_secrets(self.folder))
        has_webp = False

        def sort_keys() -> Iterator[tuple[str, int]]:
            nonlocal has_webp
            for key, size_bytes, version, _ in (
                () if is_web_url(self.folder) else files.list_tree(self.folder)
            ):
                if excluded and key.startswith(f"{excluded}/"):
                    continue
                visible, dot, hidden = f"/{key}".partition("/.")
                folder, name = (visible, "." + hidden.partition("/")[0]) if dot else visible.rsplit("/", 1)
                kind = kind_by_name(name)
                if kind is FileKind.VIDEO or (kind and size_bytes):  # an empty object can stand for a folder
                    has_webp |= kind is FileKind.WEBP
                    # NUL sorts a folder's content right after its name, as on a disk.
                    yield key.replace("/", "\0") + f"\0\0{version}", size_bytes
                elif NOTABLE.fullmatch(name) and name != FOLDER_NOTE:
                    notable.setdefault(folder[1:], set()).add(name)
                self.captions.note(self.folder, key)

        def entries() -> Iterator[Entry]:
            for text, size_bytes in keys:
                key, _, version = text.rpartition("\0\0")
                if not self._is_in_output(key := key.replace("\0", "/")):
                    yield Entry(key, size_bytes, version)

        keys = sort_anywhere(sort_keys())
        for folder in sorted(notable, key=lambda each: each.split("/")):
            if not self._is_in_output(folder):
                self._enter(folder, sorted(notable[folder]))
        described = (files.concurrently if has_webp else map)(self._described_object, entries())
        folder_of_video = None
        for (kind, folder), run in groupby(described, itemgetter(0)):
            if kind is FileKind.VIDEO:
                folder_of_video = folder
                yield from map(itemgetter(1), run)
            elif kind is FileKind.IMAGE:
                what, names = (
                    "image folder| that must be on a disk",
                    (e.name.rpartition("/")[2] for _, e in run),
                )
                self._skipped.add_images(what, folder, names, beside_videos=folder == folder_of_video)
            else:
                for _, entry in run:
                    self._skip_file(entry.name)

    def _described_object(self, entry: Entry) -> tuple[tuple[FileKind, str], Entry]:
        folder, _, name = entry.name.rpartition("/")
        kind = kind_by_name(name)
        return (kind_of_webp(self.path_of(entry.name)) if kind is FileKind.WEBP else kind, folder), entry

    def _is_in_output(self, name: str) -> bool:
        while self.outputs and (name := name.rpartition("/")[0]):
            if name in self.outputs:
                return True
        return False

    def _enter(self, name: str, notable: Collection[str]) -> bool:
        """Takes note of a folder's manifests, unless it is an output that is left out."""
        markers, has_manifest = list(filter(_OUTPUT_MARKER.fullmatch, notable)), MANIFEST_NAME in notable
        if not name:
            self._top_markers, self.has_manifest = markers, has_manifest
        elif self.has_manifest and not has_manifest and any(map(_WRITTEN_BACK_NOTE.fullmatch, notable)):
            return True  # a part of this output, whose output manifest says more than what was written back
        elif markers or (has_manifest and self._is_ours(f"{name}/{MANIFEST_NAME}")):
            self.outputs[name] = has_manifest
            return False
        self.metadata_files += [posixpath.join(name, e) for e in notable if e.lower() in METADATA_NAMES]
        return True

    def _is_ours(self, name: str) -> bool:
        try:
            return is_output_manifest(self.path_of(name), if_empty=True)
        except UnreadableVideoError as error:
            if is_outage(error):
                raise
            return True


def _labelled_output_above(folder: str) -> str | None:
    """The output folder around this one on a disk, if a manifest labelled its first row."""
    for each in () if is_url(folder) else Path(folder).absolute().parents:
        with contextlib.suppress(OSError), open(each / MANIFEST_NAME, "rb") as file:
            is_ours = file.read(len(_OUTPUT_MANIFEST_START)) == _OUTPUT_MANIFEST_START
            return os.fspath(each) if is_ours and b'"list": ' in file.readline() else None
    return None
