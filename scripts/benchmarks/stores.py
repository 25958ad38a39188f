"""Random clips of long videos from S3, against TorchCodec over fsspec. The proxy delays and counts."""

import functools
import os
import random
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean, median
from typing import Any, NamedTuple

import fsspec.caching
import s3fs
import torch
from torch.utils.data import DataLoader, Dataset
from torchcodec.decoders import VideoDecoder
from torchcodec.transforms import Resize

import vidprep
from benchmarks.clips import BASELINE, Clip, encode_ahead
from benchmarks.timing import ROUNDS, print_table, spread
from tests import s3
from tests.proxy import proxying_apart
from vidprep import api
from vidprep.read.patterns import parse_pattern
from vidprep.read.pool import ReaderPool
from vidprep.torch import VideoDataset

PROFILE, PATTERN, SIDE = "train-short-gop", "clip:8x4", 224
DELAY_SECONDS, VIDEO_SECONDS = 0.02, 180
WORKERS, COPIES = 2, 2
_FINALISTS = 2
_KIB = 1024


class Setting(NamedTuple):
    """Of the peer."""

    cache_type: str
    block_bytes: int
    seek_mode: str = "approximate"

    def __str__(self) -> str:
        block = "" if self.cache_type == "none" else f" {self.block_bytes // _KIB} KiB"
        return f"{self.cache_type}{block}, {self.seek_mode}"


#: These keep one stretch of a file. The others would soon hold all of so few videos, if those stayed open.
_FORGETFUL = [
    Setting("none", 64 * _KIB),
    *(Setting("readahead", size * _KIB) for size in (128, 256, 512, 1024)),
    Setting("bytes", 512 * _KIB),
]
_RETENTIVE = [
    *(Setting("blockcache", size * _KIB) for size in (256, 1024)),
    Setting("background", 256 * _KIB),
]


class Batch(NamedTuple):
    videos: list[int]
    seed: int
    at_once: bool
    setting: Setting | None


class Cost(NamedTuple):
    """Of a sample."""

    seconds: float
    requests: float
    bytes: float


def from_a_store(clips: Sequence[Clip]) -> None:
    encode_ahead(clips, [PROFILE])
    os.environ.pop("VIDPREP_STORAGE_CACHE", None)
    with s3.serving() as server, proxying_apart(server.port, DELAY_SECONDS) as proxy:
        os.environ["AWS_ENDPOINT_URL"] = proxy.endpoint()
        bucket, long = s3.Bucket(server, proxy), [*clips] * COPIES
        ours, theirs = (
            [bucket.put(f"{name}/{n}.mp4", each.looped(layout, VIDEO_SECONDS)) for n, each in enumerate(long)]
            for name, layout in (("ours", PROFILE), ("theirs", BASELINE))
        )
        facts = [_Facts.of(url, clip) for url, clip in zip(theirs, long, strict=True)]
        rows = []
        for keeps_open in (False, True):
            our_loader, their_loader = (
                _Loader(each, len(long), proxy)
                for each in (_Ours(ours, keeps_open), _Peer(facts, keeps_open))
            )
            rows += _compare(our_loader, their_loader, keeps_open)
        title = (
            f"{PATTERN} of {VIDEO_SECONDS} s videos from {server.name}, "
            f"{DELAY_SECONDS * 1000:.0f} ms a request: {PROFILE} / TorchCodec on {BASELINE}"
        )
        headings = ["opened", "a batch is read", "samples a second", "speed-up", "requests", "kB"]
        print_table(title, [*headings, "share of bytes", "of its thriftiest", "the peer's setting"], rows)
        _cold_frames(clips, bucket)


