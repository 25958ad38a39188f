"""Caption files beside the outputs. A file is vidprep's while its text has the CRC in the output's row."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from vidprep.datasets.captions import CRC_KEY, caption_crc, caption_location, normalised, read_caption
from vidprep.errors import StorageError, VidprepError, warn
from vidprep.output_manifest.rows import FILTERED, Row
from vidprep.storage import files
from vidprep.storage.atomic import output_errors, write_atomically
from vidprep.storage.locations import join, resolved
from vidprep.text import count_text


@dataclasses.dataclass(slots=True)
class _Tally:
    count: int = 0
    first: str = ""

    def add(self, location: str) -> None:
        self.count, self.first = self.count + 1, self.first or location


class CaptionWriter:
    """A file that was once written would go stale, so it is kept up to date even if none `is_asked` for."""

    def __init__(self, folder: str, *, is_asked: bool) -> None:
        self._folder, self._is_asked = folder, is_asked
        self._kept, self._uncaptioned = _Tally(), _Tally()

    def update(self, rows: Sequence[Row], earlier_rows: Iterable[Row]) -> None:
        """Brings a job's files into line with its rows, which get their CRCs."""
        owned = {row["output"]: row[CRC_KEY] for row in earlier_rows if CRC_KEY in row}
        wanted = [row for row in rows if row["status"] == "ok" and (self._is_asked or row["output"] in owned)]
        firsts: dict[str, Row] = {}  # an output with several rows gets the first caption among them
        for row in sorted(wanted, key=lambda row: _text_of(row) is None):
            firsts.setdefault(row["output"], row)
        written = files.concurrently(lambda name: self._update(firsts[name], owned.get(name)), firsts)
        crcs = dict(zip(firsts, written, strict=True))
        for name, crc in crcs.items():
            if crc is None and _text_of(firsts[name]) is not None:
                self._kept.add(caption_location(join(self._folder, name)))
            elif crc is None and self._is_asked:
                self._uncaptioned.add(join(self._folder, name))
        for row in wanted:
            if (crc := crcs[row["output"]]) is not None:
                row[CRC_KEY] = crc
        for row in rows:
            if row["status"] == FILTERED and row["output"] in owned:  # its files stay until they are pruned
                row[CRC_KEY] = owned[row["output"]]

    def report(self) -> None:
        if self._kept.count:
            count = count_text(self._kept.count, "such file")
            cause = f"vidprep did not write it, or it was edited, so it stays as it is ({count} in all)"
            warn(cause, "remove it to have the source's caption written", path=self._kept.first)
        if self._uncaptioned.count:
            cause = (
                f"it has no caption to write ({count_text(self._uncaptioned.count, 'such output')} in all)"
            )
            remedy = "put a .txt file of its source's name beside that, or give the manifest a caption column"
            warn(cause, remedy, path=self._uncaptioned.first)

    def _update(self, row: Row, owned_crc: int | None) -> int | None:
        """The CRC of the file, if there is now one of ours."""
        location, text = caption_location(join(self._folder, row["output"])), _text_of(row)
        crc, found = None if text is None else caption_crc(text), _crc_at(location)
        if found not in (None, owned_crc):
            # The same text is what a killed run wrote, unless it is the very file that was read.
            is_source = resolved(location) == resolved(caption_location(row["source"]))
            return crc if found == crc and not is_source else None
        if text is None:
            _remove(location)
        elif found != crc:
            write_atomically(location, text.encode(errors="replace"))
        return crc


def remove_caption(output: str, row: Mapping[str, object]) -> None:
    """After its output was pruned. The same video in the other container has the same caption file."""
    location, stem = caption_location(output), output.rpartition(".")[0]
    is_ours = CRC_KEY in row and _crc_at(location) == row[CRC_KEY]
    if is_ours and not any(files.is_file(stem + each) for each in (".mp4", ".mkv")):
        _remove(location)


def _text_of(row: Row) -> str | None:
    caption = row.get("caption")
    caption = next(iter(caption), None) if isinstance(caption, list) else caption
    return None if caption is None else normalised(str(caption))


def _crc_at(location: str) -> int | None:
    """None if nothing is there, and -1 for what is no caption."""
    try:
        text = read_caption(location)
    except StorageError:
        raise
    except VidprepError:
        return -1
    if text is None:
        return -1 if files.is_occupied(location) else None
    return caption_crc(text)


def _remove(location: str) -> None:
    with output_errors(location):
        files.remove(location)
