"""Reads the manifests that users bring, carries their labels to the outputs, and writes them back."""

from vidprep.datasets.manifests.formats import FORMAT_NAMES
from vidprep.datasets.manifests.labels import labels_as_given, labels_for
from vidprep.datasets.manifests.manifest import Manifest, ManifestRow, Shape, Span, Written
from vidprep.datasets.manifests.names import RESERVED_KEYS
from vidprep.datasets.manifests.reading import read_manifests
from vidprep.datasets.manifests.roles import parse_columns
from vidprep.datasets.manifests.stale_columns import drift_warnings

__all__ = [
    "FORMAT_NAMES",
    "RESERVED_KEYS",
    "Manifest",
    "ManifestRow",
    "Shape",
    "Span",
    "Written",
    "drift_warnings",
    "labels_as_given",
    "labels_for",
    "parse_columns",
    "read_manifests",
]
