"""The exceptions and the warning. Each has the file, the cause and the remedy as fields."""

import contextlib
import copy
import os
import warnings
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Self

_Path = str | os.PathLike[str] | None


class _Problem(Exception):
    def __init__(self, cause: str = "", remedy: str | None = None, *, path: _Path = None) -> None:
        self.path = None if path is None else str(path)
        self.cause, self.remedy = cause, remedy
        located = cause if path is None else f"{self.path}: {cause}"
        super().__init__(f"{located}; {remedy}" if remedy else located)

    def replace(self, cause: str | None = None, remedy: str | None = None, *, path: _Path = None) -> Self:
        """A copy of the same class.

        Args:
            cause: Replaces the cause.
            remedy: Replaces the remedy.
            path: Replaces the path.
        """
        changed = copy.copy(self)
        _Problem.__init__(changed, cause or self.cause, remedy or self.remedy, path=path or self.path)
        return changed


class VidprepError(_Problem):
    """Every expected failure. Its message is `path: cause; remedy`.

    The wording of `cause` and `remedy` may change, so decide by the class. The fields survive pickling. An
    error of `VideoDataset` or `collate` keeps them on its way out of a DataLoader's worker, and gets the
    worker's traceback as a note.

    Attributes:
        path: The file, folder, URL or profile at fault, without a URL's secrets. None if there is none.
        cause: What is wrong.
        remedy: What to do about it, or None.
    """


class UsageError(VidprepError, ValueError):
    """An argument that cannot be right, whatever the videos hold."""


class ProfileError(UsageError):
    """A profile with an unknown key, a bad value or an impossible combination."""


class ModelError(UsageError):
    """A model that cannot be loaded, or whose features cannot measure drift."""


class UnreadableVideoError(VidprepError):
    """A file that is missing, cut off, no video, or over one of the reader's limits."""


class DamagedFrameError(UnreadableVideoError):
    """A frame that is damaged, or depends on a damaged or lost picture. Other frames may still be readable.

    It is raised, in any order of access, if a packet is malformed, the decoder reports an error, or the bytes
    differ from those that were indexed. A packet that is missing altogether has no number, so later frames
    move up; in a container they keep their times.

    Note: Lost pictures
        Decoders conceal these, so the scan looks for them in the headers. An index from release 0.1 knows
        nothing of them. For VP8, VP9, MPEG-4 and H.264, a lost keyframe also shows as a hole in the times,
        given a regular keyframe interval and another whole GOP. These losses are not found:

        - H.264: gaps in a stream that allows them, parts joined without their parameter sets, one lost field,
          and some IDR pictures just after `frame_num` wraps.
        - HEVC: parts joined at an open GOP whose order counts happen to continue.
        - AV1: some frames in a GOP that also has unreferenced ones.
        - MPEG-1, MPEG-2 and MPEG-4 Part 2: a P-picture with no B-picture next to it, except in MPEG-1 and
          MPEG-2 streams that have no B-pictures.
        - VP8 and VP9: inter frames, whose loss looks like a variable rate.

    Note: Joined HEVC
        Parts joined without their parameter sets, as by `ffmpeg -f concat -c copy` into MP4, can decode to
        noise with no complaint. vidprep finds them by decoding a few keyframes: in every scan of a bare
        stream or where x265's settings suggest a join, in `check --deep`, and in `transcode` of a source with
        no index. Parts that differ only in bit depth or quantisers pass, and MPEG-TS is not tested.

    Note: What decoders miss
        A bit that flipped before indexing often gives a wrong picture, which can differ between reads.
        FFmpeg's HEVC decoder reports no garbled slice, and vidprep does not verify MD5 hashes in the stream.
        MPEG-TS and bare streams do not declare their length, so a missing end only makes them shorter.
    """


class CutOffError(UnreadableVideoError):
    """A file that ends before its container says it does."""

    _is_salvageable = True


class NoAudioError(UnreadableVideoError):
    """Sound was asked of a video that has none."""


class StaleIndexError(UnreadableVideoError):
    """The video's bytes are no longer the ones that were indexed."""


class StorageError(UnreadableVideoError):
    """A store that refuses a request, or keeps failing. It says nothing of the video itself."""

    status: int | None = None  # The HTTP status, if there was a reply.
    #: The store gave no answer about the object, so another try or another machine may succeed.
    is_outage: bool = True


class MissingObjectError(StorageError):
    """There is nothing at a URL."""

    is_outage = False


class IndexFormatError(VidprepError):
    """A stored index that is damaged, or was written by a newer vidprep."""


class FrameRangeError(VidprepError, IndexError):
    """A frame number or time outside the video."""


class EncodeError(VidprepError):
    """ffmpeg is missing or failed, or its output did not pass the checks."""


class DeviceError(VidprepError):
    """There is no usable GPU, or it cannot decode a video that the CPU was not allowed to."""


class OutputError(VidprepError):
    """A result cannot be written, or writing it would destroy something."""


class VidprepWarning(_Problem, UserWarning):
    """The result is exact, but perhaps not what the caller expects.

    Attributes:
        path: The file, folder or URL that it is about, or None.
        cause: What is unexpected. A warning that was made from one text has all of it here.
        remedy: What to do about it, or None.
    """


class RecurringWarning(VidprepWarning):
    """One that is likely to be true of a whole dataset, so a batch prints it for the first video only."""


class WarningText(str):
    """A warning's message in a result. `topic` is the same for the recurring ones that say the same."""

    topic: str | None = None

    @classmethod
    def of(cls, warning: Warning | str) -> Self:
        text = cls(warning)
        text.topic = warning.cause if isinstance(warning, RecurringWarning) else None
        return text


_collected: ContextVar[list[VidprepWarning] | None] = ContextVar("vidprep_warnings", default=None)


def warn(
    cause: str, remedy: str | None = None, *, path: _Path = None, stacklevel: int = 1, recurs: bool = False
) -> None:
    kind = RecurringWarning if recurs else VidprepWarning
    warning, collected = kind(cause, remedy, path=path), _collected.get()
    if collected is None:
        warnings.warn(warning, stacklevel=stacklevel + 1)
    else:
        collected.append(warning)


@contextlib.contextmanager
def collect_warnings() -> Iterator[list[VidprepWarning]]:
    """Holds back this thread's calls of `warn`. Unlike `warnings.catch_warnings`, it is thread-safe."""
    collected: list[VidprepWarning] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def cut_off_for_good(cause: str, remedy: str, *, path: _Path = None) -> CutOffError:
    """For a cut that leaves nothing for `--salvage` to keep."""
    error = CutOffError(cause, remedy, path=path)
    error._is_salvageable = False
    return error


def is_salvageable(error: CutOffError | DamagedFrameError) -> bool:
    return not isinstance(error, CutOffError) or error._is_salvageable


def is_outage(error: BaseException | None) -> bool:
    """Such an error must not decide anything that lasts: a name, a skipped item, a removal."""
    return isinstance(error, StorageError) and error.is_outage


def suggest(word: str, choices: Iterable[str]) -> str:
    """The remedy for a misspelt `word`: the nearest choice, or else all of them."""
    import difflib

    names = list(choices)
    nearest = difflib.get_close_matches(word.lower(), names, n=1, cutoff=0.5)
    return f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(names)}"
