"""A video's folder of images. A hidden note in it tells a later run what they are, and whose."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from vidprep.errors import OutputError

FORMAT_VERSION = 1
NOTE_NAME = ".vidprep.json"

Note = dict[str, Any]

#: The fields of a manifest's row that describe a folder, and so outlast the run that wrote it.
FACT_KEYS = (
    *("frames", "width", "height", "bytes", "source_fingerprint", "fingerprint"),
    *("source_range", "source_seconds", "source_shape", "image_numbers", "image_times", "output_version"),
)

_LEAST_DIGITS = 6
_DESKTOP_LITTER = {".DS_Store", "Thumbs.db"}
IMAGE_NAME = re.compile(r"[0-9]{6,}\.(jpg|png|npy)")


def image_names(frame_numbers: Iterable[int], frame_count: int, extension: str) -> list[str]:
    digits = max(_LEAST_DIGITS, len(str(frame_count - 1)))
    return [f"{number:0{digits}d}.{extension}" for number in frame_numbers]


def write_note(folder: Path, origin: Note, facts: Note) -> None:
    (folder / NOTE_NAME).write_text(json.dumps({"version": FORMAT_VERSION, **origin, "facts": facts}))


def finished_facts(folder: Path, origin: Note, *, overwrite: bool) -> Note | None:
    """The facts of a whole folder of this origin. None if it is to be made. Raises if it must stay."""
    if not os.path.lexists(folder) or (
        folder.is_dir() and not folder.is_symlink() and not os.listdir(folder)
    ):
        return None
    if _has_lost_its_note(folder):
        keep_others(folder, {each for each in os.listdir(folder) if not IMAGE_NAME.fullmatch(each)})
        return None
    try:
        note, names = parse_note(folder, (folder / NOTE_NAME).read_bytes())
    except OSError:
        raise foreign(folder) from None
    with os.scandir(folder) as entries:
        sizes = {each.name: each.stat(follow_symlinks=False).st_size for each in entries}
    if not overwrite and is_finished(note, names, sizes, origin):
        facts: Note = note["facts"]
        return facts
    keep_others(folder, sizes.keys() - names)
    keep_if_of_another_source(folder, note, origin, overwrite=overwrite)
    return None


def parse_note(folder: Path | str, data: bytes) -> tuple[Note, set[str]]:
    """The note, and the names of its images."""
    try:
        note: Note = json.loads(data)
        if note["version"] > FORMAT_VERSION:
            raise OutputError(f"it is of format {note['version']}", "upgrade vidprep to use it", path=folder)
        return note, names_of(note["facts"], note["settings"])
    except (ValueError, LookupError, TypeError):
        raise foreign(folder) from None


def names_of(facts: Note, settings: Note) -> set[str]:
    return set(image_names(facts["image_numbers"], facts["source_shape"]["frames"], settings["format"]))


def holds_all(sizes: Mapping[str, int], names: set[str], facts: Note) -> bool:
    return names <= sizes.keys() and sum(sizes[each] for each in names) == facts.get("bytes")


def is_finished(note: Note, names: set[str], sizes: Mapping[str, int], origin: Note) -> bool:
    is_as_wanted = all(note.get(key) == origin[key] for key in ("source_fingerprint", "settings"))
    return is_as_wanted and holds_all(sizes, names, note["facts"])


def keep_others(folder: Path | str, unknown_names: set[str]) -> None:
    if others := sorted(unknown_names - _DESKTOP_LITTER - {NOTE_NAME}):
        raise OutputError(
            f"it must be made again, but holds {others[0]}, which vidprep did not write",
            "move that, or use another folder",
            path=folder,
        )


def keep_if_of_another_source(folder: Path | str, note: Note, origin: Note, *, overwrite: bool) -> None:
    is_same = any(note.get(key) == origin[key] for key in ("source_fingerprint", "source_path_digest"))
    if not (is_same or overwrite):
        raise OutputError(
            "it was made from another source",
            "keep both with --root or another folder, or pass --overwrite",
            path=folder,
        )


def foreign(folder: Path | str) -> OutputError:
    return OutputError(
        "something that vidprep did not write is there", "move it, or use another folder", path=folder
    )


def _has_lost_its_note(folder: Path) -> bool:
    """A power cut leaves a file that was not flushed empty, or full of zeros."""
    path = folder / NOTE_NAME
    return path.is_file() and not path.read_bytes().strip(b"\0")
