"""The training job (job.py) against TorchCodec and torchvision, and against the bare decoder."""

import collections
import functools
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

import torch
from torch.utils.data import DataLoader, Dataset

import vidprep
from benchmarks import chart, curves, job
from benchmarks.clips import BASELINE, PLAIN_GOP_2, Clip, encode_ahead
from benchmarks.floor import BareDecoder
from benchmarks.job import PEER_MODES, Draw
from benchmarks.timing import ROUNDS, print_table, spread, take_turns
from vidprep.torch import VideoDataset, loader

_OURS, _PEER = "vidprep", "TorchCodec"
# For each clip in each round.
_SAMPLES, _FLOOR_SAMPLES, _THREAD_SAMPLES, _LOADER_SAMPLES = 8, 24, 16, 48
_WORKERS, _BATCH_SIZE = 2, 8


class Rival(NamedTuple):
    layout: str
    reader: str
    mode: str = ""


def on_one_thread(
    clips: Sequence[Clip], profiles: Sequence[str], work: Path, effort: float, chart_path: str | None
) -> None:
    """The profiles match plain `-g 2`'s drift. The peer reads fast `-g 2`, whatever that file's drift."""

    peers = [Rival(BASELINE, _PEER, each) for each in PEER_MODES]
    rivals = [*(Rival(each, _OURS) for each in (*profiles, BASELINE)), *peers]
    encode_ahead(clips, [*profiles, BASELINE])
    rounds = _time_rivals(clips, rivals, work, effort)
    best = min(peers, key=lambda rival: median(each[rival] for each in rounds))

    def row(rival: Rival) -> list[str]:
        files = {each: each.encoded(rival.layout) for each in clips}
        return [
            Path(rival.layout).stem,
            ", ".join(filter(None, rival[1:])),
            *curves.describe(files),
            f"{1000 * median(each[rival] for each in rounds):.1f}",
            *(spread(each[other] / each[rival] for each in rounds) for other in (best, peers[0])),
        ]

    print_table(
        f"The training job on one thread, in CPU time, at the drift of {PLAIN_GOP_2}. Size is against that",
        [
            "file",
            "reader",
            *curves.HEADINGS,
            "ms a sample",
            f"speed-up over {best.mode}",
            f"over {peers[0].mode}",
        ],
        map(row, rivals),
    )

    def bar(rival: Rival) -> chart.Bar:
        sizes = (
            e.encoded(rival.layout).stat().st_size / e.encoded(PLAIN_GOP_2).stat().st_size for e in clips
        )
        label = ", ".join(filter(None, (Path(rival.layout).stem, rival.mode)))
        speed = 1 / median(each[rival] for each in rounds)
        return chart.Bar(label, rival.reader == _OURS, speed, geometric_mean(sizes))

    if chart_path:
        chart.draw([bar(e) for e in rivals if e.layout != BASELINE or e in (best, peers[0])], chart_path)


def above_the_floor(clips: Sequence[Clip], profile: str, work: Path, effort: float) -> None:
    encode_ahead(clips, [profile])
    files = [each.encoded(profile) for each in schedule(clips, _FLOOR_SAMPLES * effort)]
    dataset, singly = job.dataset_over(files, work), job.dataset_over(files, work)
    draws = job.draws_of(dataset)
    decoders = {each: BareDecoder(vidprep.open(each)) for each in set(files)}
    packets = [decoders[files[each.item]].plan(each.frame_numbers) for each in draws]

    steps = {
        "the bare decoder": lambda batch: [decoders[files[e.item]].decode(packets[e.item]) for e in batch],
        "the whole job": functools.partial(job.batch_of, dataset),
        "the same, a sample at a time": lambda batch: _exhaust(singly[each.item] for each in batch),
    }
    rounds = in_rounds(steps, draws, len(clips), lambda draw: [each([draw]) for each in steps.values()])
    print_table(
        f"The training job on {profile}, above a decoder that is handed the planned packets. CPU time",
        ["step", "ms a sample", "above the bare decoder, %"],
        (
            [
                step,
                f"{1000 * median(each[step] for each in rounds):.2f}",
                spread((100 * (each[step] / each["the bare decoder"] - 1) for each in rounds), 1),
            ]
            for step in steps
        ),
    )


def on_two_threads(clips: Sequence[Clip], profile: str, work: Path, effort: float) -> None:
    """The bare decoder's row shows what the machine allows."""
    dataset, draws, ours, theirs = _mixed(
        clips, profile, job.enough(_THREAD_SAMPLES * effort, len(clips)), work
    )

    @functools.cache
    def bare(path: Path, thread: int) -> BareDecoder:
        return BareDecoder(vidprep.open(path))

    packets = [bare(ours[each.item], 0).plan(each.frame_numbers) for each in draws]
    reads = {
        _OURS: lambda batch: job.batch_of(dataset, batch).shape,
        "the bare decoder": lambda batch: [
            bare(ours[each.item], threading.get_ident()).decode(packets[each.item]) for each in batch
        ],
        f"{_PEER} on {BASELINE}": lambda batch: [
            job.by_video_decoder(theirs[e.item], e).shape for e in batch
        ],
    }
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(2) as two:
        passes = {
            (name, count): lambda _, read=read, pool=pool: _exhaust(pool.map(read, _batches(draws)))
            for name, read in reads.items()
            for count, pool in ((1, one), (2, two))
        }
        _, *rounds = (take_turns(passes, [None]) for _ in range(1 + ROUNDS))  # the first starts the decoders
    print_table(
        f"The training job on {profile}: two threads of one process against one, in wall time",
        ["reader", "samples a second on one", "on two", "speed-up"],
        (
            [
                name,
                *(f"{len(draws) / median(each[name, count] for each in rounds):.1f}" for count in (1, 2)),
                spread(each[name, 1] / each[name, 2] for each in rounds),
            ]
            for name in reads
        ),
    )


