"""Reads a local HLS playlist (RFC 8216) into the byte ranges that make up its video.

FFmpeg never sees a playlist, as it would open whatever that names. Here a playlist can name only media
segments in its own folder or below.
"""

import contextlib
import os
import re
import stat
from typing import NamedTuple
from urllib.parse import unquote

from vidprep.errors import UnreadableVideoError, cut_off_for_good

_MAX_PLAYLIST_BYTES = 1 << 25
_TS_PACKET_BYTES = 188
_SEGMENT_BOXES = (b"ftyp", b"styp", b"sidx", b"moof", b"emsg", b"prft")
_ATTRIBUTE = re.compile(r'(?:^|,)\s*([A-Z0-9-]+)=(?:"([^"]*)"|([^,]*))')
_BYTE_RANGE = re.compile(r"(\d{1,18})(?:@(\d{1,18}))?")


class Segment(NamedTuple):
    path: str
    offset_bytes: int
    size_bytes: int


def names_a_playlist(path: str) -> bool:
    """Whether a source of this name is its segments' bytes, which ffmpeg must not be left to open itself."""
    return path.lower().endswith((".m3u8", ".m3u"))


def read_playlist(path: str) -> list[Segment]:
    """The segments in order. Of a master playlist, those of the variant with the most bandwidth."""
    # The second is for caches that keep every file as a link into one folder of blobs.
    folders = (os.path.realpath(os.path.dirname(path)), os.path.dirname(os.path.realpath(path)))
    try:
        media_path, lines = path, _lines(path)
        if variant := _best_variant(lines):
            media_path = _resolve(variant, path, folders)
            lines = _lines(media_path)
        return _segments(lines, media_path, folders)
    except UnreadableVideoError as error:
        raise error.replace(path=path) from None
    except OSError as error:
        raise UnreadableVideoError(
            f"cannot read {error.filename} ({error.strerror})",
            "fetch the playlist and all its parts",
            path=path,
        ) from error


def files_named_by(path: str) -> set[str]:
    """The real paths of a playlist's variants and segments, as far as they can be read."""
    found: set[str] = set()
    folders, waiting = (os.path.realpath(os.path.dirname(path)),), [path]
    while waiting:
        playlist = waiting.pop()
        with contextlib.suppress(UnreadableVideoError, OSError):
            for line in _lines(playlist):
                if uri := _attributes(line).get("URI") if line.startswith("#") else line:
                    named = _resolve(uri, playlist, folders)
                    if names_a_playlist(named) and named not in found:
                        waiting.append(named)
                    found.add(named)
    return found - {os.path.realpath(path)}


def _lines(path: str) -> list[str]:
    data, size = _peek(path, 0, _MAX_PLAYLIST_BYTES)
    if size > _MAX_PLAYLIST_BYTES:
        raise UnreadableVideoError(f"a playlist of over {_MAX_PLAYLIST_BYTES} bytes", "split it")
    lines = [os.fsdecode(each.strip()) for each in data.removeprefix(b"\xef\xbb\xbf").splitlines()]
    lines = [line for line in lines if line]
    if lines[:1] != ["#EXTM3U"] or not any(line.startswith("#EXT-X-") for line in lines):
        raise UnreadableVideoError("not an HLS playlist", "give the videos themselves")
    return lines


def _best_variant(lines: list[str]) -> str | None:
    variants, bandwidth = [], None
    for line in lines:
        if line.startswith("#EXT-X-STREAM-INF:"):
            digits = re.match(r"[0-9]{1,18}", _attributes(line).get("BANDWIDTH", ""))
            bandwidth = int(digits[0]) if digits else 0
        elif bandwidth is not None and not line.startswith("#"):
            variants.append((bandwidth, line))
            bandwidth = None
    return max(variants, key=lambda variant: variant[0])[1] if variants else None


def _segments(lines: list[str], playlist: str, folders: tuple[str, ...]) -> list[Segment]:
    segments: list[Segment] = []
    header: Segment | None = None
    byte_range, next_offset = None, 0
    for line in lines:
        tag, _, value = line.partition(":")
        if tag == "#EXT-X-KEY" and _attributes(line).get("METHOD") != "NONE":
            raise UnreadableVideoError("its segments are encrypted", "decrypt them into one file first")
        if tag == "#EXT-X-MAP":
            named = _attributes(line)
            found = _segment(_resolve(named.get("URI", ""), playlist, folders), named.get("BYTERANGE"), 0)
            if found != header and (header or segments):
                raise UnreadableVideoError(
                    "its encoding changes midway (a second EXT-X-MAP)", "split the playlist there"
                )
            header = found
        elif tag == "#EXT-X-BYTERANGE":
            byte_range = value
        elif not line.startswith("#"):
            segments.append(_segment(_resolve(line, playlist, folders), byte_range, next_offset))
            byte_range, next_offset = None, segments[-1].offset_bytes + segments[-1].size_bytes
    if not segments:
        raise UnreadableVideoError("the playlist lists no segments", "fetch it again")
    return [header, *segments] if header else segments


def _attributes(line: str) -> dict[str, str]:
    return {name: quoted or bare for name, quoted, bare in _ATTRIBUTE.findall(line.partition(":")[2])}


def _resolve(uri: str, playlist: str, folders: tuple[str, ...]) -> str:
    # Packagers write names as they are, and downloaders leave escapes and queries that the names lack.
    names = (uri, unquote(uri.partition("?")[0], errors="surrogateescape"))
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]*://|//", uri) or "\0" in "".join(names):
        raise UnreadableVideoError(
            f"it names {uri!r}, which is no local file", "download the segments and name those"
        )
    paths = [os.path.realpath(os.path.join(os.path.dirname(playlist), name)) for name in names]
    inside = [path for path in paths if any(path.startswith(os.path.join(each, "")) for each in folders)]
    if not inside:
        raise UnreadableVideoError(
            f"it names {uri!r}, which is outside its folder", "move the segments beside the playlist"
        )
    return next(filter(os.path.exists, inside), inside[0])


def _segment(path: str, byte_range: str | None, default_offset: int) -> Segment:
    match = _BYTE_RANGE.fullmatch(byte_range or "")
    if byte_range is not None and not match:
        raise UnreadableVideoError(f"{byte_range!r} is no byte range", "fetch the playlist again")
    offset = int(match[2] or default_offset) if match else 0
    head, file_size = _peek(path, offset, 8)
    size = int(match[1]) if match else file_size
    is_mp4 = head[4:] in _SEGMENT_BOXES
    if head and not is_mp4 and not head.startswith(b"\x47"):
        raise UnreadableVideoError(f"{path} is neither an MPEG-TS nor an MP4 segment", "check the playlist")
    if not 0 < size <= file_size - offset or (not is_mp4 and size % _TS_PACKET_BYTES):
        raise cut_off_for_good(f"the segment {path} is cut off", "fetch it again")
    return Segment(path, offset, size)


def _peek(path: str, offset: int, count: int) -> tuple[bytes, int]:
    """Some bytes of a file, and its size."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise UnreadableVideoError(f"{path} is not a regular file", "check the playlist")
    with open(path, "rb", buffering=0) as file:
        file.seek(min(offset, status.st_size))
        return file.read(min(count, status.st_size)), status.st_size
