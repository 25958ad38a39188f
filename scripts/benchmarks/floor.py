"""The reader's time above that of a bare decoder, which is given exactly the planned pictures."""

import random
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean, median

import av

import vidprep
from benchmarks.clips import Clip, encode_ahead
from benchmarks.contest import samples_of
from benchmarks.timing import ROUNDS, print_table, spread, take_turns
from benchmarks.truth import truth_of
from vidprep.index.model import MARKED
from vidprep.media.decode import Decoder
from vidprep.read.plan import join_runs, needed_positions, plan_runs
from vidprep.read.video import index_behind

LAYOUTS = {"train-short-gop": 1, "train-compact": 1, "x264 default": 0.5}  # and a factor on the samples
PATTERNS = {"frame": 16, "clip:8x4": 4, "uniform:8": 2}  # and the samples for each clip in each round

Runs = list[list[av.Packet]]  # a packet's pts is the number of its frame


class BareDecoder:
    """FFmpeg's decoder, set up as the reader's is, with none of the reader's code around it."""

    def __init__(self, video: vidprep.Video) -> None:
        self._index, self._bytes = index_behind(video), Path(video.path).read_bytes()
        self._context = Decoder(self._index.info.setup)._context
        self._scaler = av.video.reformatter.VideoReformatter()

    def plan(self, numbers: list[int]) -> Runs:
        runs = []
        for run in join_runs(self._index, plan_runs(self._index, numbers)):
            packets, parameters_id = [], None
            for position in needed_positions(self._index, run.root, run.targets.values()):
                picture = self._index.picture(position)
                data = self._bytes[picture.offset_bytes : picture.offset_bytes + picture.size_bytes]
                if picture.parameters_id != parameters_id:
                    parameters_id = picture.parameters_id
                    data = self._index.info.parameter_sets[parameters_id] + data
                packet = av.Packet(len(data))
                packet.update(data)
                packet.pts, packet.is_keyframe = picture.frame_number, bool(picture.flags & MARKED)
                packets.append(packet)
            runs.append(packets)
        return runs

    def decode(self, runs: Runs) -> None:
        for _ in self._frames(runs):
            pass

    def convert(self, runs: Runs, numbers: list[int]) -> tuple[list[object], float]:
        """The frames as RGB, and the seconds that converting them took as they left the decoder."""
        converted, seconds = {}, 0.0
        for frame in self._frames(runs):
            if frame.pts in numbers:
                began = time.perf_counter()
                rgb = self._scaler.reformat(frame, format="rgb24", threads=1)
                seconds += time.perf_counter() - began
                converted[frame.pts] = rgb.to_ndarray().copy()
                del rgb  # so that the next conversion finds its memory warm
        return [converted[each] for each in numbers], seconds

    def _frames(self, runs: Runs) -> Iterator[av.VideoFrame]:
        for packets in runs:
            for packet in (*packets, None):
                yield from self._context.decode(packet)
            self._context.flush_buffers()


def above_the_floor(clips: Sequence[Clip], profiles: Sequence[str] | None, effort: float) -> None:
    layouts = dict.fromkeys(profiles, 1) if profiles else LAYOUTS
    encode_ahead(clips, list(layouts))
    rows = []
    for layout, factor in layouts.items():
        for pattern, samples in PATTERNS.items():
            rng = random.Random(0)
            by_clip = [
                _measure(each.encoded(layout), pattern, samples * factor * effort, rng) for each in clips
            ]
            rounds = [
                {name: geometric_mean(each[name] for each in one) for name in one[0]}
                for one in zip(*by_clip, strict=True)
            ]
            above = spread((100 * (each["reader"] / each["floor"] - 1) for each in rounds), 1)
            parts = [spread((100 * e[name] / e["floor"] for e in rounds), 1) for name in ("opening", "RGB")]
            rows.append([layout, pattern, f"{1000 * median(e['floor'] for e in rounds):.2f}", above, *parts])
    print_table(
        "The reader, opened for each sample, above the bare decoder. All shares are of the floor",
        ["file", "pattern", "floor, ms", "above it, %", "opening, %", "bare RGB conversion, %"],
        rows,
    )


def _measure(path: Path, pattern: str, samples: float, rng: random.Random) -> list[dict[str, float]]:
    def read(sample: tuple[list[int], Runs]) -> object:
        with vidprep.open(path) as video:
            return video.get_batch(sample[0])

    def check(name: str, sample: tuple[list[int], Runs], frames: object) -> None:
        if frames is not None and not truth_of(path, None).shows(sample[0], frames):
            raise SystemExit(f"the {name} gives other frames for {sample[0]} of {path}")

    rounds = []
    with vidprep.open(path) as video:
        bare = BareDecoder(video)
        rivals = {
            "floor": lambda sample: bare.decode(sample[1]),
            "reader": read,
            "opening": lambda _: vidprep.open(path).close(),
        }
        bare.convert(bare.plan([0]), [0])
        read(([0], []))
        for _ in range(ROUNDS):
            drawn = [(each, bare.plan(each)) for each in samples_of(path, pattern, samples, rng)]
            rgb_seconds = 0.0
            for numbers, runs in drawn:
                frames, seconds = bare.convert(runs, numbers)
                check("bare decoder", (numbers, runs), frames)
                rgb_seconds += seconds
            rounds.append(take_turns(rivals, drawn, after=check) | {"RGB": rgb_seconds / len(drawn)})
    return rounds