def through_a_loader(clips: Sequence[Clip], profile: str, work: Path, effort: float) -> None:
    samples = _WORKERS * job.enough(_LOADER_SAMPLES * effort / _WORKERS + 1, len(clips))
    dataset, draws, _, theirs = _mixed(clips, profile, samples, work)
    loaders = {_OURS: loader(dataset, _BATCH_SIZE, shuffle=False, num_workers=_WORKERS)}
    for mode in PEER_MODES:
        options = {"num_workers": _WORKERS, "persistent_workers": True, "prefetch_factor": 4}
        loaders[f"{_PEER}, {mode}"] = DataLoader(_PeerDataset(mode, theirs, draws), _BATCH_SIZE, **options)
    passes = {name: lambda _, batches=each: _exhaust(batches) for name, each in loaders.items()}
    # The first round starts the workers.
    _, *rounds = (take_turns(passes, [None], before=lambda: dataset.set_epoch(0)) for _ in range(1 + ROUNDS))
    print_table(
        f"The training job through {_WORKERS} workers, in wall time: {profile} against {BASELINE}",
        ["reader", "samples a second", "vidprep's speed-up over it"],
        (
            [
                name,
                f"{len(draws) / median(each[name] for each in rounds):.1f}",
                spread(each[name] / each[_OURS] for each in rounds),
            ]
            for name in loaders
        ),
    )


def schedule(clips: Sequence[Clip], samples: float) -> list[Clip]:
    """Each item's clip, as `in_rounds` takes them: by round, then by clip, with one more to warm up."""
    count = job.enough(samples + 1, ROUNDS * len(clips))
    return [clip for _ in range(ROUNDS) for clip in clips for _ in range(count)]


def in_rounds(
    rivals: Mapping[Hashable, Callable[[Sequence[Draw]], object]],
    draws: Sequence[Draw],
    clip_count: int,
    warm_up: Callable[[Draw], object],
    clock: Callable[[], float] = time.process_time,
) -> list[dict[Hashable, float]]:
    """For each round, each rival's seconds a sample: the geometric mean over the clips. They read batches."""
    count = len(draws) // (ROUNDS * clip_count)
    by_clip = []
    for first in range(0, len(draws), count):
        warm_up(draws[first])
        batches = _batches(draws[first + 1 : first + count])
        seconds = take_turns(rivals, batches, clock=clock)
        by_clip.append({name: each * len(batches) / (count - 1) for name, each in seconds.items()})
    rounds = (by_clip[first : first + clip_count] for first in range(0, len(by_clip), clip_count))
    return [{name: geometric_mean(each[name] for each in one) for name in rivals} for one in rounds]


def _time_rivals(
    clips: Sequence[Clip], rivals: Sequence[Rival], work: Path, effort: float
) -> list[dict[Hashable, float]]:
    """The first rival is vidprep, whose draws all are given."""
    order = schedule(clips, _SAMPLES * effort)
    files = {rival.layout: [each.encoded(rival.layout) for each in order] for rival in rivals}
    datasets = {e.layout: job.dataset_over(files[e.layout], work) for e in rivals if e.reader == _OURS}

    def read(rival: Rival, draws: Sequence[Draw]) -> torch.Tensor | list[torch.Tensor]:
        """The peer is spared stacking its samples."""
        if rival.reader == _OURS:
            return job.batch_of(datasets[rival.layout], draws)
        return [PEER_MODES[rival.mode](files[rival.layout][each.item], each) for each in draws]

    def check(draw: Draw) -> None:
        with vidprep.open(files[BASELINE][draw.item]) as video:
            whole = draw._replace(box=(0, 0, video.height, video.width))  # which RandomCrop cannot misplace
        for rival in rivals:
            own = whole if rival.reader == _PEER else draw
            expected = job.by_video_decoder(files[rival.layout][draw.item], own)
            job.require_same(f"{rival} on {order[draw.item].name}", read(rival, [own])[0], expected)

    reads = {each: functools.partial(read, each) for each in rivals}
    return in_rounds(reads, job.draws_of(datasets[rivals[0].layout]), len(clips), check)


def _mixed(
    clips: Sequence[Clip], profile: str, samples: int, work: Path
) -> tuple[VideoDataset, list[Draw], list[Path], list[Path]]:
    """A dataset that cycles through the clips, its draws, and each item's file for us and for the peer."""
    encode_ahead(clips, [profile, BASELINE])
    ours, theirs = ([each.encoded(layout) for each in clips] * samples for layout in (profile, BASELINE))
    dataset = job.dataset_over(ours, work)
    return dataset, job.draws_of(dataset), ours, theirs


def _batches(draws: Sequence[Draw]) -> list[Sequence[Draw]]:
    return [draws[first : first + _BATCH_SIZE] for first in range(0, len(draws), _BATCH_SIZE)]


def _exhaust(results: Iterable[object]) -> None:
    collections.deque(results, maxlen=0)


class _PeerDataset(Dataset[torch.Tensor]):
    def __init__(self, mode: str, files: list[Path], draws: list[Draw]) -> None:
        self._mode, self._files, self._draws = mode, files, draws

    def __len__(self) -> int:
        return len(self._draws)

    def __getitem__(self, item: int) -> torch.Tensor:
        """With the channels last in its shape too, so that collating is a plain copy."""
        return PEER_MODES[self._mode](self._files[item], self._draws[item]).permute(0, 2, 3, 1)
