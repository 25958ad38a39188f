"""Decodes audio packets with no demuxer, and mixes and resamples the result."""

import contextlib
from dataclasses import dataclass
from typing import TypeAlias, cast

import av
import numpy as np
from av.audio.codeccontext import AudioCodecContext
from av.audio.frame import AudioFrame
from numpy.typing import NDArray

from vidprep.errors import UnreadableVideoError
from vidprep.media.versions import new_graph

Samples: TypeAlias = NDArray[np.float32]  # interleaved: samples x channels

MAX_CHANNELS = 64  # as libswresample
MAX_SAMPLE_RATE = 768_000
#: The channel counts that have a usual layout, and so can be mixed to.
LAYOUTS = {1: "mono", 2: "stereo", 3: "2.1", 4: "4.0", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}

# How much a decoder must have decoded before its output is that of a decode from the start. The default is
# for Opus, whose state converges gradually, MP3's bit reservoir, and HE-AAC's occasional SBR headers.
_PREROLL_SECONDS = {"aac": 0.03, "ac3": 0.03, "eac3": 0.03, "vorbis": 0.03, "flac": 0, "alac": 0, "pcm": 0}
_DEFAULT_PREROLL_SECONDS = 0.5
_LEAST_HE_AAC_PACKET_SAMPLES = 1920
_NEED_BLOCK_ALIGN = ("adpcm", "wma")  # a parameter of the container that PyAV does not expose


class UnsupportedAudioError(UnreadableVideoError):
    """Sound that the ffmpeg program may still convert."""


@dataclass(frozen=True, slots=True)
class AudioInfo:
    stream_index: int
    codec: str
    decoder: str
    extradata: bytes
    rate: int
    channels: int
    layout: str
    sample_format: str
    bit_rate: int | None
    packet_samples: int  # of the first packet
    packet_bytes: int

    @property
    def preroll_samples(self) -> int:
        is_he_aac = self.codec == "aac" and self.packet_samples >= _LEAST_HE_AAC_PACKET_SAMPLES
        family = "he-aac" if is_he_aac else self.codec.partition("_")[0]
        return round(_PREROLL_SECONDS.get(family, _DEFAULT_PREROLL_SECONDS) * self.rate)


class AudioDecoder:
    """Gives every sample, the encoder's delay included. Never reused, as noise generators survive a flush."""

    def __init__(self, info: AudioInfo, path: str) -> None:
        self._info, self._path = info, path
        self._runs: list[av.AudioFifo] = []
        self._channels = 0
        if info.codec.startswith(_NEED_BLOCK_ALIGN):
            raise self.unsupported(f"its sound is {info.codec}, which is not supported")
        try:
            context = av.CodecContext.create(info.decoder, "r")
            if not isinstance(context, AudioCodecContext):
                raise ValueError("it is not for audio")
            context.extradata = info.extradata or None
            context.sample_rate, context.layout = info.rate, info.layout
            context.bit_rate, context.thread_count = info.bit_rate or 0, 1
            context.options = {"flags2": "+skip_manual"}
            context.open()
        except (av.FFmpegError, ValueError) as error:
            raise self.unsupported(f"the {info.decoder} decoder does not start ({error})") from error
        self._context = context

    def decode(self, data: bytes | None) -> list[AudioFrame] | None:
        """None if the packet is rejected. No data drains the decoder."""
        packet = None
        if data is not None:
            packet = av.Packet(len(data))  # which has the padding that decoders read into
            packet.update(data)
        try:
            return self._context.decode(packet)
        except av.FFmpegError:
            return None

    def feed(self, data: bytes | None) -> int | None:
        """Keeps the output for `take`, and returns its length, or None if the packet is rejected."""
        frames, count = self.decode(data), 0
        for frame in frames or ():
            if frame.sample_rate != self._info.rate:
                raise self.unsupported(f"its sample rate changes from {self._info.rate} to {frame.rate} Hz")
            if (channels := frame.layout.nb_channels) != self._channels:  # as broadcasts do, between shows
                self._runs.append(av.AudioFifo())
                self._channels = channels
            frame.pts = None
            try:
                self._runs[-1].write(frame)
            except ValueError:
                raise self.unsupported("its sample format changes") from None
            count += frame.samples
        return None if frames is None else count

    def take(self, channels: int, *, normalize: bool) -> Samples:
        """What was fed since the last call. `normalize` scales a mix so that it cannot clip."""
        frames = filter(None, (run.read() for run in self._runs))
        parts = [self._mixed(each, channels, normalize) for each in frames]
        self._runs, self._channels = [], 0
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, channels), np.float32), *parts])

    def _mixed(self, frame: AudioFrame, channels: int, normalize: bool) -> Samples:
        own = frame.layout.nb_channels
        # libswresample lowers mono by 3 dB for each speaker, but a model expects plain copies.
        is_plain = own == channels or (max(own, channels) == 2 and normalize)
        if is_plain and own <= 2 and frame.format.name == "fltp":  # most codecs, and quicker than a graph
            samples: Samples = frame.to_ndarray().astype(np.float32, copy=False).T
        else:
            layout = frame.layout.name if is_plain else LAYOUTS.get(channels, self._info.layout)
            options = {"rematrix_maxval": "1"} if normalize and not is_plain else {}
            try:
                samples = _converted(frame, layout, frame.rate, **options)
            except (av.FFmpegError, ValueError) as error:
                raise self.unsupported(f"its {own} channels cannot be mixed to {channels}") from error
        if samples.shape[1] > channels:
            return (samples[:, :1] + samples[:, 1:]) / 2
        return np.broadcast_to(samples, (len(samples), channels))

    def unsupported(self, cause: str) -> UnsupportedAudioError:
        remedy = "convert the sound with `vidprep transcode --profile train-audio`"
        return UnsupportedAudioError(cause, remedy, path=self._path)


def resampled(samples: Samples, rate: int, new_rate: int) -> Samples:
    """The first samples of the two coincide."""
    layout = LAYOUTS.get(samples.shape[1], f"{samples.shape[1]} channels")
    frame = AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", layout)
    frame.sample_rate = rate
    return _converted(frame, layout, new_rate)


def _converted(frame: AudioFrame, layout: str, rate: int, **options: str) -> Samples:
    """`options` are libswresample's."""
    if (frame.format.name, frame.layout.name, frame.rate) == ("flt", layout, rate):
        return frame.to_ndarray().reshape(frame.samples, -1).astype(np.float32)
    graph, parts = new_graph(), []
    graph.link_nodes(
        graph.add(
            "abuffer",
            sample_rate=str(frame.rate),
            sample_fmt=frame.format.name,
            channel_layout=frame.layout.name,
        ),
        graph.add("aresample", **options),
        graph.add("aformat", sample_rates=str(rate), sample_fmts="flt", channel_layouts=layout),
        graph.add("abuffersink"),
    ).configure()
    graph.push(frame)
    graph.push(None)
    with contextlib.suppress(av.EOFError):
        while True:
            part = cast(AudioFrame, graph.pull())
            parts.append(part.to_ndarray().reshape(part.samples, -1))
    return np.concatenate(parts, dtype=np.float32)
