import numpy as np
import pytest

from vidprep.media.quality import score_pixels


def test_rgb_is_scored_by_its_limited_range_bt709_luma():
    reference = np.random.default_rng(0).integers(20, 200, (64, 96, 3), np.uint8)
    greener = reference + np.array([0, 40, 0], np.uint8)
    mirrored = reference[:, ::-1]
    scores = score_pixels([(greener, reference), (reference, reference), (mirrored, reference)], vmaf_step=2)
    assert scores.errors[:2] == [pytest.approx((40 / 255 * 0.7152 * 219 / 255) ** 2, rel=0.01), 0]
    assert scores.vmaf[1] is None
    assert scores.vmaf[0] > 90
    assert scores.vmaf[2] < 50
