"""The kinds of finding. Scripts rely on their codes, so a code is never renamed or reused."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from vidprep.errors import UsageError, suggest

Severity = Literal["error", "warning", "note"]


class Kind(NamedTuple):
    severity: Severity
    title: str
    remedy: str
    transcoding_cures: bool = False


_REFETCH = "fetch it again, or leave it out"
_ROW = "check the row, and whether the video is cut already"
_HEADER = "count frames with vidprep, or transcode it"

#: The gravest first.
KINDS = {
    "unreadable": Kind("error", "cannot be opened", _REFETCH),
    "unreachable": Kind("error", "not given by the store", "check it again when the store gives it"),
    "truncated": Kind("error", "cut off", _REFETCH),
    "crashed": Kind("error", "crashed or stalled the decoder", _REFETCH),
    "damaged": Kind("error", "frames that cannot be decoded", _REFETCH),
    "changed": Kind(
        "error",
        "bytes changed since indexing",
        "restore the file, or run `vidprep index --overwrite` on it if the change was meant",
    ),
    "seek-mismatch": Kind(
        "error",
        "random reads differ from a linear one",
        "fetch it again, or re-encode it with `ffmpeg -i IN -c:v ffv1 OUT.mkv`",
    ),
    "bad-row": Kind("error", "a manifest's row cannot be used", "correct or remove the row"),
    "empty-clip": Kind("error", "a row's clip lies after the end", _ROW),
    "episode-mismatch": Kind(
        "error",
        "disagrees with its LeRobot episodes",
        "fetch it again, or delete those episodes with LeRobot",
    ),
    "reader-unsupported": Kind("error", "the reader cannot decode it", "transcode it", True),
    "gpu-unsupported": Kind("error", "the GPU cannot decode it", "transcode it, or decode on the CPU", True),
    "gpu-unknown": Kind("warning", "the GPU may not decode it", "try it there, or transcode it", True),
    "ragged-end": Kind("warning", "probably cut off", "compare its length with the original's"),
    "short-clip": Kind("warning", "a row's clip runs past the end", _ROW),
    "too-short": Kind(
        "warning", "too short for the pattern", "leave it out, or let VideoDataset pad or skip it with pad="
    ),
    "subset-overlap": Kind("warning", "listed for training and for evaluation", "drop its training row"),
    "bad-index": Kind("warning", "a stale or damaged index", "run `vidprep index --overwrite` on it"),
    "miscount": Kind("warning", "the header's length is wrong", _HEADER, True),
    "no-length": Kind("warning", "the header gives no length", _HEADER, True),
    "starts-mid-gop": Kind("warning", "starts inside a GOP", _HEADER, True),
    "variable-rate": Kind(
        "warning", "variable frame rate", "look frames up by their times, or transcode it with --fps"
    ),
    "repaired-times": Kind(
        "warning", "missing or disordered times", "use vidprep's repaired times, or transcode it", True
    ),
    "rotated": Kind("warning", "stored turned or mirrored", "transcode it to store it upright", True),
    "cropped": Kind("warning", "cropped by the container", "transcode it to apply the crop", True),
    "non-square-pixels": Kind(
        "warning", "non-square pixels", "transcode it, or read it with vidprep's size=N", True
    ),
    "hdr": Kind("warning", "HDR", "transcode it to tone-map, or keep HDR with train-10bit", True),
    "interlaced": Kind("warning", "interlaced", "transcode it to deinterlace", True),
    "size-change": Kind("warning", "the size changes midway", "transcode it to get one size", True),
    "format-change": Kind("warning", "the pixel format changes midway", "transcode it to get one", True),
    "ignored-tag": Kind("warning", "a tag that vidprep ignores", "look at a frame, and retag it if need be"),
    "costly-gop": Kind("warning", "slow to read at random", "transcode it with a training profile", True),
    "duplicate": Kind("warning", "a copy of another input", "leave it out, above all across splits"),
    "unread-images": Kind("note", "images missing or left out", "check that the frames are the ones meant"),
    "duplicated": Kind("note", "the one to keep of identical inputs", "keep only this one"),
}


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that `check` found. Its code is stable, and its message is not.

    An error fails its file, a warning does so only with `strict`, and a note only with `fail_on`.
    """

    code: str  # such as "truncated"
    severity: Severity  # "error", "warning" or "note"
    message: str  # what was found
    remedy: str  # what to do about it
    #: The frames concerned, where only some are, as half-open ranges. The 100th covers all the rest.
    frames: tuple[tuple[int, int], ...] = ()
    #: For `duplicate`, the input with these bytes to keep; for `duplicated`, the next one.
    other: str | None = None

    def __str__(self) -> str:
        return f"{self.message}; {self.remedy}"


def finding(
    code: str,
    message: str,
    remedy: str = "",
    *,
    frames: tuple[tuple[int, int], ...] = (),
    other: str | None = None,
) -> Finding:
    return Finding(code, KINDS[code].severity, message, remedy or KINDS[code].remedy, frames, other)


def parse_codes(codes: str | Iterable[str], option: str) -> frozenset[str]:
    texts = [codes] if isinstance(codes, str) else codes
    named = [part.strip().lower().replace("_", "-") for text in texts for part in text.split(",")]
    for code in filter(None, named):
        if code not in KINDS:
            raise UsageError(f"{option}: there is no finding '{code}'", suggest(code, KINDS))
    return frozenset(filter(None, named))
