"""Reports the outputs whose source or row is gone or that a filter now leaves out, or removes them."""

import contextlib
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from vidprep.errors import VidprepError, warn
from vidprep.output_manifest.manifest import OutputManifest, has_output_manifest
from vidprep.output_manifest.rows import Row
from vidprep.outputs.captions import remove_caption
from vidprep.outputs.input_guard import InputGuard
from vidprep.outputs.output import OutputKind
from vidprep.outputs.staleness import Brief, StaleRows
from vidprep.storage import files
from vidprep.storage.locations import is_url, join
from vidprep.text import count_text


class Pruned(NamedTuple):
    source: str
    output: str  # its location
    error: VidprepError | None  # if it had to stay


@dataclass(frozen=True, slots=True)
class Pruner:
    folder: str
    kind: OutputKind
    manifest: OutputManifest
    stale: StaleRows
    inputs: InputGuard
    dry_run: bool

    def report(self) -> None:
        count, first = 0, None
        for row, _, is_restated in self.stale:
            count, first = count + row.is_ok, first or (row.output if row.is_ok else None)
            # The next run could no longer tell that the tree has moved.
            if (now := self.stale.after_move(row)) != row and not (is_restated or self.dry_run):
                places = {"source": now.source} | (
                    {"list_source": now.list_source} if now.list_source else {}
                )
                if whole := [each | places for each in self._recorded(row)]:
                    self.manifest.add(whole)
        if count:
            warn(
                f"the source or row of {count_text(count, 'output')} is gone or has changed (the first is "
                f"{first}), and such outputs stay in the dataset",
                "--prune removes them, and with --dry-run lists them",
                path=self.folder,
            )
        if left := [row.output for row in self._filtered_files()]:
            warn(
                f"the filters now leave out {count_text(len(left), 'earlier output')} (the first is "
                f"{left[0]}); a dataset of this whole folder skips such files, but one of a subfolder "
                "and other programs still find them",
                "--prune removes them",
                path=self.folder,
            )

    def prune(self) -> Iterator[Pruned]:
        """A file goes before its row, so that the run after a kill finds what is left to do."""
        for row, is_last, _ in self.stale:
            pruned = self._remove(row) if is_last else None
            if not self.dry_run and not (pruned and pruned.error):
                self.manifest.remove([row.key()])
            if pruned:
                yield pruned
        yield from map(self._remove, self._filtered_files())
        yield from map(self._remove, list(self._without_rows()))

    def _filtered_files(self) -> Iterator[Brief]:
        """They stay until they are pruned, so that a looser filter has nothing to encode."""

        def if_written(row: Brief) -> Brief | None:
            location = join(self.folder, row.output)
            return row if files.stat(location) and self.kind.source_path_digest(location) else None

        rows = self.stale.filtered()
        return filter(
            None, files.concurrently(if_written, rows) if is_url(self.folder) else map(if_written, rows)
        )

    def _without_rows(self) -> Iterator[Brief]:
        """The stale outputs whose rows a kill lost."""
        is_output_folder = functools.cache(lambda name: has_output_manifest(join(self.folder, str(name))))
        for name in filter(self.stale.is_unasked, self.kind.find(self.folder)):
            if not any(map(is_output_folder, PurePosixPath(name).parents[:-1])):  # of another run
                digest = self.kind.source_path_digest(join(self.folder, name))
                yield from filter(None, [self.stale.stale_row_for(name, digest)])

    def _remove(self, row: Brief) -> Pruned:
        location = join(self.folder, row.output)
        try:
            if self.inputs.is_input(location):
                raise VidprepError("it is an input, so it is not pruned", "move it", path=location)
            if self.stale.is_of_a_wider_tree(row):
                cause = "it is not pruned, since this run names its source without that folder"
                raise VidprepError(cause, "give the --root that it was made with", path=location)
            if not self.dry_run:
                recorded = next(iter(self._recorded(row)), row.key())
                self.kind.remove(location, recorded)
                remove_caption(location, recorded)
                with contextlib.suppress(OSError):  # other loaders would take an empty folder for a class
                    for each in () if is_url(location) else Path(row.output).parents[:-1]:
                        os.rmdir(Path(self.folder, each))
        except VidprepError as error:
            return Pruned(row.source, str(location), error)
        return Pruned(row.source, str(location), None)

    def _recorded(self, row: Brief) -> list[Row]:
        return [each for each in self.manifest.written_from(row.source) if Brief.of(each)[:3] == row[:3]]
