"""The byte format."""

import json
import random
import shutil
from fractions import Fraction

import pytest

import vidprep
from tests.clips import ffmpeg, make_clip, numbers_in
from tests.index import fuzzing
from tests.index.fuzzing import SAMPLES, seal, unseal
from tests.read.exactness import stored_copy
from vidprep.index.base import Provenance
from vidprep.index.file_format import open_stored, serialise
from vidprep.index.lookup import find_index, save_index
from vidprep.index.scan import scan_fully
from vidprep.storage.source import LocalFile, MemoryBytes


def contents(index):
    return (
        index.info,
        index.costs(),
        index.provenance,
        index.keyframes(),
        index.all_pts().tolist(),
        [index.picture(each) for each in range(index.info.picture_count)],
        [index.frame(each) for each in range(index.info.frame_count)],
    )


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    """Twenty minutes: the same 30 frames a thousand times."""
    folder = tmp_path_factory.mktemp("long")
    second = make_clip(folder / "second.mp4", "-crf", 35, frames=30, size=(80, 48))
    ffmpeg("-stream_loop", 999, "-i", second, "-c", "copy", folder / "long.mp4")
    source = LocalFile(folder / "long.mp4")
    save_index(scan_fully(source), source)
    return folder / "long.mp4"


def test_version_1_embedded_still_opens_whole():
    video = vidprep.open(SAMPLES / "embedded.mp4")
    assert video.is_indexed
    assert numbers_in(video[number][::-1, ::-1] for number in range(19, -1, -1)) == list(range(19, -1, -1))
    assert (video.shape, video.keyframes, video.fps) == ((20, 48, 80, 3), [0, 8, 16], 30000 / 1001)
    assert video.source_frames == list(range(100, 140, 2))
    assert video.cost([7]).pictures == 6  # a leading picture, which needs the GOP before
    assert find_index(LocalFile(SAMPLES / "embedded.mp4")).provenance == Provenance(
        "0123456789abcdef" * 2, "fedcba98", {"codec": "h264", "crf": 38}, "9.0.2"
    )


def test_version_1_sidecar_still_opens_whole(monkeypatch):
    monkeypatch.delattr("vidprep.read.cursor.Cursor._recover")  # the stored checksums must match
    video = vidprep.open(SAMPLES / "sidecar.avi")
    assert video.is_indexed
    assert numbers_in(video[number] for number in (259, 255, 256, 70)) == [259, 255, 256, 70]
    assert numbers_in(video) == list(range(260))
    assert video.keyframes == [0, 64, 128, 192, 256]
    assert video.timestamps.tolist() == [number / 25 for number in range(260)]


@pytest.mark.parametrize("name", ["embedded.mp4", "sidecar.avi.vpidx"])
def test_what_is_written_today_is_still_version_1(name):
    index = open_stored(LocalFile(SAMPLES / name))
    assert unseal(serialise(index, index.fingerprint)) == unseal((SAMPLES / name).read_bytes())


@pytest.mark.parametrize(
    "name",
    [
        "av1.mp4",
        "open_gop_hevc.mp4",
        "edit_list_hidden_keyframe.mp4",
        "ts_33bit_wrap.ts",
        "ts_starts_mid_gop.ts",
        "single_frame.mp4",
        "clean_aperture_crop.mov",
        "sar_4_3_rotate_90.mp4",
        "corrupt_middle.mp4",
    ],
)
def test_an_index_comes_back_as_it_was_stored(hard_input, name):
    index = scan_fully(LocalFile(hard_input(name)))
    assert contents(stored_copy(index)) == contents(index)


def test_a_long_index_is_small(long_clip):
    assert find_index(LocalFile(long_clip)).size_bytes < 20 * 30_000


@pytest.mark.parametrize("number", [7, 29_977])
def test_a_frame_of_a_long_video_needs_only_a_few_small_reads(long_clip, monkeypatch, number):
    sizes, read = [], LocalFile.read
    monkeypatch.setattr(LocalFile, "read", lambda self, at, size: sizes.append(size) or read(self, at, size))
    assert numbers_in([vidprep.open(long_clip)[number]]) == [7]
    assert len(sizes) < 25
    assert sum(sizes) < 40_000


def test_every_page_of_a_long_index_can_be_reached(long_clip):
    video = vidprep.open(long_clip)
    numbers = random.Random(0).sample(range(30_000), 200)
    assert numbers_in(video.get_batch(numbers)) == [number % 30 for number in numbers]
    assert video.keyframes == list(range(0, 30_000, 30))
    assert video.timestamps[-1] == float(Fraction(29_999, 25))


def test_no_flipped_bit_changes_what_an_index_says():
    data = (SAMPLES / "embedded.mp4").read_bytes()
    original = open_stored(MemoryBytes(data, "a"))
    for offset in range(len(data) - original.size_bytes, len(data) - len(b"VIDPREPX")):
        flipped = bytearray(data)
        flipped[offset] ^= 1 << offset % 8
        with pytest.raises(vidprep.IndexFormatError):
            contents(open_stored(MemoryBytes(bytes(flipped), "a")))


def edited_sample(tmp_path, edit):
    path = shutil.copy(SAMPLES / "sidecar.avi", tmp_path)
    header, pages = unseal((SAMPLES / "sidecar.avi.vpidx").read_bytes())
    fields = json.loads(header)
    edit(fields)
    (tmp_path / "sidecar.avi.vpidx").write_bytes(
        seal(json.dumps(fields).encode(), [page + b"more" for page in pages])
    )
    return path


def test_fields_and_columns_from_a_later_vidprep_are_ignored(tmp_path):
    def add(fields):
        fields["new"] = fields["info"]["new"] = fields["info"]["appearance"]["new"] = [1]

    video = vidprep.open(edited_sample(tmp_path, add))
    assert numbers_in(video[[258]]) == [258]
    assert video.is_indexed


@pytest.mark.parametrize(
    ("record", "field", "value"),
    [
        ("appearance", "width", 2**30),
        ("appearance", "width", "40"),
        ("appearance", "crop", [0, 0, 0, 0]),
        ("appearance", "crop", [1, 2]),
        ("appearance", "matrix", 99),
        ("timing", "time_base", [0, 1]),
        ("timing", "start_pts", 2**70),
        ("setup", "options", [["skip_loop_filter", "all"]]),
        (None, "frame_count", 2**40),
        (None, "parameter_sets", []),
    ],
)
def test_a_well_sealed_index_with_impossible_contents_is_damaged(tmp_path, record, field, value):
    path = edited_sample(
        tmp_path, lambda fields: fields["info"].get(record, fields["info"]).update({field: value})
    )
    with pytest.warns(vidprep.VidprepWarning, match="damaged"):
        assert numbers_in(vidprep.open(path)[[100]]) == [100]


def test_mutated_indexes_are_used_or_refused(tmp_path):
    valid = fuzzing.corpus(tmp_path)[0]
    assert fuzzing.check(valid)
    rng, accepted = random.Random(0), set()
    for _ in range(500):
        mutated = bytearray(valid)
        mutated[rng.randrange(len(valid))] = rng.choice([0, 1, 8, 255, ord("9")])
        accepted.add(fuzzing.check(bytes(mutated)))
    assert accepted == {True, False}