def _compare(ours: "_Loader", peer: "_Loader", keeps_open: bool) -> list[list[str]]:
    """The peer's settings are tried on a few samples. The fastest go on, and each round's best counts."""
    for each in (ours, peer):
        each.measure(True, _FORGETFUL[1], 0)  # starts the workers, and opens every video in each
    settings = _FORGETFUL if keeps_open else _FORGETFUL + _RETENTIVE
    trials = {
        at_once: {each: peer.measure(at_once, each, 1, videos=None if at_once else 3) for each in settings}
        for at_once in (False, True)
    }
    _try_exact_seeks(peer, trials, keeps_open)
    rivals = [(ours, at_once, None) for at_once in trials]
    for at_once, costs in trials.items():
        rivals += [(peer, at_once, each) for each in sorted(costs, key=costs.__getitem__)[:_FINALISTS]]
    results: dict[tuple[bool, Setting | None], list[Cost]] = {}
    for number in range(ROUNDS):
        for loader, at_once, setting in random.Random(number).sample(rivals, len(rivals)):
            cost = loader.measure(at_once, setting, 2 + 2 * number + at_once, batches=3 if at_once else 1)
            results.setdefault((at_once, setting), []).append(cost)

    least_bytes = min(each.bytes for each in trials[True].values())
    rows = []
    for we, they in ((True, False), (False, False), (True, True)):
        finalists = {key[1]: costs for key, costs in results.items() if key[0] == they and key[1]}
        winner = min(finalists, key=lambda each: median(cost.seconds for cost in finalists[each]))
        best = [min(costs).seconds for costs in zip(*finalists.values(), strict=True)]
        our, their = (
            Cost(*map(fmean, zip(*each, strict=True))) for each in (results[we, None], finalists[winner])
        )
        rows.append(
            [
                "once" if keeps_open else "each sample",
                " / ".join("at once" if each else "in turn" for each in (we, they)),
                f"{1 / median(each.seconds for each in results[we, None]):.0f} / {1 / median(best):.0f}",
                spread(a / b.seconds for a, b in zip(best, results[we, None], strict=True)),
                f"{our.requests:.1f} / {their.requests:.1f}",
                f"{our.bytes / 1000:.0f} / {their.bytes / 1000:.0f}",
                f"{our.bytes / their.bytes:.2f}",
                f"{our.bytes / min(least_bytes, their.bytes):.2f}",
                str(winner),
            ]
        )
    return rows


def _try_exact_seeks(peer: "_Loader", trials: dict[bool, dict[Setting, Cost]], keeps_open: bool) -> None:
    """They download the whole file on opening it, which is not timed where it then stays open."""
    whole = Setting("readahead", 8192 * _KIB, "exact")
    if not keeps_open:
        trials[False][whole] = peer.measure(False, whole, 1, videos=1)
        return
    peer.measure(True, whole, 0)
    for at_once, costs in trials.items():
        exact = min(costs, key=costs.__getitem__)._replace(seek_mode="exact")
        costs[exact] = peer.measure(at_once, exact, 1, videos=None if at_once else 3)


def _cold_frames(clips: Sequence[Clip], bucket: s3.Bucket) -> None:
    rows = []
    for number, clip in enumerate(clips):
        (made,) = api.transcode(
            clip.looped(BASELINE, 60), clip.reference.with_name("minute"), profile=PROFILE
        )
        with open(made.output, "rb") as file:
            url = bucket.put(f"minute/{number}.mp4", file.read())
        totals = []
        for frame in random.Random(number).sample(range(made.frames), 20):
            bucket.proxy.take_totals()
            with vidprep.open(url) as video:
                video[frame]
            totals.append(bucket.proxy.take_totals())
        requests, shares = zip(*((count, 100 * size / made.bytes) for count, size in totals), strict=True)
        rows.append([f"{made.bytes / 1e6:.1f}", spread(requests, 0), spread(shares, 1)])
    title = "Opening a prepared video of one minute, and reading one frame; the range is over 20 frames"
    print_table(title, ["the file, MB", "requests", "% of the file"], rows)


