"""TorchCodec's AudioDecoder. Its times are on the container's clock, as the VideoDecoder's are."""

from fractions import Fraction

import torch
from torch import Tensor

from vidprep.compat.opening import location_like_peers, raising
from vidprep.compat.torchcodec.errors import DecoderError
from vidprep.compat.torchcodec.frames import AudioSamples
from vidprep.compat.torchcodec.metadata import AudioStreamMetadata
from vidprep.read.audio import open_audio
from vidprep.storage.objects import Location


class AudioDecoder:
    """A gap in the sound comes out as silence, so that what follows it keeps its time."""

    def __init__(
        self,
        source: Location | Tensor,
        *,
        stream_index: int | None = None,
        sample_rate: int | None = None,
        num_channels: int | None = None,
    ) -> None:
        with raising(DecoderError):
            self._reader = reader = open_audio(location_like_peers(source), stream_index)
        info, seconds = reader.info, reader.end_seconds - reader.start_seconds
        self._rate, self._channels = info.rate if sample_rate is None else sample_rate, num_channels
        self.stream_index = info.stream_index
        self.metadata = AudioStreamMetadata(
            duration_seconds_from_header=seconds,
            begin_stream_seconds_from_header=reader.start_seconds,
            bit_rate=info.bit_rate,
            codec=info.codec,
            time_base=Fraction(1, info.rate),
            stream_index=info.stream_index,
            media_type="audio",
            sample_rate=info.rate,
            num_channels=info.channels,
            sample_format=info.sample_format,
            duration_seconds=seconds,
            begin_stream_seconds=reader.start_seconds,
        )

    def get_all_samples(self) -> AudioSamples:
        return self.get_samples_played_in_range()

    def get_samples_played_in_range(
        self, start_seconds: float = 0.0, stop_seconds: float | None = None
    ) -> AudioSamples:
        reader = self._reader
        stop = reader.end_seconds if stop_seconds is None else stop_seconds
        if not start_seconds <= stop or (
            start_seconds >= reader.end_seconds and start_seconds != stop_seconds
        ):
            raise DecoderError(
                f"there is no sound from {start_seconds} to {stop} s",
                f"it runs from {reader.start_seconds} to {reader.end_seconds} s",
            )
        start = max(start_seconds, reader.start_seconds)
        end = max(start, min(stop, reader.end_seconds))
        with raising(DecoderError):
            samples = reader.read(start, end, self._rate, self._channels, normalize=False)
        return AudioSamples(torch.from_numpy(samples), start, samples.shape[1] / self._rate, self._rate)


class WavDecoder(AudioDecoder):
    def __init__(self, source: Location | Tensor) -> None:
        super().__init__(source)
