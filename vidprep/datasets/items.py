"""A video of a batch, and the ways in which it was asked for."""

from dataclasses import dataclass

from vidprep.datasets.manifests.manifest import Listing, ListRow, Span

IMAGES_EXTENSION = ".images"  # so that a dot in a folder's name is not taken for the start of one


@dataclass(frozen=True, slots=True)
class Input:
    path: str  # or URL
    name: str  # relative to the root
    size_bytes: int
    version: str = ""  # of an object, as its store gives it

    @property
    def is_image_folder(self) -> bool:
        return self.name.endswith(IMAGES_EXTENSION)


@dataclass(frozen=True, slots=True)
class Request:
    """An input as it was asked for: by itself, or by a row of a list. Several rows can name one video."""

    item: Input
    listing: Listing | None = None
    row: ListRow | None = None

    @property
    def span(self) -> Span | None:
        return self.row.span if self.row else None
