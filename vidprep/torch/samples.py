"""Plans one sample from its recipe, decodes it into given memory, and describes it."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from vidprep.errors import UsageError
from vidprep.read.video import Video, index_behind, plan_ahead, prefetch, read_crops
from vidprep.torch.cropping import Cropping, Frame, Placement
from vidprep.torch.readers import Reader
from vidprep.torch.sampling import Sampling, Stretch, same_instants

RENAMED_KEYS = ("crop_box", "flipped", "average_fps", "total_num_frames")  # where a column has the name
AUDIO_KEYS = ("audio", "audio_length", "audio_rate", "has_audio")  # likewise, with audio=


@dataclass(frozen=True, slots=True)
class Recipe:
    sampling: Sampling
    cropping: Cropping
    views: tuple[int, int] | None  # in evaluation: clips, and crops of each
    repeats: int | None  # in training: crops of one clip
    has_cameras: bool


class Decode(NamedTuple):
    """One clip of one camera, with all of its crops."""

    reader: Reader
    frame_numbers: list[int]
    placements: list[Placement]


class SamplePlan(NamedTuple):
    clips: list[list[Decode]]  # for each clip, each camera's
    length: int  # of the first clip, without padding
    has_views: bool
    has_cameras: bool
    stretch: Stretch

    @property
    def axes(self) -> tuple[int, ...]:
        """Those before the frames: the views or repeats, and the cameras, where they were asked for."""
        cameras = self.clips[0]
        return self.place(len(self.clips) * len(cameras[0].placements), len(cameras))

    @property
    def shape(self) -> tuple[int, ...]:
        first = self.clips[0][0]
        return *self.axes, len(first.frame_numbers), 3, *first.placements[0].size

    @property
    def device(self) -> str:
        return self.clips[0][0].reader.video.device

    def place(self, view: int, camera: int) -> tuple[int, ...]:
        index = (view,) if self.has_views else ()
        return (*index, camera) if self.has_cameras else index


def plan_sample(
    recipe: Recipe, readers: Sequence[Reader], stretch: Stretch, rng: random.Random, train: bool
) -> SamplePlan:
    """Seeds give the samples that they always gave only while `rng` is drawn from in this order."""
    clip_count, crop_count = recipe.views or (1, 1)
    clips = [recipe.sampling.draw(stretch, rng, train, each, clip_count) for each in range(clip_count)]
    frames, cropping = [_frame_of(each.video) for each in readers], recipe.cropping
    if train:
        draws = [cropping.draw(rng) for _ in range(recipe.repeats or 1)]
    else:
        draws = cropping.fixed_draws(frames[0], crop_count)
    placements = [[cropping.place(frame, each) for each in draws] for frame in frames]
    if len({len(each.frame_numbers) for each in clips}) > 1:
        raise UsageError(
            "the pattern function chose views of differing lengths", "make them equal", path=frames[0].path
        )
    if len({each[0].size for each in placements}) > 1:
        raise UsageError(
            f"its cameras differ in size with {cropping.given or 'no size or crop'}",
            "give size=(height, width), or a crop",
            path=frames[0].path,
        )
    decodes = [
        [
            Decode(reader, same_instants(stretch.video, clip.frame_numbers, reader.video), own)
            for reader, own in zip(readers, placements, strict=True)
        ]
        for clip in clips
    ]
    has_views = bool(recipe.views or recipe.repeats)
    return SamplePlan(decodes, clips[0].length, has_views, recipe.has_cameras, stretch)


def plan_first_reads(plan: SamplePlan) -> None:
    for reader, numbers, _ in plan.clips[0]:
        plan_ahead(reader.video, numbers)


def decode_into(plan: SamplePlan, video: torch.Tensor) -> None:
    """`video` has the plan's shape. A reader on the CPU writes into arrays, and one on a GPU into tensors."""
    gives_arrays = type(plan.clips[0][0].reader.video) is Video
    pixels: Any = video.numpy() if gives_arrays else video
    pixels = pixels.swapaxes(-3, -2).swapaxes(-2, -1)
    for clip, cameras in enumerate(plan.clips):
        for camera, (reader, numbers, placements) in enumerate(cameras):
            views = enumerate(placements, start=clip * len(placements))
            crops = [(each.crop, pixels[plan.place(view, camera)]) for view, each in views]
            prefetch(reader.video, numbers)
            read_crops(reader.video, numbers, crops)


def describe(plan: SamplePlan) -> dict[str, Any]:
    """Only after decoding, which can find that the times in an index were misleading, and replace it."""
    frames, times, boxes, flips = [], [], [], []
    for cameras in plan.clips:
        found = [each.reader.numbers_and_times(each.frame_numbers) for each in cameras]
        for view in range(len(cameras[0].placements)):
            for decode, (numbers, seconds) in zip(cameras, found, strict=True):
                frames.append(numbers)
                times.append(seconds)
                boxes.append(decode.placements[view].source_box)
                flips.append(decode.placements[view].crop.flip)
    axes = plan.axes
    total, rate = plan.clips[0][0].reader.total_and_rate(plan.stretch.frames)

    def tensor(rows: Sequence[Any], dtype: type) -> torch.Tensor:
        return torch.from_numpy(np.array(rows, dtype).reshape(*axes, -1))

    return {
        "frames": tensor(frames, np.int64),
        "times": tensor(times, np.float64),
        "length": plan.length,
        "crop_box": tensor(boxes, np.int64),
        "flipped": torch.tensor(flips).reshape(axes) if axes else flips[0],
        "average_fps": rate,
        "total_num_frames": total,
    }


def with_columns(sample: dict[str, Any], row: Mapping[str, Any]) -> dict[str, Any]:
    """A column keeps its name. Those named like the sample's other keys were renamed with their manifest."""
    for key, value in row.items():
        if key in (*RENAMED_KEYS, *AUDIO_KEYS) and key in sample:
            sample.setdefault(f"sample_{key}", sample[key])
        sample[key] = torch.from_numpy(value) if isinstance(value, np.ndarray) else value
    return sample


def _frame_of(video: Video) -> Frame:
    appearance = index_behind(video).info.appearance
    width, height = appearance.upright_size
    aspect = float(appearance.upright_pixel_aspect)
    return Frame(video.path, (height, width), aspect, (video.height, video.width))
