"""Reads an output's frames beside the source frames that they were made from, inside a worker."""

import contextlib
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from vidprep.commands.compare.outputs import Output
from vidprep.drift.framing import centre_squares, content_box, unpadded
from vidprep.encode.profile import make_profile
from vidprep.encode.program import find_ffmpeg
from vidprep.encode.reference import Reference
from vidprep.encode.video import Encoding
from vidprep.errors import CutOffError, UnreadableVideoError
from vidprep.index.base import Index, Provenance
from vidprep.jobs.worker import Reporter
from vidprep.media.decode import DecodedFrame
from vidprep.media.pixels import Pixels
from vidprep.outputs.identity import SourceIdentity
from vidprep.outputs.videos import batch_settings, made_from
from vidprep.read.cursor import Cursor
from vidprep.read.salvage import salvage
from vidprep.read.sources import Watched, index_for_work, watched_source, whole_stored_index
from vidprep.read.view import converter_for
from vidprep.storage import files
from vidprep.storage.images import DEFAULT_IMAGE_RATE


class Opening(NamedTuple):
    output: Output
    index_dir: str | None
    ffmpeg: str | None


class Pair:
    """Frame numbers are the output's, and must not fall. Each pair has the output's frame first."""

    def __init__(self, index: Index, cursor: Cursor, reference: Reference) -> None:
        self.index, self._cursor, self._reference = index, cursor, reference
        self.source_square, self.output_square = centre_squares(reference.appearance, reference.picture)
        self.pixel_aspects = reference.pixel_aspect, reference.picture.pixel_aspect
        self.content_box = content_box(reference.picture)

    def source_frames(self, numbers: Sequence[int]) -> list[int]:
        return [self.index.frame(each).source_frame for each in numbers]

    def neighbours(self, number: int) -> tuple[int, int, int]:
        """With the frames on either side, which VMAF and deinterlacing look at."""
        before = max(0, number - 1)
        return before, number, number + 1 if number + 1 < self.index.info.frame_count else before

    def frames(self, numbers: Sequence[int]) -> Iterator[tuple[DecodedFrame, DecodedFrame]]:
        references = self._reference.frames(self.source_frames(numbers))
        return zip(self._cursor.stream(numbers), references, strict=True)

    def pixels(self, numbers: Sequence[int]) -> Iterator[tuple[Pixels, Pixels]]:
        """RGB, each at its own size, and the output's without its padding."""
        convert = converter_for(self.index.info.appearance, None, None, "uint8")
        references = self._reference.pixels(self.source_frames(numbers))
        outputs = (unpadded(convert(each), self._reference.picture) for each in self._cursor.stream(numbers))
        return zip(outputs, references, strict=True)


@contextlib.contextmanager
def open_pair(opening: Opening, report: Reporter) -> Iterator[Pair]:
    output = opening.output
    with contextlib.ExitStack() as stack:
        if not files.exists(output.path):
            raise UnreadableVideoError("it has been deleted", "run transcode again", path=output.path)
        video = stack.enter_context(watched_source(output.path, report))
        index = whole_stored_index(video, opening.index_dir)
        if index is None or index.provenance is None:
            raise UnreadableVideoError(
                "it has no index of transcode's, which tells its source frames",
                "give the --index-dir that it was made with, or transcode it again",
                path=output.path,
            )
        stack.callback(index.close)
        if not files.exists(output.source):
            raise UnreadableVideoError(
                f"its source {output.source} is missing",
                "if its tree has moved, run transcode again, which only records the new place; "
                "if it is gone for good, transcode --prune removes this output",
                path=output.path,
            )
        keys = {key: value for key, value in batch_settings(index.provenance).items() if key != "stream"}
        profile = make_profile("output", keys, output.path)
        # A folder's fingerprint takes in its stated or assumed rate, even where its names gave the times.
        rates = Fraction(output.source_fps).limit_denominator(100_000), profile.fps or DEFAULT_IMAGE_RATE
        for image_rate in rates:
            source = stack.enter_context(watched_source(output.source, report, image_rate))
            if SourceIdentity(source).has_bytes_of(made_from(index.provenance), output.row):
                break
        else:
            raise UnreadableVideoError(
                f"its source {output.source} has changed since", "transcode it again", path=output.path
            )
        source_index = _source_index(source, index.provenance, opening.index_dir)
        stack.callback(source_index.close)
        if not source_index.info.direct:  # or else only the sampled frames' bytes are fetched
            source.download()
        encoding = Encoding(profile, find_ffmpeg(opening.ffmpeg, None), 1, opening.ffmpeg)
        crop = made_from(index.provenance).get("border_crop")
        reference = Reference(source, source_index, encoding, report, crop and tuple(crop))
        stack.callback(reference.close)
        yield Pair(index, stack.enter_context(contextlib.closing(Cursor(video, index))), reference)


def _source_index(source: Watched, made: Provenance, index_dir: str | None) -> Index:
    """The one by which transcode numbered the source's frames."""
    stream = made.settings.get("stream")
    assert stream is None or isinstance(stream, int)
    if not made.settings.get("salvage"):
        with contextlib.suppress(CutOffError):  # a clip from before the cut is whole
            return index_for_work(source, index_dir, stream, None)
    source.download()
    return salvage(source, stream, is_cut_off=False)[0]
