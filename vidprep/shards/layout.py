"""The bytes of a table: columns, a header and a trailer (docs/shard-format.md)."""

import struct
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from vidprep.read.span import Span
from vidprep.shards.members import Member, Sample

# Hidden, so that Hugging Face datasets and a glob of the shards pass over it.
TABLE_NAME = ".vidprep-table"
FORMAT_VERSION = 1
MAGIC = b"VPSHARDS"
#: The header's size, the CRC of all before the trailer, the version and the magic.
TRAILER = struct.Struct("<QII8s")
MICROSECONDS = 10**6

COLUMNS = (
    "shard",
    *(f"{member}_{part}" for member in ("video", "json", "index") for part in ("offset", "size", "crc")),
    "span_unit",
    *(f"{edge}_{part}" for edge in ("start", "end") for part in ("numerator", "denominator")),
    "frames",
    "microseconds",
    "subset",
    "class",
)
#: These follow. They are 0 where they are unknown, and an older table lacks them.
SIZE_COLUMNS = ("height", "width", "pixel_aspect")
PIXEL_ASPECT_UNIT = 10_000

_NOWHERE = Member(0, 0, 0)
_UNITS = (None, "seconds", "frames")


def cells_of(sample: Sample, shard: int, subset: int, class_number: int) -> tuple[int, ...]:
    """In the order of `COLUMNS`."""
    span = sample.span
    edges = (_UNITS.index(span.unit), *_ratio(span.start), *_ratio(span.end)) if span else (0,) * 5
    members = (*sample.video, *sample.json, *(sample.index or _NOWHERE))
    length = (sample.frame_count, round(sample.seconds * MICROSECONDS))
    return shard, *members, *edges, *length, subset, class_number


def size_cells(facts: Mapping[str, Any]) -> tuple[int, ...]:
    """In the order of `SIZE_COLUMNS`."""
    aspect = facts.get("pixel_aspect", 1) if facts else 0
    return facts.get("height", 0), facts.get("width", 0), round(aspect * PIXEL_ASPECT_UNIT)


def sample_of(cells: Sequence[int], shard: str) -> Sample:
    video, json, index = Member(*cells[1:4]), Member(*cells[4:7]), Member(*cells[7:10])
    span = None
    if cells[10]:
        end = Fraction(*cells[13:15]) if cells[14] else None
        span = Span(Fraction(*cells[11:13]), end, "seconds" if cells[10] == 1 else "frames")
    return Sample(
        shard, video, json, index if index.size_bytes else None, span, cells[15], cells[16] / MICROSECONDS
    )


def _ratio(value: Fraction | None) -> tuple[int, int]:
    if value is None:
        return 0, 0
    if max(value.numerator, value.denominator) >= 2**64:  # more digits than any clock has
        value = value.limit_denominator(max(1, 2**62 // (int(value) + 1)))
    return min(value.numerator, 2**64 - 1), value.denominator
