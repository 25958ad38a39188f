"""Whatever the encoder, the container and the order of access, a frame is the one that a linear decode gives.

Set VIDPREP_TEST_SEEDS to try more cases of each encoder.
"""

import os
import random

import pytest

from tests.clips import linear_frames, shared_videos
from tests.read.encodings import OTHERS, PARSED, random_clip
from tests.read.exactness import (
    access_orders,
    assert_skim_is_a_scan,
    linear_digests,
    read_digests,
    stored_copy,
)
from vidprep.index.costs import picture_counts
from vidprep.index.damage import damaged_positions
from vidprep.index.scan import scan, scan_fully
from vidprep.read.cursor import Cursor
from vidprep.read.plan import cost_of
from vidprep.storage.source import LocalFile

FRAMES = 70
SEEDS = {"x264": 14, "x265": 10, "svt-av1": 4, "aom": 3, "mpeg4": 4, "mpeg2": 4, "x264-intra-refresh": 2}


def cases(encoders):
    asked = int(os.environ.get("VIDPREP_TEST_SEEDS", 0))
    return [(encoder, seed) for encoder in encoders for seed in range(asked or SEEDS.get(encoder, 1))]


def assert_exact_in_any_order(source, index, expected, seed, threads=1):
    assert index.info.frame_count == len(expected)
    cursor = Cursor(source, index, threads)
    for numbers in access_orders(len(expected), random.Random(seed)):
        assert read_digests(cursor, numbers) == [expected[each] for each in numbers], numbers
    for number in range(len(expected)):
        assert read_digests(cursor, [number], keep_decoder=True) == [expected[number]], number
    cursor.close()


@pytest.mark.parametrize(("encoder", "seed"), cases(PARSED))
def test_parsed_codecs_are_exact_at_the_first_attempt(tmp_path, monkeypatch, encoder, seed):
    path = random_clip(tmp_path, encoder, seed, FRAMES)
    expected, source = linear_digests(path), LocalFile(path)
    assert len(set(expected)) == FRAMES
    monkeypatch.setattr(Cursor, "_recover", lambda _, run, *__, **___: pytest.fail(f"{run} needed recovery"))
    index = stored_copy(scan_fully(source))
    times = [frame.pts for frame in linear_frames(path)]  # x265 writes wrong ones with temporal layers
    assert index.info.decoded == (path.suffix in (".avi", ".h264", ".hevc") or times != sorted(set(times)))

    assert_skim_is_a_scan(source)
    assert not damaged_positions(index)

    counts = picture_counts(index)
    for number in range(FRAMES):
        assert read_digests(Cursor(source, index), [number]) == [expected[number]], number
        assert cost_of(index, [number]).pictures == counts[number], number
    for stride in (2, 3, 4, 7):  # near enough for the decoder to go on from one GOP into the next
        numbers = range(seed % stride, FRAMES, stride)
        assert read_digests(Cursor(source, index), numbers) == expected[seed % stride :: stride], stride
    assert_exact_in_any_order(source, scan(source, decode=index.info.decoded), expected, seed)
    assert_exact_in_any_order(source, index, expected, seed + 1, threads=3)


@pytest.mark.parametrize(("encoder", "seed"), cases(OTHERS))
def test_other_codecs_are_exact(tmp_path, encoder, seed):
    path = random_clip(tmp_path, encoder, seed, FRAMES)
    expected, source = linear_digests(path), LocalFile(path)
    assert len(set(expected)) > FRAMES - 3
    index = scan_fully(source)
    assert_exact_in_any_order(source, index, expected, seed)
    assert_exact_in_any_order(source, stored_copy(index), expected, seed + 1, threads=2)


@pytest.mark.parametrize("path", shared_videos("formats") + shared_videos("footage"))
def test_public_files_read_the_same_at_random_as_from_start_to_end(path):
    if path.suffix == ".mp3":
        pytest.skip("a cover picture, and no video")
    source = LocalFile(path)
    index = stored_copy(scan_fully(source))
    expected = linear_digests(path)
    assert index.info.frame_count == len(expected)
    cursor, rng = Cursor(source, index), random.Random(0)
    for numbers in ([len(expected) - 1], [0], rng.choices(range(len(expected)), k=5)):
        assert read_digests(cursor, numbers) == [expected[each] for each in numbers], numbers
