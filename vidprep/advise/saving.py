"""Saves a recommendation as a profile file, without losing what someone wrote there."""

import os
import zlib

from vidprep.advise.checklist import Recommendation
from vidprep.encode.library import profile_text
from vidprep.errors import OutputError
from vidprep.storage import files
from vidprep.storage.atomic import claim, publish
from vidprep.storage.locations import is_url, resolved

# The checksum tells a file as it was written, which can be made again, from one that has been edited.
_FIRST_LINE = "# Written by `vidprep recommend` [{:08x}]. Once edited, it is replaced only with --force.\n"
_MOST_BYTES = 1 << 16


def save_profile(recommendation: Recommendation, path: str, overwrite: bool) -> None:
    body = profile_text(recommendation.profile, recommendation.overrides, recommendation.reasons).encode()
    target = resolved(path)  # write through a link rather than over it
    with claim(target) as temporary:
        check_profile_path(path, overwrite)
        temporary.write_bytes(_first_line(body) + body)
        publish(temporary, target)


def check_profile_path(path: str, overwrite: bool) -> None:
    files.check_writable(path)
    if path.endswith("/") if is_url(path) else os.path.exists(path) and not os.path.isfile(path):
        raise OutputError("is not an ordinary file", "give -o a file name, such as profile.yaml", path=path)
    if not overwrite and _holds_work(path):
        raise OutputError(
            "was edited, or not written by `vidprep recommend`",
            "choose another name, or replace it with --overwrite",
            path=path,
        )


def _first_line(body: bytes) -> bytes:
    return _FIRST_LINE.format(zlib.crc32(body)).encode()


def _holds_work(path: str) -> bool:
    entry = files.stat(path)
    if entry is None or entry.size_bytes > _MOST_BYTES:
        return entry is not None
    first, newline, body = files.read_bytes(path).partition(b"\n")
    return first + newline not in (b"", _first_line(body))
