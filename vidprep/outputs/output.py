"""What passes between a destination and the workers that write to it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from vidprep.datasets.manifests.manifest import Span
from vidprep.errors import OutputError, VidprepError
from vidprep.output_manifest.rows import Row
from vidprep.outputs.identity import SourceIdentity
from vidprep.storage.locations import join


@dataclass(frozen=True, slots=True)
class Target:
    """Where a worker is to put the outputs of one input."""

    folder: str
    name: str  # of the whole video's output; the names of its clips follow from it
    spans: list[Span | None]
    earlier_rows: Mapping[str, Row]  # by output
    overwrite: bool
    pruned_sources: frozenset[str]  # path digests: these are gone, so their outputs' names are free

    def location(self, name: str) -> str:
        return join(self.folder, name)

    def check_may_replace(self, name: str, source: SourceIdentity, made: Mapping[str, Any]) -> None:
        """An output of another source is replaced only on request."""
        is_own = made.get("source_fingerprint") == source.fingerprint
        is_free = made.get("source_path_digest") in {source.path_digest, *self.pruned_sources}
        if not (is_own or is_free or self.overwrite):
            remedy = "keep both with --root or another folder, or pass --overwrite"
            raise OutputError("it was made from another source", remedy, path=self.location(name))


@dataclass(frozen=True, slots=True)
class Output:
    """One output, or why there is none. A worker returns a list of them for each span of its target."""

    name: str
    facts: Row = field(default_factory=dict)  # for its row
    error: VidprepError | None = None
    was_done: bool = False
    frames: list[int] | None = None  # the range that was asked for, which salvage can narrow
    command: list[str] | None = None  # in a dry run
    filter_reason: str | None = None  # why a filter leaves it out


class OutputKind(Protocol):
    """What a destination must know of a command's outputs: `VideoFiles` or `FrameFolders`."""

    def clip_name(self, name: str, row: Row) -> str:
        """What the row's clip is called, if the whole video's output is called `name`."""

    def recognise(self, location: str, row: Row) -> Row | None:
        """Its `output_version`, or None if it is not whole and as the row has it. Raises in an outage."""

    def remove(self, location: str, row: Row) -> None:
        """Raises an `OutputError` if it is no longer what vidprep wrote."""

    def find(self, folder: str) -> Iterator[str]:
        """The names of all that may be outputs."""

    def source_path_digest(self, location: str) -> str | None:
        """As the output itself has it. None if vidprep did not write it."""
