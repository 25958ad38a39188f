"""A video of a dataset, and the items that ask for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from vidprep.datasets.captions import CRC_KEY, caption_crc
from vidprep.datasets.manifests.labels import labels_as_given
from vidprep.datasets.manifests.manifest import FACT_KEYS, Fields, Manifest, ManifestRow, Span
from vidprep.datasets.manifests.names import INHERITED_KEY

IMAGES_EXTENSION = ".images"  # so that a dot in a folder's name is not taken for the start of one
#: The keys of a `VideoDataset`'s samples. A column of such a name becomes `source_*`.
ITEM_KEYS = ("video", "frames", "times", "length", "item", "path", "label_name")


def outranks_row(file_caption: str, facts: Sequence[Any] | None) -> bool:
    """All but a file that vidprep wrote from the row, which may hold more captions than the file."""
    return dict(zip(FACT_KEYS, facts or (), strict=False)).get(CRC_KEY) != caption_crc(file_caption)


def with_file_caption(labels: Fields, caption: str | None) -> Fields:
    """A caption beside a clip describes that clip, and so is not inherited."""
    return labels | {"caption": caption} | ({INHERITED_KEY: False} if INHERITED_KEY in labels else {})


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
    file_caption: str | None = None  # the text of the caption file beside its video

    @property
    def span(self) -> Span | None:
        return self.row.span if self.row else None

    @property
    def labels(self) -> Fields:
        """As `VideoDataset` has them before it numbers the classes."""
        if self.manifest and self.row:
            return self.with_caption(labels_as_given(self.manifest, self.row, ITEM_KEYS))
        return self.with_caption(dict(self.folder_labels))

    @property
    def has_file_caption(self) -> bool:
        facts = self.row.facts if self.row else None
        return self.file_caption is not None and outranks_row(self.file_caption, facts)

    def with_caption(self, labels: Fields) -> Fields:
        return with_file_caption(labels, self.file_caption) if self.has_file_caption else labels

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
