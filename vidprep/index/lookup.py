"""Where indexes are kept: in an index folder, beside the video, or at the end of an MP4."""

import contextlib
import hashlib
import os
import zlib

from vidprep.errors import (
    IndexFormatError,
    MissingObjectError,
    StaleIndexError,
    StorageError,
    UnreadableVideoError,
    warn,
)
from vidprep.index.base import Index
from vidprep.index.file_format import StoredIndex, open_stored, serialise
from vidprep.index.header import Identity
from vidprep.index.identity import fork_from, matches
from vidprep.index.outdated import why_outdated
from vidprep.index.scan import with_audio
from vidprep.storage import files
from vidprep.storage.atomic import claim, publish, write_atomically
from vidprep.storage.boxes import walk_boxes
from vidprep.storage.fingerprint import fingerprint
from vidprep.storage.locations import (
    StrPath,
    base_name,
    is_url,
    is_web_url,
    join,
    location_of,
    parent,
    path_or_url,
)
from vidprep.storage.objects import open_beside
from vidprep.storage.source import ByteSource, LocalFile, MemoryBytes

INDEX_SUFFIX = ".vpidx"

_BOX_TYPE = b"uuid" + bytes.fromhex("7669647072657078a1c45be0926d4f37")
_BOX_HEAD_BYTES = 4 + len(_BOX_TYPE)
_MAX_NAME_BYTES = 255
_HEAD_BYTES = 4096
_FINGERPRINT_CHARACTERS = 32


def resolve_index_dir(index_dir: StrPath | None) -> str | None:
    return location_of(index_dir or os.environ.get("VIDPREP_INDEX_DIR", "")) or None


def companion_path(video: str, suffix: str) -> str:
    """The video's location with a suffix added, its name shortened if it would otherwise be too long."""
    if len(video) + len(suffix) <= _MAX_NAME_BYTES // 4 + video.rfind("/") and not is_url(video):
        return video + suffix
    folder, name = (parent(video), base_name(video)) if is_url(video) else os.path.split(video)
    encoded = os.fsencode(name)
    if len(encoded) + len(suffix) > _MAX_NAME_BYTES:
        name = f"{encoded[:180].decode(errors='ignore')}-{hashlib.sha256(encoded).hexdigest()[:16]}"
    return join(folder, name + suffix)


def find_index(
    source: ByteSource, index_dir: StrPath | None = None, stream_index: int | None = None
) -> StoredIndex | None:
    """The stored index with this fingerprint. A stale one is ignored; so is a faulty one, with a warning."""
    folder = resolve_index_dir(index_dir)
    # There, looking for a file costs a request. A preloaded object is in memory, but has its URL for a name.
    if source.is_remote or is_url(source.name) or is_url(folder):
        index = _embedded(source, stream_index) or _in_a_file(source, folder, stream_index)
    else:
        index = _in_a_file(source, folder, stream_index) or _embedded(source, stream_index)
    if index and (fault := why_outdated(index, source)):
        index.close()
        cause = f"its index has {fault} from an earlier vidprep, so it is scanned again"
        warn(cause, "`vidprep index` replaces that index", path=source.name)
        return None
    return index


def save_index(
    index: Index,
    source: ByteSource,
    index_dir: StrPath | None = None,
    *,
    name: str | None = None,
    identity: Identity | None = None,
) -> StrPath:
    """Writes the index to a file of its own. `name` is the video's location, if it is about to be moved."""
    index, current = with_audio(index, source), fingerprint(source)
    path = index_path(name or source.name, current, index_dir)
    if resolve_index_dir(index_dir):
        try:
            return path_or_url(_save_in_folder(path, index, source, current, identity))
        except StorageError as error:
            if error.is_outage:  # otherwise we may write there but not read, or not list
                raise
    write_atomically(path, serialise(index, current, identity=identity))
    return path_or_url(path)


def _save_in_folder(
    path: str, index: Index, source: ByteSource, current: str, identity: Identity | None
) -> str:
    """Another video may have this fingerprint, and may even be indexed at the same moment."""
    while True:
        with claim(path) as temporary:
            seen = files.stat(path)
            other = _read_whole(path) if seen else None
            if other and (forked := _forked_path(path, other, source)):
                path = forked
                continue
            forks = (other and other.forks) or ()
            if other and (fork := fork_from(other, index, source, identity)):
                data, is_own = serialise(other, current, None, other.identity, (*forks, fork)), False
            else:
                data, is_own = serialise(index, current, None, identity, forks or None), True
            temporary.write_bytes(data)
            if not is_url(path):
                publish(temporary, path)
            elif not files.upload_if_unchanged(temporary, path, seen):
                continue
            if is_own:
                return path


