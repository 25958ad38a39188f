"""Turns the facts about a video into findings that hold whatever reads it."""

from collections.abc import Iterator

from vidprep.commands.check.facts import Facts, Ranges
from vidprep.commands.check.findings import Finding, finding
from vidprep.errors import CutOffError, MissingObjectError, StorageError, VidprepError
from vidprep.hardware import CODEC_TITLES
from vidprep.media.endings import Ending
from vidprep.media.format import TRANSFER_PQ
from vidprep.media.shape import Shape
from vidprep.text import count_text, list_text, number_text

_MAX_RANGES_IN_MESSAGE = 6
_MAX_RANGES = 100
_MAX_SHAPES_IN_MESSAGE = 4
_DURATION_SLACK_SECONDS = 0.5  # a duration covers the sound too, which often runs on for a moment
_CODEC_TITLES = CODEC_TITLES | {
    "mpeg1video": "MPEG-1",
    "mpeg2video": "MPEG-2",
    "mpeg4": "MPEG-4",
    "prores": "ProRes",
    "theora": "Theora",
    "webp": "WebP",
}
_TURNS = ("", "turned 90° counter-clockwise", "turned 180°", "turned 90° clockwise")


def judge(facts: Facts) -> list[Finding]:
    return [*_end(facts), *_integrity(facts), *_header(facts), *_times(facts), *_picture(facts)]


def judge_error(path: str, error: VidprepError, *, is_crash: bool = False) -> Finding:
    """The finding for a file that does not open, or that killed its worker."""
    if is_crash:
        code = "crashed"
    elif isinstance(error, StorageError) and not isinstance(error, MissingObjectError):
        code = "unreachable"
    else:
        code = "truncated" if isinstance(error, CutOffError) else "unreadable"
    cause = error.cause if error.path in (None, str(path)) else f"{error.path}: {error.cause}"
    return finding(code, cause, error.remedy or "")


def codec_text(codec: str) -> str:
    return _CODEC_TITLES.get(codec, codec.upper())


def format_text(shape: Shape) -> str:
    chroma = ":".join(shape.chroma) if shape.chroma.isdigit() else shape.chroma
    return f"{shape.bit_depth}-bit {chroma}"


def _end(facts: Facts) -> Iterator[Finding]:
    cut, is_ragged = f"cut off after {facts.frames:,}", facts.ending is Ending.RAGGED
    end_seconds = facts.start_seconds + facts.seconds
    if facts.stored.cut_from_frames:
        yield finding("truncated", f"{cut} of the {facts.stored.cut_from_frames:,} frames in its index")
    elif facts.ending is Ending.SHORT:
        yield finding("truncated", f"{cut} frames, before the length that it states")
    elif (
        is_ragged
        and facts.declares_only_duration
        and facts.declared.seconds > end_seconds + _DURATION_SLACK_SECONDS
    ):
        yield finding("truncated", f"{cut} frames, at {end_seconds:,.1f} of {facts.declared.seconds:,.1f} s")
    elif is_ragged:
        yield finding("ragged-end", "it ends inside a packet, so it was probably cut off")


def _integrity(facts: Facts) -> Iterator[Finding]:
    stored = facts.stored
    if facts.damaged:
        count = sum(end - first for first, end in facts.damaged)
        yield _about_frames("damaged", f"{count:,} of {facts.frames:,} frames are damaged", facts.damaged)
    if stored.changed:
        yield _about_frames("changed", "frames have changed since it was indexed", stored.changed)
    if facts.mismatched:
        cause = "frames read at random differ from those read from the start"
        yield _about_frames("seek-mismatch", cause, facts.mismatched)
    elif facts.promised_frames and not facts.damaged:
        yield finding(
            "seek-mismatch",
            f"its packets promise {facts.promised_frames:,} frames, but a decoder shows {facts.frames:,}",
        )
    if stored.problem:
        yield finding("bad-index", stored.problem)


