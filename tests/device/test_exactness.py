"""Whatever the encoder's settings and the container, the GPU decodes the very samples that the CPU does.

Set VIDPREP_TEST_SEEDS to try more cases of each encoder.
"""

import os
import random

import pytest

import vidprep
from tests.read.encodings import random_clip
from vidprep.device.video import matches_cpu

FRAMES = 70
SEEDS = range(int(os.environ.get("VIDPREP_TEST_SEEDS", 2)))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("encoder", ["x264", "x265", "svt-av1", "vp9"])
def test_single_frames_clips_and_streams(tmp_path, encoder, seed):
    path, rng = random_clip(tmp_path, encoder, seed, FRAMES, size=(160, 144)), random.Random(seed)
    try:
        video = vidprep.open(path, device="cuda", fallback=False)
    except vidprep.DeviceError as error:
        if any(each in str(error) for each in ("not read on a GPU", "does not decode", "needs checks")):
            pytest.skip(str(error))
        raise
    requests = [*([each] for each in range(FRAMES)), *(rng.sample(range(FRAMES), 8) for _ in range(8))]
    assert [each for each in requests if not matches_cpu(video, each)] == []
    assert all(streamed.equal(read) for streamed, read in zip(video, video[:], strict=True))
