"""Encodes one timeline of a source to a file, and verifies the result."""

import contextlib
import dataclasses
import math
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from vidprep.encode.command import Audio, Encode, analysis_arguments, encode_arguments
from vidprep.encode.encoders import encoder_for
from vidprep.encode.picture import Filter
from vidprep.encode.process import full_command, run_ffmpeg
from vidprep.encode.profile import Profile
from vidprep.encode.program import Ffmpeg, find_ffmpeg
from vidprep.encode.scores import (
    Box,
    Metadata,
    Scores,
    border_crop_of,
    border_filters,
    cropped,
    read_metadata,
    score_filters,
    scores_of,
)
from vidprep.encode.timeline import Timeline
from vidprep.errors import EncodeError, UnreadableVideoError
from vidprep.index.base import Index
from vidprep.index.damage import damaged_positions
from vidprep.index.lookup import embed_index, save_index
from vidprep.index.scan import ScannedIndex, scan_fully
from vidprep.index.times import describe_times
from vidprep.media.audio_decode import UnsupportedAudioError
from vidprep.media.nut import write_nut
from vidprep.read.audio import AudioReader
from vidprep.read.cursor import Cursor
from vidprep.read.sources import Watched, watched_source
from vidprep.storage.atomic import publish
from vidprep.storage.files import remove
from vidprep.storage.locations import is_url
from vidprep.storage.source import LocalFile, is_plain_file
from vidprep.text import duration_text

_CLOCK_ERROR_SECONDS = {"mp4": 1e-9, "mkv": 0.0005 + 1e-9}  # Matroska counts milliseconds
_AUDIO_CHUNK_SECONDS = 30
_LEAST_MP4_TIMESCALE = 10_000  # FFmpeg doubles a lower one until it is reached
_OPTIONAL_FILTERS = {"blackframe", "bwdif", "cropdetect", "tonemap", "zscale"}


@dataclasses.dataclass(frozen=True, slots=True)
class Encoding:
    """The profile, and what runs it."""

    profile: Profile
    program: Ffmpeg
    threads: int = 1
    chosen_ffmpeg: str | None = None  # by the user, so no other is tried