def _read_whole(path: str) -> StoredIndex | None:
    """None if any page is damaged, or the file was just replaced."""
    with contextlib.suppress(IndexFormatError, MissingObjectError, StaleIndexError):
        if index := open_stored(MemoryBytes(files.read_bytes(path), path)):
            index.check_pages()
            return index
    return None


def _forked_path(path: str, index: StoredIndex, source: ByteSource) -> str | None:
    """Where to look next, if `source` is one of the other videos that have the fingerprint of `index`."""
    for fork in index.forks or ():
        if matches(fork, source):
            mark = hashlib.sha256(f"{base_name(path)} {fork.digest}".encode()).hexdigest()[:16]
            return join(parent(path), f"{base_name(path)[:_FINGERPRINT_CHARACTERS]}-{mark}{INDEX_SUFFIX}")
    return None


def index_path(video: str, video_fingerprint: str, index_dir: StrPath | None) -> str:
    folder = resolve_index_dir(index_dir)
    return _path_in(folder, video_fingerprint) if folder else companion_path(video, INDEX_SUFFIX)


def embed_index(index: Index, source: ByteSource) -> None:
    """Appends the index to a local MP4 file, as a box that other readers skip."""
    is_described_first = any(box.kind == b"moov" for box in walk_boxes(source, 0, _HEAD_BYTES // 2))
    head = _head_of(source, source.size_bytes) if is_described_first else None
    data = serialise(with_audio(index, source), fingerprint(source), head)
    with open(source.name, "ab") as file:
        file.write((_BOX_HEAD_BYTES + len(data)).to_bytes(4) + _BOX_TYPE + data)


def open_sidecar(video: ByteSource) -> ByteSource | None:
    """The file beside the video that would be its index, whatever it holds."""
    return next((_open_if_there(path, video) for path in _beside(video)), None)


def _beside(video: ByteSource) -> list[str]:
    # A server that goes by the query would give the video again, whatever the name.
    return [] if is_web_url(video.name) and "#" in video.name else [companion_path(video.name, INDEX_SUFFIX)]


def _in_a_file(source: ByteSource, folder: str | None, stream_index: int | None) -> StoredIndex | None:
    current = fingerprint(source) if folder else None
    paths = [_path_in(folder, current)] if folder and current else []
    paths += _beside(source)
    for path in paths:
        index = _open_file(path, source)
        while index and index.forks and (forked := _forked_path(index.location or path, index, source)):
            index.close()
            index = _open_file(forked, source)
        if index:
            current = current or fingerprint(source)
            if index.fingerprint == current and _is_of_stream(index, stream_index):
                return index
            index.close()
    return None


def _embedded(source: ByteSource, stream_index: int | None) -> StoredIndex | None:
    index = _open_quietly(source)
    if not (index and _is_of_stream(index, stream_index)):
        return None
    video_bytes = source.size_bytes - index.size_bytes - _BOX_HEAD_BYTES
    if video_bytes <= 0:
        return None
    # The pictures have CRCs of their own, so the fingerprint's other samples are not worth a read each.
    if index.head:
        return index if index.head == _head_of(source, video_bytes) else None
    return index if index.fingerprint == fingerprint(source, video_bytes) else None


def _head_of(source: ByteSource, video_bytes: int) -> tuple[int, int]:
    return video_bytes, zlib.crc32(source.read(0, min(video_bytes, _HEAD_BYTES)))


def _path_in(folder: str, video_fingerprint: str) -> str:
    # Named by content, so that one folder serves a dataset wherever that is mounted.
    return join(folder, video_fingerprint[:2], video_fingerprint + INDEX_SUFFIX)


def _is_of_stream(index: Index, stream_index: int | None) -> bool:
    return index.info.is_default_stream if stream_index is None else index.info.stream_index == stream_index


def _open_if_there(path: str, video: ByteSource) -> ByteSource | None:
    if not (is_url(path) or os.access(path, os.F_OK)):
        return None
    try:
        return open_beside(video, path) if is_url(path) else LocalFile(path)
    except StorageError as error:
        # Stores refuse, and do not say "absent", to those who may not list or whose URL is signed.
        if error.is_outage:
            raise
        return None


def _open_file(path: str, video: ByteSource) -> StoredIndex | None:
    try:
        file = _open_if_there(path, video)
    except StorageError:
        raise
    except UnreadableVideoError as error:
        warn(error.cause, error.remedy, path=error.path)
        return None
    if file is None:
        return None
    index = _open_quietly(file, expected=True)
    if index is None or index.is_in_memory:
        file.close()
    if index is not None:
        index.location, index.owns_source = path, not index.is_in_memory
    return index


def _open_quietly(source: ByteSource, *, expected: bool = False) -> StoredIndex | None:
    try:
        index = open_stored(source)
        if index is None and expected:
            raise IndexFormatError("not a whole index", "rebuild it with `vidprep index`", path=source.name)
    except IndexFormatError as error:
        warn(error.cause, error.remedy, path=error.path)
        return None
    return index
