"""Prepared video to batches on a GPU: NVDEC against TorchCodec's use of it, and against the CPU's cores."""

import functools
import os
import random
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torchcodec.decoders import VideoDecoder
from torchvision.transforms import v2

import vidprep
from benchmarks.timing import ROUNDS, print_table, spread, take_turns
from vidprep import api
from vidprep.machine import usable_cpus
from vidprep.read.patterns import parse_pattern
from vidprep.torch import VideoDataset, loader, normalize

DEVICE = "cuda"
_PROFILES = ("train-short-gop", "train-hevc")
_BATCH_SIZE = 16
_CLIPS = 128  # a round, from open readers
_FILES = 512  # an epoch; more than a dataset keeps open
_PEER_THREADS = (8, 16)  # the peer's best of these counts

Rival = Callable[[Any], object]


def on_a_gpu(videos: list[Path], work: Path) -> None:
    torch.set_num_threads(1)
    print(torch.cuda.get_device_name())
    largest = max(videos, key=lambda each: vidprep.open(each).height)

    def prepare(profile: str, size: str) -> str:
        return api.transcode(largest, work / profile / size, profile=profile, overrides={"size": size})[
            0
        ].output

    kinds = [(profile, size) for size in ("1920x1080", "640x360") for profile in _PROFILES]
    with ThreadPoolExecutor() as pool:
        paths = dict(zip(kinds, pool.map(prepare, *zip(*kinds, strict=True)), strict=True))
    print_table(
        "clip:8x4 from open readers, normalised",
        ["profile", "size", "frames a second", "over TorchCodec on CUDA"],
        ([*kind, *_open_readers(path)] for kind, path in paths.items()),
    )
    print_table(
        "The training job",
        ["profile", "size", "clips a second", "over TorchCodec on CUDA", f"over {usable_cpus()} CPU workers"],
        ([*kind, *_training_job(path)] for kind, path in paths.items()),
    )


def _open_readers(path: str) -> list[str]:
    readers = threading.local()

    def ours(numbers: list[int]) -> None:
        if not hasattr(readers, "video"):
            readers.video = vidprep.open(path, device=DEVICE, fallback=False)
        normalize(readers.video.get_batch(numbers, channels_first=True))

    def theirs(numbers: list[int]) -> None:
        if not hasattr(readers, "decoder"):
            readers.decoder = _peer_decoder(path)
        normalize(readers.decoder.get_frames_at(numbers).data)

    rounds = _rounds({"NVDEC": _on_threads(ours, 8), **_peers(theirs)}, _clips(path, "clip:8x4", _CLIPS))
    return [spread((8 * _CLIPS / each["NVDEC"] for each in rounds), 0), _over_peers(rounds)]


def _training_job(path: str) -> list[str]:
    folder = Path(path).with_name("links")
    folder.mkdir()
    for number in range(_FILES):
        os.link(path, folder / f"{number}.mp4")
    dataset = functools.partial(VideoDataset, folder, "clip:16x4", size=224, scale=(0.3, 1.0), flip=True)
    augment = v2.Compose([v2.RandomResizedCrop(224, (0.3, 1.0)), v2.RandomHorizontalFlip()])

    def epoch(batches: Any) -> Rival:
        return lambda _: [each["video"].shape for each in batches]

    rivals = {
        "NVDEC": epoch(loader(dataset(device=DEVICE, fallback=False), _BATCH_SIZE)),
        "CPU": epoch(loader(dataset(), _BATCH_SIZE, num_workers=usable_cpus(), device=DEVICE)),
        **_peers(lambda numbers: augment(_peer_decoder(path).get_frames_at(numbers).data).shape),
    }
    rounds = _rounds(rivals, _clips(path, "clip:16x4", _FILES))
    return [
        spread((_FILES / each["NVDEC"] for each in rounds), 0),
        _over_peers(rounds),
        spread(each["CPU"] / each["NVDEC"] for each in rounds),
    ]


def _peer_decoder(path: str) -> VideoDecoder:
    decoder = VideoDecoder(path, device=DEVICE, seek_mode="approximate")
    assert not decoder.cpu_fallback, decoder.cpu_fallback
    return decoder


def _peers(read: Rival) -> dict[str, Rival]:
    return {f"TorchCodec {count}": _on_threads(read, count) for count in _PEER_THREADS}


def _over_peers(rounds: Sequence[Mapping[str, float]]) -> str:
    return spread(
        min(each[f"TorchCodec {count}"] for count in _PEER_THREADS) / each["NVDEC"] for each in rounds
    )


def _on_threads(read: Rival, count: int) -> Rival:
    """Each thread has a CUDA stream of its own."""
    pool = ThreadPoolExecutor(count, initializer=lambda: torch.cuda.set_stream(torch.cuda.Stream()))
    return lambda clips: list(pool.map(read, clips))


def _clips(path: str, pattern: str, count: int) -> list[list[int]]:
    frames, rng = len(vidprep.open(path)), random.Random(0)
    return [parse_pattern(pattern).sample(frames, 0, rng) for _ in range(count)]


def _rounds(rivals: Mapping[str, Rival], clips: list[list[int]]) -> list[dict[str, float]]:
    """Each rival's seconds until the GPU has finished. A first round starts the decoders and workers."""

    def finished(rival: Rival) -> Rival:
        return lambda clips: (rival(clips), torch.cuda.synchronize())

    waiting = {name: finished(each) for name, each in rivals.items()}
    return [take_turns(waiting, [clips]) for _ in range(1 + ROUNDS)][1:]
