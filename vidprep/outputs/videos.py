"""Videos as outputs. They need no note, since each carries its provenance in its index."""

import contextlib
import os
import warnings
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vidprep.datasets.naming import clip_name
from vidprep.encode.video import attach_index
from vidprep.errors import MissingObjectError, OutputError, StorageError, VidprepError
from vidprep.index.base import Index, Provenance
from vidprep.index.lookup import find_index, index_path
from vidprep.output_manifest.rows import Row
from vidprep.outputs.identity import SourceIdentity, path_digest
from vidprep.outputs.noted import foreign, is_remnant
from vidprep.outputs.output import Target
from vidprep.read.sources import shape_of, whole_stored_index
from vidprep.storage import files
from vidprep.storage.atomic import output_errors, publish
from vidprep.storage.fingerprint import fingerprint, version_of
from vidprep.storage.locations import is_url
from vidprep.storage.source import ByteSource, LocalFile, open_file

_SOURCE_FACTS = (
    "source_digest",
    "source_range",
    "source_seconds",
    "source_shape",
    "salvage",
    "picture_scores",
    "border_crop",
)
_OWN_SETTINGS = ("frames", "length", "crop", "salvage")  # of one output, and not of its batch
_HEAD_BYTES = 1024


@dataclass(frozen=True, slots=True)
class VideoFiles:
    """An `OutputKind`, with the steps that a worker takes."""

    index_dir: str | None

    def finished(
        self, target: Target, name: str, source: SourceIdentity, accepted: Sequence[Row]
    ) -> Row | None:
        """The facts of an output with any of the `accepted` settings, or None if it is to be made.

        Raises if a file is there that must stay.
        """
        location, row = target.location(name), target.earlier_rows.get(name)
        if not files.stat(location):
            if os.path.lexists(location):
                raise OutputError(
                    "something that is no video is in the way",
                    "move it, or use another folder",
                    path=location,
                )
            return None
        with _opened(location) as file:
            index = whole_stored_index(file, self.index_dir)
            if index:
                index.close()
            if index and (provenance := index.provenance):
                made = made_from(provenance)
                if (
                    provenance.settings in accepted
                    and not target.overwrite
                    and source.has_bytes_of(made, row)
                ):
                    facts = _facts(file, index)
                    return facts | self._version(location, facts["fingerprint"]) | source.for_row()
            elif row and (file.size_bytes < _HEAD_BYTES or _head_crc(file) == row.get("head_crc")):
                made = row | {"source_path_digest": path_digest(row["source"])}  # ours, and cut off
            else:
                raise foreign(location)
            # One object can have several URLs, such as s3:// and https://, and no link tells so.
            if file.is_remote and target.overwrite and fingerprint(file) == source.fingerprint:
                raise OutputError(
                    "inputs are never overwritten, and it has the input's bytes",
                    "use another folder",
                    path=location,
                )
        target.check_may_replace(name, source, made)
        return None

    def commit(self, staged: Path, target: Target, name: str, index: Index) -> Row:
        """Gives a checked video its index and then its name, once `finished` allows. Returns its facts."""
        location = target.location(name)
        is_small = (old := files.stat(location)) is not None and old.size_bytes < _HEAD_BYTES
        if is_small and not (target.overwrite or self.provenance(location) or is_remnant(location, staged)):
            raise foreign(location)  # which only now shows, as it is too short for the row's checksum
        attach_index(staged, location, index, self.index_dir)
        with contextlib.closing(LocalFile(staged)) as file:
            facts = _facts(file, index)
        publish(staged, location)
        return facts | self._version(location, facts["fingerprint"])

    def provenance(self, location: str) -> Provenance | None:
        """None for a file that cannot be read, or that vidprep did not write."""
        with contextlib.suppress(VidprepError), _opened(location) as file:
            if index := find_index(file, self.index_dir):
                index.close()
                return index.provenance
        return None

    def clip_name(self, name: str, row: Row) -> str:
        return clip_name(name, range(*row["cut"]["frames"]))

    def recognise(self, location: str, row: Row) -> Row | None:
        """An MP4's fingerprint takes in the end of its index. Another file's index must be there too."""
        known = self._version(location, str(row.get("fingerprint")))
        if known and known.items() <= row.items():
            return known
        try:
            with _opened(location) as file:
                if fingerprint(file) != row.get("fingerprint"):
                    return None
                return known if location.endswith(".mp4") or find_index(file, self.index_dir) else None
        except VidprepError as error:
            if isinstance(error, StorageError) and not isinstance(error, MissingObjectError):
                raise
            return None

    def remove(self, location: str, row: Row) -> None:
        if files.stat(location):
            with _opened(location) as file:
                is_ours = fingerprint(file) == row.get("fingerprint")
            if not (is_ours or self.source_path_digest(location) == path_digest(row["source"])):
                raise foreign(location)
        with output_errors(location):
            files.remove(location)
            if not location.endswith(".mp4") and not self.index_dir:  # where a copy of it may share the index
                files.remove(index_path(location, "", None))

    def find(self, folder: str) -> Iterator[str]:
        return (each for each in visible_files(folder) if each.endswith((".mp4", ".mkv")))

    def source_path_digest(self, location: str) -> str | None:
        return made.source_path_digest if (made := self.provenance(location)) else None

    def _version(self, location: str, output_fingerprint: str) -> Row:
        """It takes in the index where that is an object of its own, and is empty if either is gone."""
        if not is_url(location):
            version = version_of(location, 0, "") if location.endswith(".mp4") else ""
            return {"output_version": version} if version else {}
        entries = [files.stat(location)]
        if entries[0] and not location.endswith(".mp4"):
            entries.append(files.stat(index_path(location, output_fingerprint, self.index_dir)))
        versions = [f"{each.version}/{each.size_bytes}" for each in entries if each]
        is_known = entries[0] and entries[0].version and all(entries)
        return {"output_version": "+".join(versions)} if is_known else {}


def made_from(provenance: Provenance) -> Row:
    """What it says of the source, as `SourceIdentity` takes it."""
    return {
        **(provenance.source_facts or {}),
        "source_fingerprint": provenance.source_fingerprint,
        "source_path_digest": provenance.source_path_digest,
    }


def batch_settings(provenance: Provenance) -> Row:
    """As a row has them."""
    return {key: value for key, value in provenance.settings.items() if key not in _OWN_SETTINGS}


def visible_files(folder: str) -> Iterator[str]:
    return (each.name for each in files.list_tree(folder) if "/." not in f"/{each.name}")


def _facts(file: ByteSource, index: Index) -> Row:
    assert index.provenance is not None
    return {
        **shape_of(index),
        "bytes": file.size_bytes,
        "max_pictures": index.costs().max_pictures,
        "settings": batch_settings(index.provenance),
        "ffmpeg_version": index.provenance.ffmpeg_version,
        "source_fingerprint": index.provenance.source_fingerprint,
        # By these a row recognises its output: whole, and after it has been cut off.
        "fingerprint": fingerprint(file),
        "head_crc": _head_crc(file),
        **{key: value for key, value in made_from(index.provenance).items() if key in _SOURCE_FACTS},
    }


@contextlib.contextmanager
def _opened(location: str) -> Iterator[ByteSource]:
    """Without warnings of a damaged index, which is about to be replaced."""
    with contextlib.closing(open_file(location)) as file, warnings.catch_warnings(action="ignore"):
        yield file


def _head_crc(file: ByteSource) -> int:
    return zlib.crc32(file.read(0, _HEAD_BYTES))
