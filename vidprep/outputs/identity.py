"""Decides whether a source is still the one that an output was made from.

A *version* is cheap and changes with every write: an object's ETag, or a file's size and times. While it is
the same nothing is read. Otherwise a digest of every byte tells an edited source from a moved or copied one.
"""

import contextlib
import hashlib
import os
import warnings
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from vidprep.datasets.items import Input
from vidprep.errors import VidprepError
from vidprep.output_manifest.rows import Row
from vidprep.read.sources import Watched
from vidprep.storage.files import stat
from vidprep.storage.fingerprint import content_digest, fingerprint, version_of
from vidprep.storage.locations import absolute, is_url, unsigned_query
from vidprep.storage.source import open_source


class SourceIdentity:
    """Of a source that a worker has open. `made` is always what an output or its row says of its source."""

    def __init__(self, source: Watched) -> None:
        self._source = source
        self._version = version_of(source.name, source.size_bytes, source.version)
        self._digest: str | None = None
        self.fingerprint, self.path_digest = fingerprint(source), path_digest(source.name)

    def has_bytes_of(self, made: Mapping[str, Any], row: Row | None) -> bool:
        if made.get("source_fingerprint") != self.fingerprint:
            return False
        known = [made, row] if row and row.get("source_fingerprint") == self.fingerprint else [made]
        digest = next((each["source_digest"] for each in known if "source_digest" in each), None)
        versions = {each.get("source_version") for each in known}
        if not self._version or self._version in versions:
            self._digest = self._digest or digest
            return True
        if digest:
            return self._read_digest() == str(digest)
        # No digest was taken, by an earlier release or because the source was read only in ranges.
        return not (any(versions) and made.get("source_path_digest") == self.path_digest)

    def for_output(self) -> Row:
        """What a new output keeps. A file's times are left out, so that equal runs give equal bytes."""
        facts = self.for_row()
        return {key: facts[key] for key in facts if key != "source_version" or is_url(self._source.name)}

    def for_row(self) -> Row:
        if not self._source.is_remote:
            self._read_digest()
        facts = {"source_fingerprint": self.fingerprint, "source_digest": self._digest}
        return {key: value for key, value in (facts | {"source_version": self._version}).items() if value}

    def _read_digest(self) -> str:
        if self._digest is None:
            self._source.download()
            self._digest = content_digest(self._source)
        return self._digest


def is_unchanged(source: Input, rows: Sequence[Row], image_rate: Fraction) -> bool:
    """Whether it has the rows' version, which costs a listed object no request. If not, a worker decides."""
    with contextlib.suppress(VidprepError), warnings.catch_warnings(action="ignore"):
        entry = source if source.version or not is_url(source.path) else stat(source.path)
        version = version_of(source.path, entry.size_bytes, entry.version) if entry else None
        if {version} != {row.get("source_version", "") for row in rows}:
            return False
        if version and not source.is_image_folder:  # whose fingerprint takes in the rate
            return True
        with contextlib.closing(open_source(source.path, image_rate)) as opened:
            return {fingerprint(opened)} == {row.get("source_fingerprint") for row in rows}
    return False


def path_digest(path: str) -> str:
    """Recognises a source's path without telling it to everyone who gets the video."""
    return hashlib.sha256(os.fsencode(f"{absolute(path)}{unsigned_query(path)}")).hexdigest()[:16]
