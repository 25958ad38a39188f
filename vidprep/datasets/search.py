"""Searches a folder or a prefix for videos: files, HLS playlists and folders of numbered images."""

import contextlib
import os
from collections.abc import Iterable, Iterator

from vidprep.errors import StorageError
from vidprep.storage import files
from vidprep.storage.database import from_blob, open_scratch, sort_anywhere, to_blob
from vidprep.storage.images import is_evenly_numbered, numbered_images
from vidprep.storage.locations import base_name, is_url, is_web_url, relative, without_secrets
from vidprep.storage.playlist import files_named_by, names_a_playlist

#: A file that is named outright can be called anything.
_EXTENSIONS = """
.264 .265 .3g2 .3gp .asf .avi .divx .dv .f4v .flv .gif .h264 .h265 .hevc .ivf .m1v .m2t .m2ts .m2v .m3u8
.m4v .mjpeg .mk3d .mkv .mod .mov .mp4 .mpeg .mpg .mts .mxf .nut .obu .ogm .ogv .qt .rm .rmvb .ts .vob .webm
.wmv .y4m
"""
VIDEO_EXTENSIONS = frozenset(_EXTENSIONS.split())


def is_video_name(name: str) -> bool:
    """Names that start with a dot are hidden, as macOS's `._` files and our own temporary ones are."""
    return not name.startswith(".") and os.path.splitext(name)[1].lower() in VIDEO_EXTENSIONS


def is_image_sequence(folder: str) -> bool:
    """Whether a folder holds numbered images, and no video or folder that would make it a dataset."""
    with contextlib.suppress(OSError, ValueError):
        return _holds_only_images(_entries(folder))
    return False


def is_searched(location: str) -> bool:
    """Whether it holds videos rather than being one. A URL that is named like a video costs no request."""
    if not is_url(location):
        return os.path.isdir(location) and not is_image_sequence(location)
    if is_web_url(location):
        return False
    if location.endswith("/"):
        return True
    if is_video_name(base_name(location)):
        return False
    try:
        return files.is_folder(location)
    except StorageError:
        if files.stat(location) is None:  # some may read objects, but not list them
            raise
        return False


def walk_prefix(prefix: str, excluded: str | None) -> Iterator[files.Entry]:
    """In the order that a folder of the same names would give. Names are relative."""
    left_out = None
    if excluded is not None and is_url(excluded):
        left_out = relative(without_secrets(excluded), without_secrets(prefix))
    rows = (
        (to_blob(each.name.replace("/", "\0")), each.size_bytes, each.version)
        for each in files.list_tree(prefix)
        if is_video_name(each.name.rpartition("/")[2])
        and "/." not in f"/{each.name}"
        and not (left_out and each.name.startswith(left_out.rstrip("/") + "/"))
    )
    with contextlib.closing(open_scratch("CREATE TABLE objects (key, size, version)")) as database:
        database.executemany("INSERT INTO objects VALUES (?, ?, ?)", rows)
        for key, size_bytes, version in database.execute("SELECT * FROM objects ORDER BY key"):
            yield files.Entry(from_blob(key).replace("\0", "/"), size_bytes, version, False)


def walk(folder: str, excluded: str | None) -> Iterator[str]:
    """Sorted. Links are followed, but not in a circle. A folder that cannot be listed is given too."""
    return _walk(folder, excluded, frozenset(), set())


def _walk(folder: str, excluded: str | None, ancestors: frozenset[str], parts: set[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in ancestors or real == excluded:
        return
    try:
        entries = _entries(folder)
    except OSError:
        yield folder
        return
    # Thumbnails and photographs are numbered too, but seldom at even steps.
    if _holds_only_images(entries) and is_evenly_numbered(numbered_images(name for name, _ in entries)):
        yield folder
    for name, is_folder in entries:
        if names_a_playlist(name) and is_video_name(name) and not is_folder:
            parts.update(files_named_by(os.path.join(folder, name)))
    for name, is_folder in entries:
        path = os.path.join(folder, name)
        if is_folder and not name.startswith("."):
            yield from _walk(path, excluded, ancestors | {real}, parts)
        elif is_video_name(name) and not (parts and os.path.realpath(path) in parts):
            yield path


def _entries(folder: str) -> Iterable[tuple[str, int]]:
    with os.scandir(folder) as listing:
        return sort_anywhere((each.name, each.is_dir()) for each in listing)


def _holds_only_images(entries: Iterable[tuple[str, int]]) -> bool:
    if any(is_video_name(name) or (is_folder and not name.startswith(".")) for name, is_folder in entries):
        return False
    return bool(numbered_images(name for name, _ in entries))