class VideoEncoder:
    def __init__(
        self,
        source: Watched,
        index: Index,
        timeline: Timeline,
        encoding: Encoding,
        cursor: Cursor | None = None,
        *,
        crop: Box | None = None,
        scored: bool = False,
    ) -> None:
        """With `scored`, `write` also sets `scores`."""
        self._cursor = cursor or Cursor(source, index, encoding.threads)
        self._source, self._index, self._timeline = source, index, timeline
        self._encoding = encoding
        look = cropped(index.info.appearance.assuming(encoding.profile.untagged_matrix), crop)
        self.encode = Encode(
            source.name,
            dataclasses.replace(index.info, appearance=look),
            encoding.profile,
            timeline.time_base,
            timeline.rate,
            encoding.threads,
            piped=bool(crop) or self._needs_pipe(),
            audio=self._audio() if encoding.profile.audio != "drop" and index.info.audio_streams else None,
        )
        if self.encode.audio and self.encode.audio.raw:  # which then takes the place of ffmpeg's only file
            self.encode = dataclasses.replace(self.encode, piped=True)
        self.scores: Scores | None = None
        self._scoring = score_filters(self.encode.picture, timeline.duration_seconds) if scored else []
        self.program = self._program_for([*self.encode.filters, *self._scoring])

    def command(self, output: Path | str) -> list[str]:
        """For a dry run: it shows URLs where ffmpeg would get temporary files."""
        arguments = encode_arguments(self.encode, os.fspath(output))
        urls = {f"file:{each}": str(each) for each in (self._source.name, output) if is_url(each)}
        return full_command(self.program, [urls.get(each, each) for each in arguments])

    def write(self, output: Path, report: Callable[[float | None], None]) -> ScannedIndex:
        """Returns the output's index, once that shows the frames, times and bound that were planned."""
        self._check_gaps()
        index, profile = self._write_every_frame(output, report), self.encode.profile
        if structure_fault(index, profile) and (strict := encoder_for(profile).strict_options):
            profile = profile.model_copy(update={"options": {**profile.options, **strict}})
            self.encode = dataclasses.replace(self.encode, profile=profile)
            index = self._write_every_frame(output, report)
        if fault := structure_fault(index, profile):
            raise fault.replace(path=self._source.name)
        return index

    def score(self, report: Callable[[float | None], None]) -> Scores:
        """What `write` would measure, without encoding."""
        encode, seconds = dataclasses.replace(self.encode, piped=True), self._timeline.duration_seconds
        filters = [*encode.filters, *score_filters(encode.picture, seconds)]
        return scores_of(self._analyse(filters, report), seconds)

    def find_border_crop(self, report: Callable[[float | None], None]) -> Box | None:
        look = self.encode.source.appearance
        return border_crop_of(self._analyse(border_filters(look), report), look)

    def _analyse(self, filters: Sequence[Filter], report: Callable[[float | None], None]) -> Metadata:
        program = self._program_for(filters)
        try:
            with tempfile.TemporaryFile() as log:
                arguments = analysis_arguments(self.encode, _printed_to(log, filters))
                run_ffmpeg(program, arguments, self._feed, lambda _: report(None), [log.fileno()])
                return self._metadata_in(log)
        except EncodeError as error:
            raise error.replace(remedy="try another --ffmpeg", path=self._source.name) from None

    def _metadata_in(self, log: IO[bytes]) -> Metadata:
        log.seek(0)
        metadata, count = read_metadata(log), len(self._timeline.source_frames)
        if (measured := len(metadata["cropdetect.x1"])) != count:
            raise EncodeError(f"ffmpeg measured {measured} frames, not {count}")
        return metadata

    def _program_for(self, filters: Sequence[Filter]) -> Ffmpeg:
        encoding, rare = self._encoding, _OPTIONAL_FILTERS.intersection(each.name for each in filters)
        return (
            find_ffmpeg(encoding.chosen_ffmpeg, encoding.profile, sorted(rare)) if rare else encoding.program
        )

    def _check_gaps(self) -> None:
        timeline = self._timeline
        seconds = int(np.diff(timeline.ticks[:-1]).max(initial=0)) * timeline.time_base
        timescale = timeline.time_base.denominator
        while timescale < _LEAST_MP4_TIMESCALE:
            timescale *= 2
        if self.encode.profile.container == "mp4" and seconds * timescale >= 2**31:
            raise EncodeError(
                f"a frame lasts {duration_text(float(seconds))}, as when a clock jumps, "
                "and MP4 cannot hold that",
                "cut at the gaps with --segment 10s, or keep them with --set container=mkv",
                path=self._source.name,
            )

    def _write_every_frame(self, output: Path, report: Callable[[float | None], None]) -> ScannedIndex:
        if not self.encode.piped:
            # ffmpeg may lack the decoder, or disagree about the frames. Our reader then decides.
            with contextlib.suppress(EncodeError):
                return self._attempt(output, report)
            self.encode = dataclasses.replace(self.encode, piped=True)
        try:
            return self._attempt(output, report)
        except UnsupportedAudioError:  # such as a change of rate, which is then left to ffmpeg
            assert self.encode.audio is not None
            self.encode = dataclasses.replace(
                self.encode, audio=dataclasses.replace(self.encode.audio, raw=None)
            )
            return self._write_every_frame(output, report)
        except EncodeError as error:
            raise error.replace(remedy="try another profile or --ffmpeg", path=self._source.name) from None

    def write_raw(self, output: Path, report: Callable[[float | None], None]) -> None:
        """Writes the frames as the encoder would get them: the reference that quality is measured against."""
        encode = dataclasses.replace(self.encode, piped=True, raw=True, audio=None)
        try:
            run_ffmpeg(
                self.program, encode_arguments(encode, os.fspath(output)), self._feed, lambda _: report(None)
            )
        except EncodeError as error:
            raise error.replace(remedy="try another --ffmpeg", path=self._source.name) from None

    def _needs_pipe(self) -> bool:
        """Whether ffmpeg, decoding by itself, might choose, time or turn the frames otherwise than we do."""
        info, look = self._index.info, self._index.info.appearance
        return (
            self._timeline.is_cut
            or self._timeline.is_retimed
            or info.decoded
            or not (is_plain_file(self._source.name) or self._source.copy)
            or bool(look.crop or look.ignored_tags)
            or (look.quarter_turns % 2 == 1 and look.chroma not in ("420", "444"))
            or bool(damaged_positions(self._index))  # ffmpeg would conceal a lost reference
        )

    def _audio(self) -> Audio | None:
        timeline, timing = self._timeline, self._index.info.timing
        if not (tracks := self._source.audio_tracks()):
            return None
        start_seconds = timeline.source_start_seconds
        if timing.repaired:
            start_seconds -= timing.start_pts * timing.time_base
        duration_seconds = timeline.duration_seconds if timeline.is_cut else None
        audio = Audio(tracks, start_seconds, timing.repaired, duration_seconds)
        if audio.is_copied(self._encoding.profile) or not (own := self._source.irregular_audio(self._index)):
            return audio
        if len(tracks) > 1:
            return dataclasses.replace(audio, has_gaps=True)
        return dataclasses.replace(audio, raw=(own.track.info.rate, own.track.info.channels))

    def _attempt(self, output: Path, report: Callable[[float | None], None]) -> ScannedIndex:
        count = len(self._timeline.source_frames)
        feed = self._feed if self.encode.piped else None
        with contextlib.ExitStack() as stack:
            path, descriptors = stack.enter_context(self._source_for_ffmpeg(output.parent))
            analysis, log = [], stack.enter_context(tempfile.TemporaryFile()) if self._scoring else None
            if log:
                analysis, descriptors = _printed_to(log, self._scoring), [*descriptors, log.fileno()]
            arguments = encode_arguments(
                dataclasses.replace(self.encode, source_path=path), os.fspath(output), analysis
            )
            run_ffmpeg(
                self.program, arguments, feed, lambda frames: report(min(1.0, frames / count)), descriptors
            )
            if log:
                self.scores = scores_of(self._metadata_in(log), self._timeline.duration_seconds)
        try:
            with watched_source(os.fspath(output), lambda: report(None)) as written:
                index = scan_fully(written)
        except UnreadableVideoError as error:
            raise EncodeError(f"ffmpeg wrote no readable video ({error.cause})") from None
        if fault := frames_fault(index, self._timeline, self.encode):
            raise EncodeError(f"the output {fault}")
        index.source_frames = self._timeline.source_frames
        if index.info.timing.repaired:  # frames share a tick of Matroska's clock, but not in the index
            ticks, time_base, rate = self._timeline.ticks, self._timeline.time_base, self._timeline.rate
            timing = describe_times(ticks[:-1], time_base, int(ticks[-1] - ticks[-2]), rate, repaired=True)
            index.retime(ticks[:-1], timing)
        # FFmpeg 5.1 gives the last frame the usual duration, however long the source held it.
        timing = index.info.timing
        end_pts = max(round(self._timeline.duration_seconds / timing.time_base), int(index.all_pts()[-1]) + 1)
        index.info = dataclasses.replace(index.info, timing=dataclasses.replace(timing, end_pts=end_pts))
        return index

    @contextlib.contextmanager
    def _source_for_ffmpeg(self, folder: Path) -> Iterator[tuple[str, list[int]]]:
        """ffmpeg never sees a URL or a playlist. It gets the download, or a temporary file for the sound."""
        if self.encode.audio and self.encode.audio.raw:
            with tempfile.TemporaryFile(dir=folder) as file:
                self._write_audio(file)
                file.seek(0)
                yield f"/dev/fd/{file.fileno()}", [file.fileno()]
            return
        if copy := self._source.copy:
            try:
                yield os.fspath(copy), []
            except EncodeError as error:  # which quotes ffmpeg's log
                raise error.replace(error.cause.replace(os.fspath(copy), self._source.name)) from None
            return
        if not self.encode.audio or is_plain_file(self._source.name):
            yield self._source.name, []
            return
        descriptor = self._source.joined(folder).fileno()
        yield f"/dev/fd/{descriptor}", [descriptor]

    def _write_audio(self, file: IO[bytes]) -> None:
        index, timeline = self._source.irregular_audio(self._index), self._timeline
        assert index is not None
        reader = AudioReader(self._source, index, timeline.source_start_seconds)
        end = max(float(timeline.duration_seconds), 0 if timeline.is_cut else reader.end_seconds)
        for start in range(0, math.ceil(end), _AUDIO_CHUNK_SECONDS):
            file.write(reader.read(start, min(end, start + _AUDIO_CHUNK_SECONDS)).T.tobytes())

    def _feed(self, pipe: IO[bytes]) -> None:
        timeline = self._timeline
        frames = self._cursor.stream(timeline.source_frames, keep_decoder=timeline.is_cut)
        timed = zip(frames, timeline.ticks[:-1].tolist(), np.diff(timeline.ticks).tolist(), strict=True)
        write_nut(pipe, timed, self.encode.source.appearance, timeline.time_base, timeline.rate)


