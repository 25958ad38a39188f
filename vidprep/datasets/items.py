"""A video of a dataset, and the items that ask for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from vidprep.datasets.manifests.labels import labels_as_given
from vidprep.datasets.manifests.manifest import FACT_KEYS, Fields, Manifest, ManifestRow, Span

IMAGES_EXTENSION = ".images"  # so that a dot in a folder's name is not taken for the start of one
#: The keys of a `VideoDataset`'s samples. A column of such a name becomes `source_*`.
ITEM_KEYS = ("video", "frames", "times", "length", "item", "path", "label_name")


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
class Item:
    """A video or a clip of one: named, found in a folder, or a manifest's row. Several can share an input."""

    place: int  # among all items, which is also the place of its result
    input: Input
    manifest: Manifest | None = None
    row: ManifestRow | None = None
    folder_labels: Mapping[str, str] = field(default_factory=dict)  # `label` and `subset`, if it has no row
    is_listed: bool = True  # False for a video that its folder's metadata file leaves out

    @property
    def span(self) -> Span | None:
        return self.row.span if self.row else None

    @property
    def labels(self) -> Fields:
        """As `VideoDataset` has them before it numbers the classes."""
        if self.manifest and self.row:
            return labels_as_given(self.manifest, self.row, ITEM_KEYS)
        return dict(self.folder_labels)

    @property
    def facts(self) -> Mapping[str, Any]:
        """What an output manifest says of the file: `frames`, `width`, `fps`, `bytes`, `source_range`..."""
        pairs = zip(FACT_KEYS, (self.row and self.row.facts) or (), strict=False)
        return {key: value for key, value in pairs if value is not None}


@dataclass(frozen=True, slots=True)
class Job:
    number: int  # of the input among all inputs, in their order
    input: Input
    name: str  # of the output
    items: list[Item]

    @property
    def inputs(self) -> tuple[Input]:
        return (self.input,)
