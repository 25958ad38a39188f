"""The training job: 16 frames at stride 4, one random resized crop to 224 and a flip, from a closed file."""

import math
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torchcodec.decoders import ColorConverter, Demuxer, VideoDecoder
from torchcodec.transforms import RandomCrop
from torchvision.transforms.v2 import functional

from vidprep.index.lookup import INDEX_SUFFIX
from vidprep.read.pool import ReaderPool
from vidprep.torch import VideoDataset, collate

PATTERN, SIDE, SCALE = "clip:16x4", 224, (0.3, 1.0)

_KEYFRAME_FLAG = 1  # AV_PKT_FLAG_KEY

torch.set_num_threads(1)


class Draw(NamedTuple):
    """A sample's random choices, so that every rival does the same work."""

    item: int
    frame_numbers: list[int]
    box: tuple[int, int, int, int]  # top, left, height, width
    flip: bool


def dataset_over(files: Sequence[Path], work: Path, **options: Any) -> VideoDataset:
    """Item N is a hard link to `files[N]`. A pass in order opens each anew, as in a dataset of real size."""
    folder = Path(tempfile.mkdtemp(dir=work))
    links, first_links = [], {}
    for item, file in enumerate(files):
        link = folder / f"{item:05}.mp4"
        first = first_links.setdefault(file, link)
        for suffix in ("", INDEX_SUFFIX):
            if first != link and os.path.exists(f"{first}{suffix}"):
                os.link(f"{first}{suffix}", f"{link}{suffix}")
            elif os.path.exists(f"{file}{suffix}"):
                shutil.copyfile(f"{file}{suffix}", f"{link}{suffix}")
        links.append(link)
    return VideoDataset(links, PATTERN, size=SIDE, flip=True, **({"scale": SCALE} | options))


def enough(samples: float, groups: int) -> int:
    """The samples for each group, raised until a pass over all cannot find a reader still open."""
    return max(math.ceil(samples), ReaderPool.capacity // groups + 2)


def draws_of(dataset: VideoDataset) -> list[Draw]:
    samples = (dataset[item] for item in range(len(dataset)))
    return [
        Draw(each["item"], each["frames"].tolist(), tuple(each["crop_box"].int().tolist()), each["flipped"])
        for each in samples
    ]


def batch_of(dataset: VideoDataset, draws: Sequence[Draw]) -> torch.Tensor:
    """As a DataLoader's worker makes it."""
    return collate(dataset.__getitems__([each.item for each in draws]))["video"]


def require_same(name: str, given: torch.Tensor, expected: torch.Tensor, least_db: float = 38) -> None:
    """Each frame must match, within what two implementations of one resize differ by."""
    errors = (given.float() - expected.float()).square().mean(dim=(1, 2, 3))
    if given.shape != expected.shape or errors.max() > 255**2 / 10 ** (least_db / 10):
        raise SystemExit(f"{name} gives other pixels: the mean squared errors are {errors.tolist()}")


def by_video_decoder(path: Path, draw: Draw) -> torch.Tensor:
    """As TorchCodec's tutorials do it. Its frames are channels-last, on which torchvision is fastest."""
    frames = VideoDecoder(path, seek_mode="approximate").get_frames_at(draw.frame_numbers).data
    return _resized(functional.crop(frames, *draw.box), draw.flip)


def _cropping_in_decoder(path: Path, draw: Draw) -> torch.Tensor:
    """It places the box itself. Its own `Resize` is slower than torchvision's."""
    decoder = VideoDecoder(path, seek_mode="approximate", transforms=[RandomCrop(draw.box[2:])])
    return _resized(decoder.get_frames_at(draw.frame_numbers).data, draw.flip)


def _by_packets(path: Path, draw: Draw) -> torch.Tensor:
    """A hand-written loop that never seeks or flushes. It is right only for files without B-frames."""
    demuxer, converter = Demuxer(path), ColorConverter()
    decoder = demuxer.streams[0].make_decoder()
    needed, since_keyframe = [], []
    for number, packet in zip(range(draw.frame_numbers[-1] + 1), demuxer, strict=False):
        if packet.flags & _KEYFRAME_FLAG:
            since_keyframe = []
        since_keyframe.append((number, packet))
        if number in draw.frame_numbers:
            needed += since_keyframe
            since_keyframe = []

    def decoded() -> Any:
        for _, packet in needed:
            yield from decoder.decode(packet)
        yield from decoder.drain()

    crops = torch.empty((len(draw.frame_numbers), *draw.box[2:], 3), dtype=torch.uint8).permute(0, 3, 1, 2)
    for (number, _), frame in zip(needed, decoded(), strict=True):
        if number in draw.frame_numbers:
            crops[draw.frame_numbers.index(number)] = functional.crop(
                converter.convert(frame).data, *draw.box
            )
    return _resized(crops, draw.flip)


def _resized(frames: torch.Tensor, flip: bool) -> torch.Tensor:
    frames = functional.resize(frames, [SIDE, SIDE], antialias=True)
    return functional.horizontal_flip(frames) if flip else frames


#: The ways to do the job with TorchCodec and torchvision. Exact seeking only adds a scan of the file.
PEER_MODES: dict[str, Callable[[Path, Draw], torch.Tensor]] = {
    "VideoDecoder": by_video_decoder,
    "VideoDecoder with RandomCrop": _cropping_in_decoder,
    "packet decoder": _by_packets,
}
