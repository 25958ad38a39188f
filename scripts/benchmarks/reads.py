"""The readers against each other, on the same file."""

import functools
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median

import vidprep
from benchmarks.clips import Clip, encode_ahead, index_afresh
from benchmarks.contest import START_TO_END, Entry, Result, measure
from benchmarks.peers import READERS
from benchmarks.timing import print_table, spread

PATTERNS = {"frame": 6, "clip:8x4": 2, "uniform:8": 1}  # and the samples for each clip in each round
USUAL, PREPARED = "x264 default", "train-short-gop"
OTHER_CODECS = ("x265 default", "SVT-AV1 default")

_NO_INDEX = "vidprep, with no index"
_FEWER_SAMPLES = 4  # of single frames that take long
_WHOLE_READS = 2
_LONG_SECONDS = 180
_LARGE_SIDE, _SMALL_SIDE = 1080, 224
_LARGE_PATTERNS = {"frame": 3, "clip:8x4": 1, "uniform:8": 1}
_PEERS = [each for each in READERS if each != "vidprep"]

Row = tuple[list[str], Result, str]  # its first cells, its times, and the name of vidprep's among them


def same_file(clips: Sequence[Clip], effort: float) -> None:
    encode_ahead(clips, (USUAL, PREPARED, *OTHER_CODECS))
    cases = [
        (e, reopen, pattern) for e in (USUAL, PREPARED) for reopen in (True, False) for pattern in PATTERNS
    ]
    cases += [(each, True, "frame") for each in OTHER_CODECS]
    rows = (
        (
            [layout, "each sample" if reopen else "once", pattern],
            _on_clips(tuple(clips), layout, pattern, reopen, effort),
            "vidprep",
        )
        for layout, reopen, pattern in cases
    )
    _print("Milliseconds a sample on the same file", ["file", "opened", "pattern"], rows)


def hard_cases(clips: Sequence[Clip], videos: list[Path], work: Path, effort: float) -> None:
    encode_ahead(clips, (USUAL, PREPARED))

    def rows() -> Iterable[Row]:
        for pattern in PATTERNS:
            yield (
                [f"{USUAL}, no index", pattern],
                _on_clips(tuple(clips), USUAL, pattern, True, effort),
                _NO_INDEX,
            )
        long = [_for_all(each.looped(USUAL, _LONG_SECONDS), each.encoded(USUAL)) for each in clips]
        result = measure(long, "frame", _FEWER_SAMPLES * effort, drop_slow=True)
        yield [f"{USUAL}, no index, {_LONG_SECONDS // 60} minutes", "frame"], result, "vidprep"
        yield from _resized(videos, work, effort)

    _print("Milliseconds a sample in the hard cases, opened for each", ["file", "pattern"], rows())


def start_to_end(clips: Sequence[Clip], effort: float) -> None:
    encode_ahead(clips, (USUAL, PREPARED))
    rows = (
        ([layout], _on_clips(tuple(clips), layout, START_TO_END, True, effort), "vidprep")
        for layout in (USUAL, PREPARED)
    )
    _print("Milliseconds to open a clip and read every frame in order", ["file"], rows)


@functools.cache
def _on_clips(clips: tuple[Clip, ...], layout: str, pattern: str, reopen: bool, effort: float) -> Result:
    """The peers never use an index, so one contest serves for the file with it and without."""
    entries = [_for_all(each.encoded(layout)) for each in clips]
    if layout == USUAL and reopen and pattern in PATTERNS:
        for clip, each in zip(clips, entries, strict=True):
            each[_NO_INDEX] = Entry("vidprep", clip.unindexed(layout), clip.encoded(layout))
    samples = _FEWER_SAMPLES if layout in OTHER_CODECS else PATTERNS.get(pattern, _WHOLE_READS)
    # An open reader's time depends on where the last sample left it, so one round says too little.
    return measure(entries, pattern, samples * effort, reopen=reopen, drop_slow=reopen)


def _resized(videos: list[Path], work: Path, effort: float) -> Iterable[Row]:
    """The first 1080p video as it is, indexed."""
    for path in videos:
        with vidprep.open(path) as video:
            if min(video.height, video.width) == _LARGE_SIDE:
                break
    else:
        return
    copy = Path(shutil.copyfile(path, work / path.name))
    index_afresh(copy)
    with vidprep.open(copy, size=_SMALL_SIDE) as video:
        size = video.height, video.width
    for pattern, samples in _LARGE_PATTERNS.items():
        result = measure([_for_all(copy)], pattern, samples * effort, size=size)
        yield [f"{_LARGE_SIDE}p resized to {_SMALL_SIDE}", pattern], result, "vidprep"


def _for_all(path: Path, repeats: Path | None = None) -> dict[str, Entry]:
    return {reader: Entry(reader, path, repeats) for reader in READERS}


def _print(title: str, headings: list[str], rows: Iterable[Row]) -> None:
    faults = []

    def cells(labels: list[str], result: Result, ours: str) -> list[str]:
        faults.extend(f"{', '.join(labels)}: {name} {why}" for name, why in result.faults.items())
        # Through ratios, since a slow peer ran in only one round, and each round has its own samples.
        ours_ms = 1000 * median(each[ours] for each in result.rounds)
        ratios = [[each[name] / each[ours] for each in result.rounds if name in each] for name in _PEERS]
        times = [f"{ours_ms * median(each):.1f}" if each else "-" for each in ratios]
        lead = spread(min(e[name] for name in _PEERS if name in e) / e[ours] for e in result.rounds)
        return [*labels, f"{ours_ms:.1f}", *times, lead]

    title += ", and the speed-up over the fastest peer"
    print_table(title, [*headings, *READERS, "speed-up"], (cells(*each) for each in rows))
    if faults:
        print("\nLeft out:", *faults, sep="\n- ")
