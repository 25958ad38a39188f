"""What passes between the steps of packing."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Literal

from vidprep.datasets.manifests.manifest import Fields, Span
from vidprep.errors import StorageError, VidprepError
from vidprep.jobs.worker import about
from vidprep.storage.locations import is_url


@dataclass(frozen=True, slots=True)
class PackResult:
    input: str
    status: Literal["ok", "skipped", "failed"]
    error: str | None = None
    key: str | None = None
    shard: str | None = None
    bytes: int | None = None  # of the video or its images
    warnings: tuple[str, ...] = ()


class Outage(str):
    """The error of an input that its store failed to give, and may give to another part."""


def failure_of(path: str, error: Exception) -> str:
    text = str(about(path, VidprepError(str(error))))
    return Outage(text) if is_url(path) and isinstance(error, StorageError) and error.is_outage else text


@dataclass(frozen=True, slots=True)
class Item:
    """A sample that is to be packed: a video or a folder of images, and one of its rows."""

    place: int  # among the results
    path: str
    name: str  # relative to the root
    size_bytes: int
    stamp: str  # changes when the input does
    is_images: bool = False
    span: Span | None = None
    labels: Fields = field(default_factory=dict)
    made: Fields = field(default_factory=dict)  # from the manifest of the command that made it
    key: str = ""

    @property
    def subset(self) -> str | None:
        subset = self.labels.get("subset")
        return None if subset in (None, "") else str(subset).lower()

    @property
    def identity(self) -> str:
        """Of all that decides the sample's bytes. Not the path, so that a dataset can be moved."""
        return digest_of([self.name, self.size_bytes, self.stamp, str(self.span), self.labels, self.made])


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
