import random

import numpy as np
import pytest

from vidprep.advise.measure.sample import SampledSegment, draw_files, draw_windows, project


def test_with_enough_segments_every_file_is_drawn_and_large_ones_more_often():
    draws = draw_files([1, 1000, 10, 0], 10, seed=0)
    assert [(each.chance, each.segments) for each in draws] == [(1, 1), (1, 7), (1, 1), (1, 1)]


def test_a_seed_decides_the_draw():
    sizes = list(range(1, 1000))
    assert draw_files(sizes, 8, 1) == draw_files(sizes, 8, 1) != draw_files(sizes, 8, 2)
    assert len(draw_files(sizes, 8, 1)) == 8


def test_projections_are_unbiased_and_their_range_mostly_holds_the_truth():
    rng = np.random.default_rng(0)
    sizes = rng.lognormal(15, 1.5, 5000).astype(int)
    sizes[0] = sizes.sum() // 2  # one file is a third of the dataset
    outputs = sizes * rng.lognormal(-0.5, 0.4, 5000)
    estimates = []
    for seed in range(300):
        draws = draw_files(sizes, 20, seed)
        segments = [
            SampledSegment(str(each.place), "", range(9), 9, 1 / each.chance, each.chance) for each in draws
        ]
        estimates.append(project(segments, [outputs[each.place] for each in draws]))
    assert np.mean([each.value for each in estimates]) == pytest.approx(outputs.sum(), rel=0.02)
    assert np.mean([each.low <= outputs.sum() <= each.high for each in estimates]) > 0.9
    assert np.median([each.high / each.value for each in estimates]) < 1.25


def test_windows_favour_busy_parts_and_their_weights_make_up_for_it():
    frame_bytes = np.array([1] * 9000 + [50] * 1000, np.float32)
    drawn = [draw_windows(frame_bytes, 34, 4, random.Random(seed)) for seed in range(200)]
    assert np.mean([frames.start > 8966 for each in drawn for frames, _ in each]) == pytest.approx(
        0.47, abs=0.05
    )
    means = [sum(share * frame_bytes[frames].mean() for frames, share in each) for each in drawn]
    assert np.mean(means) == pytest.approx(frame_bytes.mean(), rel=0.03)


def test_a_short_file_is_taken_whole():
    assert draw_windows(np.ones(40, np.float32), 34, 1, random.Random(0)) == [(range(40), 1.0)]