def _header(facts: Facts) -> Iterator[Finding]:
    declared = facts.declared
    if declared.frames and declared.frames != facts.frames:
        why = f" (an edit list hides {declared.hidden_frames:,})" if declared.hidden_frames else ""
        yield finding(
            "miscount", f"its header counts {declared.frames:,} frames, but it shows {facts.frames:,}{why}"
        )
    elif facts.declares_only_duration:
        ends = (facts.seconds, facts.start_seconds + facts.seconds)
        if not declared.seconds:
            yield finding("no-length", "its header gives no frame count or duration, which some readers need")
        elif all(abs(declared.seconds - end) > _DURATION_SLACK_SECONDS for end in ends):
            yield finding(
                "miscount",
                f"its header has no frame count, and says {declared.seconds:,.1f} s where the video "
                f"lasts {facts.seconds:,.1f} s",
            )
    if facts.leading_packets:
        yield finding(
            "starts-mid-gop",
            f"it starts inside a GOP, and counting packets includes {facts.leading_packets:,} with no frame",
        )


def _times(facts: Facts) -> Iterator[Finding]:
    if uneven := facts.unevenness:
        drift = round(uneven.drift_frames)
        harm = f", so counting by the mean rate is off by up to {count_text(drift, 'frame')}" if drift else ""
        shortest, longest = (number_text(1000 * each) for each in uneven[:2])
        yield finding("variable-rate", f"its frame rate varies: frames last {shortest} to {longest} ms{harm}")
    if facts.repaired_times:
        yield finding(
            "repaired-times",
            "its timestamps are missing, repeated or out of order, so seeking by time misses",
        )


def _picture(facts: Facts) -> Iterator[Finding]:
    look = facts.appearance
    if look.mirrored or look.quarter_turns:
        how = " and ".join(filter(None, ("mirrored" * look.mirrored, _TURNS[look.quarter_turns])))
        yield finding("rotated", f"it is to be shown {how}, which not every reader does")
    if look.crop:
        yield finding(
            "cropped",
            f"its container crops {look.width}x{look.height} to {look.crop[2]}x{look.crop[3]}, "
            "which not every reader does",
        )
    if look.pixel_aspect != 1:
        stored, shown = (
            "x".join(str(round(side)) for side in each) for each in (look.upright_size, look.square_size)
        )
        yield finding("non-square-pixels", f"its pixels are not square: {stored} is to be shown as {shown}")
    if look.is_hdr:
        curve = "PQ" if look.transfer == TRANSFER_PQ else "HLG"
        yield finding("hdr", f"it is HDR ({curve}), which looks washed out when read as 8-bit RGB")
    combed = [number for shape, number in facts.shapes.items() if shape.interlaced]
    if combed:
        where = f" at frame {combed[0]:,}" if combed[0] else ""
        yield finding("interlaced", f"it is interlaced{where}, so motion comes out combed")
    sizes = [(f"{shape.width}x{shape.height}", number) for shape, number in facts.shapes.items()]
    yield from _changes("size-change", "size", sizes)
    formats = [(format_text(shape), number) for shape, number in facts.shapes.items()]
    yield from _changes("format-change", "pixel format", formats)
    for tag in look.ignored_tags:
        yield finding("ignored-tag", f"its {tag} is not supported, so frames may not look as meant")


def _changes(code: str, what: str, values: list[tuple[str, int]]) -> Iterator[Finding]:
    firsts: dict[str, int] = {}
    for value, number in values:
        firsts.setdefault(value, number)
    (first, _), *later = firsts.items()
    if later:
        steps = list_text([f"{value} at frame {number:,}" for value, number in later], _MAX_SHAPES_IN_MESSAGE)
        yield finding(code, f"its {what} changes from {first} to {steps}")


def _about_frames(code: str, cause: str, ranges: Ranges) -> Finding:
    texts = [str(first) if end == first + 1 else f"{first} to {end - 1}" for first, end in ranges]
    if len(ranges) > _MAX_RANGES:  # the last then covers all the rest, so that none is taken for sound
        ranges = (*ranges[: _MAX_RANGES - 1], (ranges[_MAX_RANGES - 1][0], ranges[-1][1]))
    return finding(code, f"{cause}: {list_text(texts, _MAX_RANGES_IN_MESSAGE)}", frames=ranges)
