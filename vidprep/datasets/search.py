"""Searches a folder or a prefix for videos (files, HLS playlists, folders of images) and for manifests."""

import contextlib
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from vidprep.errors import StorageError, UnreadableVideoError, UsageError
from vidprep.notes.note import FOLDER_NOTE
from vidprep.output_manifest.manifest import MANIFEST_NAME
from vidprep.storage import files
from vidprep.storage.database import sort_anywhere
from vidprep.storage.files import Entry
from vidprep.storage.images import is_evenly_numbered, numbered_images
from vidprep.storage.locations import is_url, is_web_url, join, relative, resolved, without_secrets
from vidprep.storage.playlist import files_named_by
from vidprep.storage.source import open_source
from vidprep.text import count_text

#: A file that is named outright can be called anything.
_EXTENSIONS = """
.264 .265 .3g2 .3gp .asf .avi .divx .dv .f4v .flv .gif .h264 .h265 .hevc .ivf .m1v .m2t .m2ts .m2v .m3u8
.m4v .mjpeg .mk3d .mkv .mod .mov .mp4 .mpeg .mpg .mts .mxf .nut .obu .ogm .ogv .qt .rm .rmvb .ts .vob .webm
.wmv .y4m
"""
VIDEO_EXTENSIONS = frozenset(_EXTENSIONS.split())
METADATA_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")

#: What commands leave at the top of an output folder, from before its first output. A temporary `.part`
#: file is no such marker, since a killed `index` leaves one among the user's videos.
_OUTPUT_MARKER = re.compile(r"\.vidprep(-(.*\.jsonl|record|indexes|copies\.json|pack|table))?")
_WRITTEN_BACK_NOTE = re.compile(r"\.vidprep(-.*\.origin)?")
_NOTABLE = re.compile(r"\.vidprep.*|manifest\.jsonl|(?i:metadata\.\w+|.*\.m3u8)", re.DOTALL)
_SHARD_MARKERS = (".vidprep-pack", ".vidprep")
_OUTPUT_MANIFEST_START = b'{"version":'


def is_video_name(name: str) -> bool:
    """Names that start with a dot are hidden, as macOS's `._` files and our own temporary ones are."""
    return not name.startswith(".") and name[name.rfind(".") :].lower() in VIDEO_EXTENSIONS


def is_image_sequence(folder: str) -> bool:
    """Whether a folder holds numbered images, and no video or folder that would make it a dataset."""
    with contextlib.suppress(OSError, ValueError):
        return bool(_only_images(_entries(folder)[0]))
    return False


def is_output_manifest(location: str, *, if_empty: bool = False) -> bool:
    """Users call their own files `manifest.jsonl` too."""
    with contextlib.closing(open_source(location)) as source:
        start = source.read(0, len(_OUTPUT_MANIFEST_START))
    return start == _OUTPUT_MANIFEST_START if start else if_empty


def names_under(folder: str) -> Iterator[str]:
    """The relative name of everything under a folder, in any order. Far faster than a `FolderSearch`."""
    if is_url(folder):
        return (each.name for each in files.list_tree(folder))
    return _names_on_disk(folder, "", set())


def _names_on_disk(folder: str, prefix: str, linked: set[str]) -> Iterator[str]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            yield prefix + entry.name
            if entry.name.startswith(".") or not _is_folder(entry):
                continue
            if entry.is_symlink():
                if (real := os.path.realpath(entry)) in linked:
                    continue
                linked.add(real)
            if not os.path.exists(os.path.join(entry, FOLDER_NOTE)):  # which holds only images
                yield from _names_on_disk(entry.path, f"{prefix}{entry.name}/", linked)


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
            entries, notable = _entries(folder, in_memory=self._in_memory)
        except OSError:
            self.unreadable.add(name)
            yield Entry(name)
            return
        if not self._enter(name, notable):
            return
        # Thumbnails and photographs are numbered too, but seldom at even steps.
        if FOLDER_NOTE in notable and not (self.has_manifest or self._top_markers):
            self._frame_folders.append(name)
        elif is_evenly_numbered(_only_images(entries)):
            yield Entry(name)
        for playlist in filter(is_video_name, notable):
            self._segments.update(files_named_by(os.path.join(folder, playlist)))
        prefix = name and f"{name}/"
        for each, is_folder in entries:
            if is_folder and not each.startswith("."):
                yield from self._on_disk(prefix + each, ancestors | {real})
            elif not is_video_name(each):
                self._has_tars |= each.endswith(".tar")
            elif not (self._segments and os.path.realpath(os.path.join(folder, each)) in self._segments):
                yield Entry(prefix + each)

    def _in_store(self) -> Iterator[Entry]:
        """One paged listing. A marker can come after its folder's videos, so they are filtered afterwards."""
        notable: dict[str, set[str]] = {}
        excluded = self._excluded and relative(self._excluded, without_secrets(self.folder))

        def sort_keys() -> Iterator[tuple[str, int]]:
            for key, size_bytes, version, _ in (
                () if is_web_url(self.folder) else files.list_tree(self.folder)
            ):
                if excluded and key.startswith(f"{excluded}/"):
                    continue
                visible, dot, hidden = f"/{key}".partition("/.")
                folder, name = (visible, "." + hidden.partition("/")[0]) if dot else visible.rsplit("/", 1)
                if is_video_name(name):  # NUL sorts a folder's content right after its name, as on a disk
                    yield key.replace("/", "\0") + f"\0\0{version}", size_bytes
                elif _NOTABLE.fullmatch(name) and name != FOLDER_NOTE:
                    notable.setdefault(folder[1:], set()).add(name)
                self._has_tars |= name.endswith(".tar")

        videos = sort_anywhere(sort_keys())
        for folder in sorted(notable, key=lambda each: each.split("/")):
            if not self._is_in_output(folder):
                self._enter(folder, sorted(notable[folder]))
        for text, size_bytes in videos:
            key, _, version = text.rpartition("\0\0")
            if not self._is_in_output(key := key.replace("\0", "/")):
                yield Entry(key, size_bytes, version)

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
            if isinstance(error, StorageError) and error.is_outage:
                raise
            return True


def _labelled_output_above(folder: str) -> str | None:
    """The output folder around this one on a disk, if a manifest labelled its first row."""
    for each in () if is_url(folder) else Path(folder).absolute().parents:
        with contextlib.suppress(OSError), open(each / MANIFEST_NAME, "rb") as file:
            is_ours = file.read(len(_OUTPUT_MANIFEST_START)) == _OUTPUT_MANIFEST_START
            return os.fspath(each) if is_ours and b'"list": ' in file.readline() else None
    return None


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # a link can be a loop


def _entries(folder: str, *, in_memory: bool = False) -> tuple[Iterable[tuple[str, int]], list[str]]:
    """Each name with whether it is a folder's; and the few names of markers, manifests and playlists."""
    notable = []

    def described(entry: os.DirEntry[str]) -> tuple[str, int]:
        if _NOTABLE.fullmatch(entry.name):
            notable.append(entry.name)
        return entry.name, int(_is_folder(entry))

    with os.scandir(folder) as listing:
        return (sorted if in_memory else sort_anywhere)(map(described, listing)), sorted(notable)


def _only_images(entries: Iterable[tuple[str, int]]) -> list[tuple[int, str]]:
    """The numbered images of a folder that holds no video and no folder."""
    if any(is_video_name(name) or (is_folder and not name.startswith(".")) for name, is_folder in entries):
        return []
    return numbered_images(name for name, _ in entries)
