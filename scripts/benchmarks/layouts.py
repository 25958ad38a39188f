"""What each profile costs for each access pattern, without cropping or resizing."""

from collections.abc import Sequence

from benchmarks.clips import BASELINE, PLAIN_GOP_2, Clip, encode_ahead
from benchmarks.contest import Entry, measure
from benchmarks.timing import print_table, spread

PATTERNS = {"frame": 16, "clip:8x4": 4, "uniform:8": 3}  # and the samples for each clip in each round


def layouts(clips: Sequence[Clip], profiles: Sequence[str], effort: float) -> None:
    readers = {BASELINE: "TorchCodec"} | dict.fromkeys(profiles, "vidprep")
    encode_ahead(clips, list(readers))
    entries = [{layout: Entry(by, each.encoded(layout)) for layout, by in readers.items()} for each in clips]
    results = [measure(entries, pattern, samples * effort) for pattern, samples in PATTERNS.items()]
    if faults := [fault for each in results for fault in each.faults.values()]:
        raise SystemExit(f"TorchCodec {faults[0]}")
    print_table(
        f"Speed-up over TorchCodec on {BASELINE}, at the drift of {PLAIN_GOP_2}",
        ["profile", *PATTERNS],
        (
            [profile, *(spread(each[BASELINE] / each[profile] for each in one.rounds) for one in results)]
            for profile in profiles
        ),
    )
