"""Reads any window of a sound track, at the cost of its own packets and their pre-roll."""

import contextlib
import math
import numbers
import zlib
from fractions import Fraction
from typing import Self

import numpy as np

from vidprep.errors import StaleIndexError, StorageError, UnreadableVideoError, UsageError, warn
from vidprep.index.audio import AudioIndex, AudioRow
from vidprep.index.audio_scan import scan_audio
from vidprep.media.audio_decode import LAYOUTS, MAX_SAMPLE_RATE, AudioDecoder, Samples, resampled
from vidprep.media.audio_demux import AudioDemuxer
from vidprep.storage.objects import Location, as_source
from vidprep.storage.source import ByteSource

MIN_SAMPLE_RATE = 1000

_CHUNK_SECONDS = 60  # decoded at once, which bounds the memory beside the result
_FILTER_SAMPLES = 64  # either side, at the lower rate; libswresample's filter reaches a quarter as far
_MAX_DECODER_LAG_SAMPLES = 64  # Opus holds a few back in its speech modes
_SEEK_MARGIN_BYTES = 1 << 15  # a demuxer's first packet after a seek may be a fragment


class AudioReader:
    """Holds no decoder or file position, so threads and forked processes can share one."""

    def __init__(self, source: ByteSource, index: AudioIndex, origin_seconds: Fraction | None = None) -> None:
        """Times count from `origin_seconds` of the container's clock, and a sample of any rate lies there.

        By default they are the container's own, and a sample of any rate lies at the start of the sound.
        """
        self._source, self._index, track = source, index, index.track
        self.info = track.info
        rate, start = track.info.rate, track.start_position
        self._grid_position = start if origin_seconds is None else round(origin_seconds * rate)
        self._grid_seconds = start / rate if origin_seconds is None else 0.0
        self.start_seconds = self._grid_seconds + (start - self._grid_position) / rate
        self.end_seconds = self._grid_seconds + (track.end_position - self._grid_position) / rate

    def read(
        self,
        start_seconds: float,
        end_seconds: float,
        rate: int | None = None,
        channels: int | None = None,
        *,
        normalize: bool = True,
    ) -> Samples:
        """Channels x samples, with silence wherever there is no sound.

        Without `normalize`, channels are mixed as FFmpeg mixes floats, which can exceed 1.
        """
        check_audio_format(rate, None if channels == self.info.channels else channels)
        rate, channels = int(rate or self.info.rate), int(channels or self.info.channels)
        first, count = (
            round((start_seconds - self._grid_seconds) * rate),
            sample_count(start_seconds, end_seconds, rate),
        )
        out = np.empty((channels, count), np.float32)
        for done in range(0, count, _CHUNK_SECONDS * rate):
            part = out[:, done : done + _CHUNK_SECONDS * rate]
            part[:] = self._resampled(first + done, part.shape[1], rate, channels, normalize).T
        return out

    def close(self) -> None:
        self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _resampled(self, first: int, count: int, rate: int, channels: int, normalize: bool) -> Samples:
        own_rate, grid = self.info.rate, self._grid_position
        if rate == own_rate:
            return self._decoded(grid + first, grid + first + count, channels, normalize)
        # Start where samples of both rates coincide, so that the filter's phase is that of any other window.
        own_step, step = Fraction(own_rate, rate).as_integer_ratio()
        margin = _FILTER_SAMPLES * math.ceil(rate / own_rate)
        periods = (first - margin) // step
        end = math.ceil((first + count + margin) * own_rate / rate)
        samples = self._decoded(grid + periods * own_step, grid + end, channels, normalize)
        return resampled(samples, own_rate, rate)[first - periods * step :][:count]

    def _decoded(self, start: int, end: int, channels: int, normalize: bool) -> Samples:
        out = np.zeros((end - start, channels), np.float32)
        rows = self._index.rows_for(start, end)
        if not rows:
            return out
        decoder, path = AudioDecoder(self.info, self._source.name), self._source.name
        run: list[AudioRow] = []  # the packets in the window whose samples the decoder holds
        lag = 0
        for row, data in zip(rows, self._fetch(rows), strict=True):
            count = decoder.feed(data)
            if row.position + row.count <= start:  # pre-roll
                continue
            if count is None:
                cause = f"its sound is damaged at {self._seconds(row):.2f} s, and is silent there"
                warn(cause, "fetch it again", path=path)
                _place(decoder.take(channels, normalize=normalize), run, out, start)
                run = []
                continue
            lag += row.length - count
            if abs(lag) > _MAX_DECODER_LAG_SAMPLES:
                raise decoder.unsupported(f"its sound changes format at {self._seconds(row):.2f} s")
            run.append(row)
        if self.info.codec == "opus":
            decoder.feed(None)
        _place(decoder.take(channels, normalize=normalize), run, out, start)
        return out

    def _seconds(self, row: AudioRow) -> float:
        return self._grid_seconds + (row.position - self._grid_position) / self.info.rate

    def _fetch(self, rows: list[AudioRow]) -> list[bytes]:
        if self._index.track.direct:
            packets = self._source.read_ranges([row[:2] for row in rows])
        else:
            packets = self._demuxed(rows, rows[0].offset_bytes - _SEEK_MARGIN_BYTES) or self._demuxed(rows, 0)
        if list(map(zlib.crc32, packets)) != [row.crc for row in rows]:
            raise StaleIndexError(
                f"its sound near {self._seconds(rows[0]):.2f} s has changed since it was indexed",
                "restore the file, or run `vidprep index --overwrite` on it if the change was meant",
                path=self._source.name,
            )
        return packets

    def _demuxed(self, rows: list[AudioRow], near_offset_bytes: int) -> list[bytes]:
        """For containers that split packets up, such as MPEG-TS and Ogg. Empty unless all are found."""
        wanted, found = {row[1:3] for row in rows}, {}
        with contextlib.closing(AudioDemuxer(self._source, self.info.stream_index)) as demuxer:
            try:
                for packet in demuxer.packets(min(near_offset_bytes, self._source.size_bytes)):
                    if (key := (len(packet.data), zlib.crc32(packet.data))) in wanted:
                        found[key] = packet.data
                    if len(found) == len(wanted):
                        return [found[row[1:3]] for row in rows]
                    if packet.offset_bytes > rows[-1].offset_bytes:
                        break
            except UnreadableVideoError as error:
                if near_offset_bytes <= 0 or isinstance(error, StorageError):
                    raise
        return []