class _Loader:
    """A DataLoader whose workers last, and are told with each batch how to read it."""

    def __init__(self, dataset: Dataset[torch.Tensor], videos: int, proxy: Any) -> None:
        self._videos, self._proxy = videos, proxy
        self._batches: list[Batch] = []
        self._loader = DataLoader(
            dataset, None, sampler=self._batches, num_workers=WORKERS, persistent_workers=True
        )

    def measure(
        self, at_once: bool, setting: Setting | None, seed: int, batches: int = 1, videos: int | None = None
    ) -> Cost:
        """Each worker reads so many batches, of one sample from each video or from the first few."""
        numbers = list(range(self._videos))[:videos]
        self._batches[:] = [
            Batch(numbers, 100 * seed + n, at_once, setting) for n in range(WORKERS * batches)
        ]
        self._proxy.take_totals()
        began = time.perf_counter()
        count = sum(len(each) for each in self._loader)
        return Cost(*(each / count for each in (time.perf_counter() - began, *self._proxy.take_totals())))


class _Ours(Dataset[torch.Tensor]):
    def __init__(self, urls: list[str], keeps_open: bool) -> None:
        self._clips = VIDEO_SECONDS // 2
        self._dataset = VideoDataset(urls, PATTERN, size=SIDE, clips=self._clips)
        self._capacity = ReaderPool.capacity if keeps_open else 0

    def __getitem__(self, batch: Batch) -> torch.Tensor:
        ReaderPool.capacity = self._capacity  # in this worker only
        places = random.Random(batch.seed)
        items = [number * self._clips + places.randrange(self._clips) for number in batch.videos]
        samples = self._dataset.__getitems__(items) if batch.at_once else [self._dataset[n] for n in items]
        return torch.stack([each["video"] for each in samples])


class _Facts(NamedTuple):
    """What the peer is told for nothing. With the size it needs no request to open an object."""

    url: str
    size_bytes: int
    frames: int
    resized: tuple[int, int]

    @classmethod
    def of(cls, url: str, clip: Clip) -> "_Facts":
        with vidprep.open(clip.looped(PROFILE, VIDEO_SECONDS), size=SIDE) as video:
            return cls(url, clip.looped(BASELINE, VIDEO_SECONDS).stat().st_size, len(video), video.shape[1:3])


class _Peer(Dataset[torch.Tensor]):
    def __init__(self, videos: list[_Facts], keeps_open: bool) -> None:
        self._videos, self._keeps_open = videos, keeps_open
        self._opened: dict[tuple[int, str], tuple[Any, VideoDecoder]] = {}

    @functools.cached_property
    def _store(self) -> s3fs.S3FileSystem:
        return s3fs.S3FileSystem(config_kwargs={"max_pool_connections": 64})

    @functools.cached_property
    def _threads(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(len(self._videos))

    def __getitem__(self, batch: Batch) -> torch.Tensor:
        read = functools.partial(self._read, self._store, batch)
        return torch.stack(list((self._threads.map if batch.at_once else map)(read, batch.videos)))

    def _read(self, store: s3fs.S3FileSystem, batch: Batch, number: int) -> torch.Tensor:
        video, (cache_type, block_bytes, mode) = self._videos[number], batch.setting
        if (number, mode) in self._opened:
            file, decoder = self._opened[number, mode]
            file.cache = fsspec.caching.caches[cache_type](block_bytes, file._fetch_range, file.size)
        else:
            file = store.open(video.url, block_size=block_bytes, cache_type=cache_type, size=video.size_bytes)
            decoder = VideoDecoder(file, seek_mode=mode, transforms=[Resize(video.resized)])
            if self._keeps_open:
                self._opened[number, mode] = file, decoder
        dice = random.Random(f"{batch.seed} {number}")
        frames = decoder.get_frames_at(parse_pattern(PATTERN).sample(video.frames, 0, dice)).data
        top, left = (dice.randint(0, side - SIDE) for side in video.resized)
        return frames[..., top : top + SIDE, left : left + SIDE]
