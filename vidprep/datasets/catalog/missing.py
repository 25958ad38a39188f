"""Finds the outputs that a manifest lists but that are gone, from one listing of their folder."""

import contextlib
from array import array
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidprep.datasets.file_kinds import is_video_name
from vidprep.datasets.listing import names_under
from vidprep.datasets.manifests.locate import may_exist
from vidprep.errors import StorageError, UnreadableVideoError
from vidprep.storage.locations import absolute, is_url, is_web_url
from vidprep.text import count_text


class MissingOutputs:
    """Only rows of `subsets` count. It keeps a hash of each name, where a set would take ten times more."""

    def __init__(self, subsets: Collection[str] | None) -> None:
        self._subsets = subsets
        self._present: dict[str, NDArray[np.int64] | None] = {}  # by folder; None if it cannot be listed
        self._count, self._first = 0, ""

    def list_folder(self, folder: str) -> Iterator[str]:
        """As `names_under`, so that a listing which is made anyway serves here too."""
        hashes, in_store, last_folder = array("q"), is_url(folder), None
        for name in names_under(folder):
            hashes.append(hash(name))
            if in_store and not is_video_name(name) and (frames := name.rpartition("/")[0]) != last_folder:
                hashes.append(hash(last_folder := frames))
            yield name
        present = self._present[_prefix(folder)] = np.frombuffer(hashes, np.int64)
        present.sort()

    def check(self, folder: str, paths: Sequence[str], subsets: Sequence[Any]) -> None:
        prefix = _prefix(folder)
        if prefix not in self._present:
            self._present[prefix] = None
            with contextlib.suppress(StorageError):  # some may read objects, but not list them
                for _ in () if is_web_url(folder) else self.list_folder(folder):
                    pass
        if (present := self._present[prefix]) is None or not len(present):
            return
        hashes = np.array([hash(each.removeprefix(prefix)) for each in paths], np.int64)
        for at in np.flatnonzero(present.take(present.searchsorted(hashes), mode="clip") != hashes).tolist():
            is_wanted = self._subsets is None or str(subsets[at]).lower() in self._subsets
            # A disk may spell a name otherwise, so the first is confirmed.
            if is_wanted and paths[at].startswith(prefix) and (self._count or not may_exist(paths[at])):
                self._count, self._first = self._count + 1, self._first or paths[at]

    def error(self) -> UnreadableVideoError | None:
        if not self._count:
            return None
        return UnreadableVideoError(
            f"its manifest lists it, but it is gone ({count_text(self._count, 'output')} in all)",
            "run the command that made it again, or take its row out of the manifest",
            path=self._first,
        )


def _prefix(folder: str) -> str:
    return str(absolute(folder)).rstrip("/") + "/"
