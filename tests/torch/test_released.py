"""What programs and seeds from the first release rely on."""

import pytest
import torch

import vidprep
from vidprep.torch import VideoDataset, collate

# Recorded with commit 901c3df, for items 0 and 3 in epoch 0, and item 3 in epoch 5: the frames, the crop's
# top and left in the resized frame, the flip, and the first number that a transform draws.
RECORDED = [
    (
        {"pattern": "clip:3x4", "size": 60, "flip": True},
        [
            ([25, 29, 33], 0, 18, False, 822),
            ([55, 59, 63], 0, 11, True, 629),
            ([32, 36, 40], 0, 13, False, 358),
        ],
    ),
    (
        {"pattern": "clip:3x4", "size": 90, "crop": (40, 56), "flip": True, "seed": 7, "clips": 2, "snap": 2},
        [
            ([21, 25, 29], 7, 1, False, 578),
            ([77, 81, 85], 19, 10, True, 616),
            ([59, 63, 67], 24, 43, False, 332),
        ],
    ),
    (
        {"pattern": "uniform:3", "crop": 64, "seed": 1},
        [
            ([0, 63, 68], 32, 65, False, 872),
            ([30, 41, 73], 53, 94, False, 939),
            ([0, 49, 89], 56, 76, False, 640),
        ],
    ),
    (
        {"pattern": "fps:1,max=3", "size": (48, 80), "crop": 32, "flip": True, "seed": 2},
        [
            ([29, 62, 96], 3, 37, True, 221),
            ([21, 55, 88], 3, 43, False, 834),
            ([10, 43, 77], 13, 14, False, 656),
        ],
    ),
    (
        {"pattern": "frame", "size": 60, "crop": False, "flip": True, "seed": 3},
        [([95], 0, 0, True, 648), ([98], 0, 0, False, 883), ([15], 0, 0, True, 59)],
    ),
    (
        {"pattern": "clip:3x60", "size": 60, "pad": "loop"},
        [
            ([0, 60, 20], 0, 18, False, 116),
            ([0, 60, 20], 0, 11, False, 140),
            ([0, 60, 20], 0, 13, False, 947),
        ],
    ),
]


@pytest.mark.parametrize(("options", "recorded"), RECORDED)
def test_a_seed_gives_the_frames_and_crops_that_it_always_gave(prepared, options, recorded):
    dataset = VideoDataset(
        prepared, transform=lambda video: (video, torch.randint(1000, ()).item()), **options
    )
    for (item, epoch), (frames, top, left, flip, drawn) in zip(
        [(0, 0), (3, 0), (3, 5)], recorded, strict=True
    ):
        sample = dataset.sample(item, epoch)
        video, number = sample["video"]
        assert (sample["frames"].tolist(), sample["flipped"], number) == (frames, flip, drawn)
        with vidprep.open(sample["path"], size=options.get("size")) as reader:
            crop = (top, left, *video.shape[-2:])
            assert (
                video.numpy() == reader.get_batch(frames, crop=crop, flip=flip, channels_first=True)
            ).all()


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32])  # whose errors have nothing in common
def test_a_transform_may_still_call_view(prepared, dtype):
    def flattened(video):
        return video.add_(1).view(dtype).view(len(video), -1)

    plain = VideoDataset(prepared, "clip:2", size=32)
    dataset = VideoDataset(prepared, "clip:2", size=32, transform=flattened)
    for item in (0, 1):
        assert torch.equal(dataset[item]["video"], flattened(plain[item]["video"]))


def test_samples_and_batches_are_contiguous_after_a_transform(prepared):
    for transform in (None, lambda video: video / 255, lambda video: {"small": video[..., :8, :8] + 1}):
        dataset = VideoDataset(prepared, "clip:2", size=32, transform=transform)
        for video in (dataset[0]["video"], collate(dataset.__getitems__([0, 1]))["video"]):
            assert (video["small"] if isinstance(video, dict) else video).is_contiguous()


def test_a_subclass_keeps_its_own_labels_and_transform(prepared):
    class Relabelled(VideoDataset):
        def __init__(self):
            super().__init__(prepared, size=32)
            self.labels = self.lengths = ["w", "x", "y", "z"]
            self.transform = lambda video: video.float()

        def __getitem__(self, item):
            return super().__getitem__(item)["video"], self.labels[item]

    video, labels = collate(Relabelled().__getitems__([3, 0]))
    assert (video.shape, video.dtype, list(labels)) == ((2, 1, 3, 32, 32), torch.float32, ["z", "w"])
