"""Opens a sample inside its shard, and proves that it is the one that the table means."""

import bisect
import contextlib
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from vidprep.errors import StaleIndexError, UsageError, VidprepError
from vidprep.index.base import Index
from vidprep.index.file_format import open_stored
from vidprep.shards.members import OWN_KEY, TAIL_BYTES, Member, Sample, labels_in
from vidprep.shards.table import Table
from vidprep.storage.images import DEFAULT_IMAGE_RATE, ImageSequence
from vidprep.storage.locations import is_url, join
from vidprep.storage.ranges import ByteSource, Slice
from vidprep.storage.source import open_member
from vidprep.storage.threads import concurrently


class Description(NamedTuple):
    """What a sample's JSON says."""

    labels: dict[str, Any]
    member: str
    name: str
    extension: str
    images: Sequence[Sequence[int]]
    frame_numbers: Sequence[int]  # of the images, in the video that they were extracted from
    times: Sequence[float]


class OpenSample(NamedTuple):
    source: ByteSource
    stored_index: Index | None
    description: Description


class PackedVideo(str):
    """The location of a sample's video, which reads `FOLDER/SHARD/MEMBER` and knows where its bytes are."""

    name: str  # from the folder
    shard: str
    sample: Sample
    labels: dict[str, Any]  # only `label` and `subset`

    def __new__(cls, folder: str, member: str, sample: Sample, labels: dict[str, Any]) -> Self:
        shard = join(folder, sample.shard)
        video = super().__new__(cls, f"{shard}/{member}")
        video.name, video.shard, video.sample = f"{sample.shard}/{member}", shard, sample
        video.labels = labels
        return video

    def __reduce__(self) -> tuple[Any, ...]:
        return str.__new__, (type(self), str(self)), vars(self)


def packed_videos(table: Table, folder: str) -> Iterator[PackedVideo]:
    """`folder` is the table's, as it is to be shown. A damaged sample fails when it is opened."""

    def locate(number: int) -> PackedVideo:
        sample = table[number]
        try:
            labels, member, *_ = read_description(join(folder, sample.shard), sample)
        except VidprepError:
            labels, member = {}, f"sample {number}"
        return PackedVideo(folder, member, sample, {k: labels[k] for k in ("label", "subset") if k in labels})

    return (concurrently if is_url(folder) else map)(locate, range(len(table)))


def extent_of(sample: Sample) -> tuple[int, int]:
    """The offset and size of the part of the shard that holds all of its members."""
    members = [each for each in (sample.video, sample.json, sample.index) if each]
    start = min(each.offset_bytes for each in members)
    return start, max(each.offset_bytes + each.size_bytes for each in members) - start


def open_extent(shard: str, sample: Sample, checked_since: float | None = None) -> ByteSource:
    return open_member(shard, *extent_of(sample), str(shard), checked_since=checked_since)


def read_description(shard: str, sample: Sample) -> Description:
    offset_bytes, size_bytes, _ = sample.json
    with contextlib.closing(open_member(shard, offset_bytes, size_bytes, str(shard))) as source:
        return _description(_checked(source.read(0, size_bytes), sample.json, str(shard)))


def descriptions(table: Table, numbers: Iterable[int]) -> Iterator[Description]:
    def read(number: int) -> Description:
        sample = table[number]
        return read_description(join(table.folder, sample.shard), sample)

    return concurrently(read, numbers) if is_url(table.folder) else map(read, numbers)


def open_sample(extent: ByteSource, sample: Sample) -> OpenSample:
    """The table's CRCs cover the labels and the end of the index, whose own CRCs cover every picture."""
    start, shard = extent_of(sample)[0], extent.name

    def part(member: Member, name: str) -> Slice:
        return Slice(extent, member.offset_bytes - start, member.size_bytes, name)

    def check_tail(source: ByteSource, member: Member) -> None:
        _checked(source.read(max(0, member.size_bytes - TAIL_BYTES), TAIL_BYTES), member, shard)

    description = _description(
        _checked(part(sample.json, shard).read(0, sample.json.size_bytes), sample.json, shard)
    )
    name = os.path.join(shard, description.member)
    source: ByteSource = part(sample.video, name)
    if description.extension == "npy":
        raise UsageError(
            "its frames are .npy arrays", "extract them as jpg or png, or pack the videos", path=name
        )
    if description.images:
        source = _PackedImages(source, [Member(*each) for each in description.images], shard)
    elif sample.index is None:
        check_tail(source, sample.video)
    if sample.index is None:
        return OpenSample(source, None if description.images else open_stored(source), description)
    check_tail(index := part(sample.index, name), sample.index)
    return OpenSample(source, open_stored(index), description)


class _PackedImages(ImageSequence):
    """The same bytes as their folder gave, so that its index fits."""

    def __init__(self, source: ByteSource, images: list[Member], shard: str) -> None:
        self.name, self.is_remote, self.version = source.name, source.is_remote, source.version
        self._source, self._images, self._shard = source, images, shard
        self._paths = [f"image {number}" for number in range(len(images))]
        self._sizes = [each.size_bytes for each in images]
        self._latest = (-1, b"")  # a scan reads an image in several pieces
        self._lay_out(DEFAULT_IMAGE_RATE)

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        self.prefetch(ranges)
        return super().read_ranges(ranges)

    def prefetch(self, ranges: Sequence[tuple[int, int]]) -> None:
        numbers = {max(0, bisect.bisect_right(self._starts, offset) - 1) for offset, _ in ranges}
        self._source.prefetch([self._images[each][:2] for each in sorted(numbers)])

    def close(self) -> None:
        self._source.close()

    def _read_image(self, number: int, offset_bytes: int, size_bytes: int) -> bytes:
        latest, data = self._latest
        if latest != number:
            image = self._images[number]
            data = _checked(self._source.read(image.offset_bytes, image.size_bytes), image, self._shard)
            self._latest = (number, data)
        return data[offset_bytes : offset_bytes + size_bytes]


def _description(data: bytes) -> Description:
    fields: dict[str, Any] = json.loads(data)
    own = fields[OWN_KEY]
    images = (own.get(key, ()) for key in ("images", "frame_numbers", "times"))
    return Description(labels_in(fields), own["member"], own["name"], own.get("extension", ""), *images)


def _checked(data: bytes, member: Member, shard: str) -> bytes:
    if not data or zlib.crc32(data) != member.crc:
        raise StaleIndexError(
            "it does not hold the sample that the folder's table names",
            "restore the shard, or pack the videos again",
            path=shard,
        )
    return data
