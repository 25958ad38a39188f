"""Saves a recommendation as a profile file, without losing what someone wrote there."""

import os
import zlib

from vidprep.advise.checklist import Recommendation
from vidprep.datasets.manifests.places import Place, identity_of, place_of
from vidprep.encode.library import profile_text
from vidprep.errors import OutputError
from vidprep.storage import files
from vidprep.storage.atomic import claim, publish

# The checksum tells a file as it was written, which can be made again, from one that has been edited.
_FIRST_LINE = "# Written by `vidprep recommend` [{:08x}]. Once edited, it is replaced only with --force.\n"
_MOST_BYTES = 1 << 16


def save_profile(recommendation: Recommendation, path: Place, force: bool = False) -> None:
    body = profile_text(recommendation.profile, recommendation.overrides, recommendation.reasons).encode()
    target = place_of(identity_of(path))  # write through a link rather than over it
    with claim(target) as temporary:
        check_profile_path(path, force)
        temporary.write_bytes(_first_line(body) + body)
        publish(temporary, target)


def check_profile_path(path: Place, force: bool) -> None:
    if isinstance(path, str):
        files.check_writable(path)
    if path.endswith("/") if isinstance(path, str) else path.exists() and not path.is_file():
        raise OutputError("is not an ordinary file", "give -o a file name, such as profile.yaml", path=path)
    if not force and _holds_work(path):
        raise OutputError(
            "was edited, or not written by `vidprep recommend`",
            "choose another name, or replace it with --force",
            path=path,
        )


def _first_line(body: bytes) -> bytes:
    return _FIRST_LINE.format(zlib.crc32(body)).encode()


def _holds_work(path: Place) -> bool:
    entry = files.stat(location := os.fspath(path))
    if entry is None or entry.size_bytes > _MOST_BYTES:
        return entry is not None
    first, newline, body = files.read_bytes(location).partition(b"\n")
    return first + newline not in (b"", _first_line(body))