def _printed_to(log: IO[bytes], filters: Sequence[Filter]) -> list[Filter]:
    """By descriptor: ffmpeg would empty a named file when a change of size makes it rebuild its filters."""
    return [*filters, Filter("metadata", {"mode": "print", "file": f"pipe:{log.fileno()}"})]


def attach_index(temporary: Path, output: Path | str, index: Index, index_dir: str | None) -> None:
    """An MP4 carries its index. Any other file's is in place before the file gets its name."""
    with contextlib.closing(LocalFile(temporary)) as file:
        if index.info.container == "mov":
            embed_index(index, file)
            return
        if is_url(output) and not index_dir:
            # If the upload failed, an earlier output would be left with this index, and so look foreign.
            remove(output)
        save_index(index, file, index_dir, name=os.fspath(output))


def publish_with_index(temporary: Path, output: Path, index: Index, index_dir: str | None = None) -> None:
    attach_index(temporary, output, index, index_dir)
    publish(temporary, output)


def frames_fault(output: ScannedIndex, timeline: Timeline, encode: Encode) -> str | None:
    info, look, profile = output.info, output.info.appearance, encode.profile
    if info.frame_count != len(timeline.source_frames):
        return f"has {info.frame_count} frames, not {len(timeline.source_frames)}"
    errors = output.container_seconds() - timeline.ticks[:-1] * float(timeline.time_base)
    worst = int(np.abs(errors).argmax())
    if abs(errors[worst]) > _CLOCK_ERROR_SECONDS[profile.container]:
        return f"shows frame {worst} {errors[worst]:+.6f} s from its time"
    if (look.width, look.height) != encode.picture.size:
        return "is {}x{}, not {}x{}".format(look.width, look.height, *encode.picture.size)
    if look.quarter_turns or look.mirrored or look.crop:
        return "asks to be turned or cropped"
    return None


def structure_fault(output: Index, profile: Profile) -> EncodeError | None:
    if output.keyframes() != list(range(0, output.info.frame_count, profile.gop)):
        return EncodeError(
            f"the encoder did not put a keyframe every {profile.gop} frames", "try another --ffmpeg"
        )
    if (needed := output.costs().max_pictures) > profile.max_pictures:
        return EncodeError(
            f"a frame of the output needs {needed} pictures, over the bound of {profile.max_pictures}",
            f"accept that with --set max_pictures={needed}, or shorten the GOP",
        )
    return None
