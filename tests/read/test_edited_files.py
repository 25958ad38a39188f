"""Files that were joined, cut or thinned by stream copy."""

import random

import numpy as np
import pytest

import vidprep
from tests.clips import ffmpeg
from tests.read.exactness import linear_digests, read_digests
from vidprep.index.scan import scan_for_reading
from vidprep.read.cursor import Cursor
from vidprep.storage.source import LocalFile

SOURCE = ("-f", "lavfi", "-i", "testsrc2=size=128x96:rate=25")
OPEN_GOPS = {
    "h264": ("-x264-params", "keyint=20:open-gop=1:b-adapt=0"),
    "hevc": ("-c:v", "libx265", "-x265-params", "keyint=20:b-adapt=0:log-level=error"),
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("tagged_frames", [1, 25])
@pytest.mark.parametrize("colour_range", ["tv", "pc"])
def test_colour_tags_stay_with_their_part(tmp_path, colour_range, tagged_frames, threads):
    plain, tagged, joined = (tmp_path / f"{name}.mp4" for name in ("plain", "tagged", "joined"))
    ffmpeg(*SOURCE, "-frames:v", "25", plain)
    tags = f"colormatrix=bt709:range={colour_range}"
    ffmpeg(*SOURCE, "-frames:v", str(tagged_frames), "-x264-params", tags, tagged)
    (tmp_path / "list").write_text("file plain.mp4\nfile tagged.mp4\nfile plain.mp4\n")
    ffmpeg("-f", "concat", "-i", tmp_path / "list", "-c", "copy", joined)
    parts = [vidprep.open(each, threads=threads)[:] for each in (plain, tagged)]
    expected = np.concatenate([*parts, parts[0]])

    with vidprep.open(joined, threads=threads) as video:
        assert np.array_equal(list(video), expected)
        assert np.array_equal(video[:], expected)
        for number in (*range(len(video)), 3, 25, 3, -1, 25):
            assert np.array_equal(video[number], expected[number]), number
    assert np.array_equal(vidprep.open(plain, threads=threads)[:], parts[0])


@pytest.mark.parametrize("codec", OPEN_GOPS)
def test_a_cut_that_hides_leading_pictures_is_not_damaged(tmp_path, codec):
    ffmpeg(*SOURCE, "-frames:v", "75", *OPEN_GOPS[codec], tmp_path / "whole.mp4")
    ffmpeg("-ss", "1.08", "-i", tmp_path / "whole.mp4", "-c", "copy", tmp_path / "cut.mp4")
    expected, source = linear_digests(tmp_path / "cut.mp4"), LocalFile(tmp_path / "cut.mp4")
    index = scan_for_reading(source)
    assert (index.info.frame_count, index.info.decoded) == (len(expected), False)
    cursor = Cursor(source, index)
    for number in random.Random(0).sample(range(len(expected)), len(expected)):
        assert read_digests(cursor, [number]) == [expected[number]], number


def test_nothing_is_skipped_after_a_lost_reference(tmp_path):
    layout = "keyint=21:scenecut=0:bframes=3:b-adapt=0:b-pyramid=none"
    ffmpeg(*SOURCE, "-frames:v", "42", "-x264-params", layout, tmp_path / "whole.mp4")
    second_p_frame = r"noise=drop=eq(n\,5)"
    ffmpeg("-i", tmp_path / "whole.mp4", "-c", "copy", "-bsf:v", second_p_frame, tmp_path / "thin.mp4")
    whole, thin = vidprep.open(tmp_path / "whole.mp4"), vidprep.open(tmp_path / "thin.mp4")
    assert [whole.cost([each]).pictures for each in (20, 41)] == [6, 6]
    assert [thin.cost([each]).pictures for each in (19, 40)] == [17, 6]