def open_audio(location: Location, stream: int | None = None) -> AudioReader:
    """The sound of any file, with or without video, on its container's clock."""
    source = as_source(location)
    try:
        return AudioReader(source, scan_audio(source, None, stream))
    except BaseException:
        source.close()
        raise


def sample_count(start_seconds: float, end_seconds: float, rate: int) -> int:
    """It depends only on the window's length, so windows of one length stack."""
    return max(0, round(round(end_seconds - start_seconds, 9) * rate))


def check_audio_format(rate: object, channels: object, names: tuple[str, str] = ("rate", "channels")) -> None:
    if rate is not None and not (
        isinstance(rate, numbers.Integral) and MIN_SAMPLE_RATE <= int(rate) <= MAX_SAMPLE_RATE
    ):
        raise UsageError(f"{names[0]}={rate!r} is not valid", "give a sample rate in Hz, such as 16000")
    if channels is not None and (
        channels is True or not isinstance(channels, numbers.Integral) or channels not in LAYOUTS
    ):
        raise UsageError(f"{names[1]}={channels!r} is not valid", f"give 1 to {max(LAYOUTS)}")


def _place(samples: Samples, rows: list[AudioRow], out: Samples, start: int) -> None:
    """Counts from the end of `samples`, since how many the pre-roll gave depends on the decoder."""
    at = len(samples) - sum(row.length for row in rows)
    runs: list[list[int]] = []  # each one's start in `samples`, its start in `out`, and its length
    for row in rows:
        source, target = at + row.skip, row.position - start
        if runs and source - runs[-1][0] == target - runs[-1][1] == runs[-1][2]:
            runs[-1][2] += row.count
        else:
            runs.append([source, target, row.count])
        at += row.length
    for source, target, length in runs:
        cut, count = max(0, -source, -target), min(length, len(out) - target)
        if cut < count:
            out[target + cut : target + count] = samples[source + cut : source + count]
