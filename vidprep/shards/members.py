"""What the table says of a sample, and what vidprep adds to the sample's JSON."""

import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from vidprep.read.span import Span
from vidprep.storage.source import ByteSource

OWN_KEY = "_vidprep"  # in KEY.json; every other key is a label
TAIL_BYTES = 16384


class Member(NamedTuple):
    """A file's data in a shard, without its tar header."""

    offset_bytes: int
    size_bytes: int
    crc: int


class Sample(NamedTuple):
    shard: str  # from the packed folder
    video: Member  # for images, from the start of the first to the end of the last; its CRC is then unused
    json: Member
    # None only if the video ends with a valid index, or is to be scanned.
    index: Member | None  # type: ignore[assignment]
    span: Span | None
    frame_count: int  # within the span
    seconds: float  # those frames over the nominal rate


def whole_member(offset_bytes: int, data: bytes) -> Member:
    """For KEY.json and images, which are read whole."""
    return Member(offset_bytes, len(data), zlib.crc32(data))


def tail_member(offset_bytes: int, content: ByteSource | bytes) -> Member:
    """For a video or KEY.vpidx. The end will do: an index ends in a CRC that leads to every picture's."""
    if isinstance(content, bytes):
        return Member(offset_bytes, len(content), zlib.crc32(content[-TAIL_BYTES:]))
    tail = content.read(max(0, content.size_bytes - TAIL_BYTES), TAIL_BYTES)
    return Member(offset_bytes, content.size_bytes, zlib.crc32(tail))


def own_fields(
    member: str,
    name: str,
    images: Sequence[Member] = (),
    frame_numbers: Sequence[int] = (),
    times: Sequence[float] = (),
) -> dict[str, Any]:
    """To add to the labels in KEY.json.

    `member` is the video's name in the shard (for images, the key), and `name` its path in the dataset.
    `frame_numbers` and `times` are those of the images in their video, where they are known.
    """
    fields: dict[str, Any] = {"member": member, "name": name}
    if images:
        first = images[0].offset_bytes
        fields["images"] = [[each.offset_bytes - first, each.size_bytes, each.crc] for each in images]
    if frame_numbers:
        fields |= {"frame_numbers": list(frame_numbers), "times": list(times)}
    return {OWN_KEY: fields}


def labels_in(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Of a sample's JSON. Where they had to change for other readers, the originals are kept as JSON text."""
    originals = fields.get(OWN_KEY, {}).get("labels")
    labels = fields if originals is None else json.loads(originals)
    return {key: value for key, value in labels.items() if key != OWN_KEY}
