"""Names each input's output, so that no two share one even where case is ignored."""

import contextlib
import hashlib
import os
import re
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator

from vidprep.datasets.file_kinds import LATER_EXTENSIONS, is_video_name
from vidprep.datasets.items import Input
from vidprep.errors import StorageError
from vidprep.storage.database import from_blob, open_scratch, to_blob
from vidprep.storage.files import list_folder
from vidprep.storage.locations import is_url, is_web_url, parent

_MAX_NAME_BYTES = 255


def choose_names(names: Iterable[str], extension: str) -> Iterator[tuple[str, str]]:
    """Each name once, with its output's, in no particular order and with no memory for each.

    `a.mov` gives `a.mp4`. If that is contested it gives `a.mov.mp4`, and if that is too, `a-<hash>.mp4`.
    """
    schema = """
    CREATE TABLE waiting (attempt, rank, name, PRIMARY KEY (attempt, rank, name)) WITHOUT ROWID;
    CREATE TABLE seen (text PRIMARY KEY) WITHOUT ROWID
    """
    with contextlib.closing(open_scratch(schema)) as database:
        last_folder = ""
        for name in names:
            # Files that already have the extension keep their names before any other gets one. Those that
            # were not always searched for come last, or `a.dav` would take the finished output of `a.mkv`.
            is_later = name[name.rfind(".") :].lower() in LATER_EXTENSIONS
            row = (2 if is_later else not name.endswith(extension), to_blob(name))
            database.execute("INSERT OR IGNORE INTO waiting VALUES (0, ?, ?)", row)
            if (folder := os.path.dirname(name)) != last_folder:
                last_folder = folder
                while folder and _is_new(database, _folded(folder)):
                    folder = os.path.dirname(folder)
        query = "SELECT rank, name FROM waiting WHERE attempt = ? ORDER BY rank, name"
        for attempt in range(3):
            for row in database.execute(query, (attempt,)):
                candidate = _candidate(name := from_blob(row[1]), extension, attempt)
                if _is_new(database, _folded(candidate)) or attempt == 2:
                    yield name, candidate
                else:
                    database.execute("INSERT INTO waiting VALUES (?, ?, ?)", (attempt + 1, *row))


def siblings(inputs: Iterable[Input]) -> Iterator[str]:
    """The names of all videos in the inputs' folders.

    When these contest names as well, a part of a manifest gets the names that the whole of it would.
    """
    with contextlib.closing(open_scratch("CREATE TABLE seen (text PRIMARY KEY) WITHOUT ROWID")) as database:
        for each in inputs:
            folder, place = parent(each.path), os.path.dirname(each.name)
            if _is_new(database, f"{folder}\0{place}"):
                yield from (os.path.join(place, name) for name in _names_in(folder) if is_video_name(name))


def clip_name(output_name: str, frames: range, *, is_folder: bool = False) -> str:
    """Says which source frames the clip holds: `a_000250-000500.mp4`."""
    part = f"_{frames.start:06d}-{frames.stop:06d}"
    if is_folder:  # the added extension keeps a dot in its name from starting one
        return _candidate(f"{output_name}.folder", part, attempt=0)
    return _candidate(output_name, part + os.path.splitext(output_name)[1], attempt=0)


def whole_name(name: str) -> str | None:
    """The reverse of `clip_name`, for a name that looks like a clip's."""
    match = re.fullmatch(r"(.*)_[0-9]{6,}-[0-9]{6,}(\.[a-z0-9]+)", name, re.DOTALL)
    return match[1] + match[2] if match else None


def _candidate(name: str, extension: str, attempt: int) -> str:
    folder, file = os.path.split(name)
    stem = (
        os.path.splitext(file)[0]
        if attempt != 1 or (extension and file.lower().endswith(extension))
        else file
    )
    room = _MAX_NAME_BYTES - len(extension)
    if attempt == 2 or len(os.fsencode(stem)) > room:
        mark = "-" + hashlib.sha256(os.fsencode(name)).hexdigest()[:12]
        while len(os.fsencode(stem + mark)) > room:
            stem = stem[:-1]
        stem += mark
    return os.path.join(folder, stem + extension)


def _names_in(folder: str) -> Iterator[str]:
    if not is_url(folder):
        with contextlib.suppress(OSError, ValueError), os.scandir(folder or os.curdir) as listing:
            yield from (each.name for each in listing)
    elif not is_web_url(folder):
        try:
            yield from (each.name for each in list_folder(folder))
        except StorageError as error:
            if error.is_outage:  # which must not change a name
                raise


def _is_new(database: sqlite3.Connection, text: str) -> bool:
    return database.execute("INSERT OR IGNORE INTO seen VALUES (?)", (to_blob(text),)).rowcount > 0


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
