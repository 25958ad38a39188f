"""Yields the packets of a file's audio stream, and tells how many samples each one holds."""

import contextlib
import struct
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import av
from av.audio.stream import AudioStream

from vidprep.errors import NoAudioError, UnreadableVideoError, UsageError
from vidprep.media import container, versions
from vidprep.media.audio_decode import MAX_CHANNELS, MAX_SAMPLE_RATE, AudioDecoder, AudioInfo
from vidprep.media.demux import open_container
from vidprep.storage.source import ByteSource

_FIXED_LENGTH_CODECS = ("aac", "aac_latm", "ac3", "mp2", "mp3")
_PCM_WITH_HEADERS = ("pcm_bluray", "pcm_dvd")
# Samples at 48 kHz in a frame, by the configuration in a packet's first byte (RFC 6716, 3.1).
_OPUS_FRAME_SAMPLES = (480, 960, 1920, 2880) * 3 + (480, 960) * 2 + (120, 240, 480, 960) * 4
_MAX_TRIED_PACKETS = 64  # a stream that was cut may start with some that do not decode


class AudioPacket(NamedTuple):
    data: bytes
    offset_bytes: int  # of the packet in the container, which is not always of its payload; -1 if unknown
    pts: int | None
    is_hidden: bool  # by an edit list
    skip_samples: int  # to drop from its start on, which may reach into later packets
    padding_samples: int  # to drop from its end


class AudioDemuxer:
    def __init__(self, source: ByteSource, stream_index: int | None = None, *, first: bool = False) -> None:
        """Of tracks that are flagged alike, FFmpeg takes the highest bit rate, and `first` the first."""
        self._source = source
        self._container = open_container(source, quick=container.has_complete_header(source.read(0, 512)))
        try:
            self._stream = self._pick_stream(stream_index, first)
        except BaseException:
            self.close()
            raise
        self.time_base = Fraction(self._stream.time_base or Fraction(1, 90000))
        self.delay_samples: int = self._stream.codec_context.delay  # as the codec's own header states it
        for other in self._container.streams:
            if other.index != self._stream.index:
                versions.discard(other)

    def packets(self, near_offset_bytes: int = 0) -> Iterator[AudioPacket]:
        try:
            if near_offset_bytes > 0:
                self._container.seek(near_offset_bytes, unsupported_byte_offset=True)
            for packet in self._container.demux(self._stream):
                if packet.size:
                    skip = versions.side_data_of(packet, ("skip_samples",)).get("skip_samples")
                    trims = struct.unpack_from("<II", skip) if skip else (0, 0)
                    offset = -1 if packet.pos is None else packet.pos
                    yield AudioPacket(bytes(packet), offset, packet.pts, packet.is_discard, *trims)
        except av.FFmpegError as error:
            cause = f"the container is damaged ({error.strerror})"
            raise UnreadableVideoError(cause, "fetch it again", path=self._source.name) from error

    def describe(self, packets: Iterator[AudioPacket]) -> AudioInfo:
        """By the first of these that decodes, since headers understate HE-AAC's rate and channels."""
        context, path = self._stream.codec_context, self._source.name
        stated = AudioInfo(
            stream_index=self._stream.index,
            codec=context.codec.canonical_name,
            decoder=context.name,
            extradata=context.extradata or b"",
            rate=context.sample_rate,
            channels=context.channels,
            layout=context.layout.name if context.channels else "stereo",
            sample_format="",
            bit_rate=context.bit_rate or None,
            packet_samples=0,
            packet_bytes=0,
        )
        decoder = None
        for _, packet in zip(range(_MAX_TRIED_PACKETS), packets, strict=False):
            stated = replace(stated, packet_bytes=len(packet.data))
            decoder = decoder or AudioDecoder(stated, path)
            frames = decoder.decode(packet.data)
            if frames and frames[0].rate <= MAX_SAMPLE_RATE and frames[0].layout.nb_channels <= MAX_CHANNELS:
                return replace(
                    stated,
                    rate=frames[0].rate,
                    channels=frames[0].layout.nb_channels,
                    layout=frames[0].layout.name,
                    sample_format=frames[0].format.name,
                    packet_samples=sum(each.samples for each in frames),
                )
        if decoder is None:
            raise no_audio(path)
        raise UnreadableVideoError("its sound does not decode", "fetch it again", path=path)

    def close(self) -> None:
        self._container.close()

    def _pick_stream(self, stream_index: int | None, first: bool) -> AudioStream:
        streams, path = {each.index: each for each in self._container.streams.audio}, self._source.name
        if not streams:
            raise no_audio(path)
        if stream_index is None:
            best = self._container.streams.best("audio")
            stream_index = min(streams) if best is None else best.index
            if first and best is not None:
                alike = (each for each in streams.values() if each.disposition == best.disposition)
                usable = (each.index for each in alike if each.codec_context and each.codec_context.rate)
                stream_index = next(usable, stream_index)
        elif stream_index not in streams:
            raise UsageError(f"stream {stream_index} is no audio", f"choose from {list(streams)}", path=path)
        if streams[stream_index].codec_context is None:
            cause = "PyAV cannot decode the codec of its sound"
            raise UnreadableVideoError(cause, "convert it with the tool that made it", path=path)
        return streams[stream_index]


def convertible_tracks(source: ByteSource) -> dict[int, str]:
    """Their codecs, by their number among the audio streams.

    MPEG-TS can announce a track that never comes, and iPhones add spatial sound that has no decoder.
    """

    def has_packets(stream_index: int) -> bool:  # it may start later than FFmpeg's probe reaches
        with contextlib.closing(AudioDemuxer(source, stream_index)) as demuxer:
            return any(demuxer.packets())

    with open_container(source, quick=container.has_complete_header(source.read(0, 512))) as opened:
        streams = dict(enumerate(opened.streams.audio))
        known = {
            number: each.codec_context.codec.canonical_name
            for number, each in streams.items()
            if each.codec_context and (each.codec_context.rate or has_packets(each.index))
        }
        return known or {number: "unknown" for number, each in streams.items() if not each.codec_context}


def no_audio(path: str) -> NoAudioError:
    remedy = "leave it out; if `transcode` dropped the sound, use the profile train-audio"
    return NoAudioError("it has no sound", remedy, path=path)


def sample_counter(info: AudioInfo, path: str) -> Callable[[bytes], int]:
    """Give it the packets in order. Containers cannot tell: their durations are rounded, or include gaps."""
    if info.codec in _FIXED_LENGTH_CODECS:
        return lambda data: info.packet_samples
    if info.codec.startswith("pcm_") and info.codec not in _PCM_WITH_HEADERS:
        return lambda data: len(data) * info.packet_samples // info.packet_bytes
    if info.codec == "opus":
        return _opus_samples
    decoder = AudioDecoder(info, path)
    return lambda data: sum(each.samples for each in decoder.decode(data) or ())


def _opus_samples(data: bytes) -> int:
    """RFC 6716, 3.2."""
    frame_count = (1, 2, 2, int.from_bytes(data[1:2]) & 63)[data[0] & 3]
    return frame_count * _OPUS_FRAME_SAMPLES[data[0] >> 3]
