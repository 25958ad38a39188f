"""Size, evenness of quality and read time of each profile, at equal PSNR."""

import bisect
import contextlib
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

import av
import numpy as np

import vidprep
from benchmarks.clips import BASELINE, LEROBOT, Clip, encode_ahead, psnr
from benchmarks.contest import Entry, measure
from benchmarks.timing import print_table, spread
from vidprep import api
from vidprep.index.base import REFERENCED
from vidprep.index.scan import scan_fully
from vidprep.storage.source import open_source

PATTERNS = {"frame": 16, "clip:8x4": 4, "uniform:8": 3}  # and the samples for each clip in each round


def layouts(clips: Sequence[Clip], profiles: Sequence[str], effort: float) -> None:
    readers = {BASELINE: "TorchCodec", LEROBOT: "TorchCodec"} | dict.fromkeys(profiles, "vidprep")
    encode_ahead(clips, list(readers))
    entries = [{layout: Entry(by, each.encoded(layout)) for layout, by in readers.items()} for each in clips]
    rounds = {}
    for pattern, samples in PATTERNS.items():
        result = measure(entries, pattern, samples * effort)
        if result.faults:
            raise SystemExit(f"TorchCodec {next(iter(result.faults.values()))}")
        rounds[pattern] = result.rounds

    def sizes(layout: str, against: str) -> list[float]:
        return [each.size_bytes(layout) / each.size_bytes(against) for each in clips]

    def compared(layout: str, against: str) -> list[str]:
        ratios = sizes(layout, against)
        speeds = [spread(each[against] / each[layout] for each in times) for times in rounds.values()]
        return [f"{geometric_mean(ratios):.3f} ({min(ratios):.2f}-{max(ratios):.2f})", *speeds]

    print_table(
        f"Size, speed-up over {BASELINE} read by TorchCodec, and evenness, at equal PSNR",
        ["layout", "reader", "size", *PATTERNS, "worst frame type, dB below the mean"],
        [[each, by, *compared(each, BASELINE), _evenness(clips, each)] for each, by in readers.items()],
    )
    if av1 := [each for each in profiles if api.load_profile(each).codec == "av1"]:
        print_table(
            f"Size, and speed-up over {LEROBOT} read by TorchCodec, at equal PSNR",
            ["profile", "size", *PATTERNS],
            [[each, *compared(each, LEROBOT)] for each in av1],
        )


def _evenness(clips: Sequence[Clip], layout: str) -> str:
    """How far the worst frame type of any clip lies below that clip's PSNR."""
    drops = []
    for clip in clips:
        errors, types = (
            clip.errors(clip.encoded(layout)),
            np.array(frame_types(clip.encoded(layout), layout)),
        )
        drops += [(psnr(errors) - psnr(errors[types == each]), each, clip.name) for each in set(types)]
    return "{:.2f} ({}, {})".format(*max(drops))


def frame_types(path: Path, layout: str) -> list[str]:
    with vidprep.open(path) as video:
        if video.codec == "av1":
            run = 2 if layout == LEROBOT else api.load_profile(layout).b_frames + 1
            keyframes = video.keyframes
            places = (each - keyframes[bisect.bisect(keyframes, each) - 1] for each in range(len(video)))
            return [f"layer {_layer(each, run)}" if each else "I" for each in places]
    with av.open(str(path)) as container:
        types = [av.video.frame.PictureType(each.pict_type).name for each in container.decode(video=0)]
    with contextlib.closing(open_source(path)) as source:
        index = scan_fully(source)
        flags = [index.picture(index.frame(number).position).flags for number in range(len(types))]
    return [
        kind if kind != "B" else "referenced B" if each & REFERENCED else "unreferenced B"
        for kind, each in zip(types, flags, strict=True)
    ]


def _layer(place: int, run: int) -> int:
    """Of the frame so far into its GOP, in pyramids of `run` frames: 0 ends one, and 1 is its middle."""
    return max(0, run.bit_length() - (place & -place).bit_length())
