"""A list has no room for a mark, so a hidden note beside it tells that vidprep wrote it, and from what."""

import hashlib
import json
import os
from pathlib import Path

from vidprep.datasets.manifests.places import Place, within
from vidprep.errors import MissingObjectError, StorageError
from vidprep.storage import files
from vidprep.storage.atomic import write_atomically
from vidprep.storage.locations import base_name, is_url, parent
from vidprep.storage.remote import pieces_of

_REFUSALS = (400, 401, 403)


def origin_of(path: Place) -> str | None:
    """The list that `path` was written back from, if it still is as vidprep wrote it."""
    try:
        note = json.loads(files.read_bytes(os.fspath(_note_path(path))))
        return str(note["list"]) if _digest(path) in note["sha256"] else None
    except StorageError as error:
        # Who may not list a bucket is refused what is not there. A store that fails says nothing.
        if is_url(path) and not (isinstance(error, MissingObjectError) or error.status in _REFUSALS):
            raise
        return None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def note_origin(path: Place, content: Path, origin: str) -> None:
    """Call before `content` is published as `path`. A kill can come between, so both versions are noted."""
    digests = [_digest(each) for each in (content, path) if files.stat(os.fspath(each))]
    write_atomically(_note_path(path), json.dumps({"list": origin, "sha256": digests}).encode())


def _note_path(path: Place) -> Place:
    location = os.fspath(path)
    digest = hashlib.sha256(os.fsencode(base_name(location))).hexdigest()[:16]
    return within(parent(location), f".vidprep-{digest}.origin")


def _digest(path: Place) -> str:
    if is_url(path):
        digest = hashlib.sha256()
        for piece in pieces_of(os.fspath(path)):
            digest.update(piece)
        return digest.hexdigest()
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
