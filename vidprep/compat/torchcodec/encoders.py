"""The names of `torchcodec.encoders`. Only WAV is written, which `datasets` needs to store sound."""

import io
import wave
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor

from vidprep.compat.opening import absent
from vidprep.compat.torchcodec.errors import DecoderError

__all__ = ["AudioEncoder"]

_OTHERS = ("AudioStream", "Encoder", "JpegEncoder", "PngEncoder", "VideoEncoder", "VideoStream")
globals().update({name: absent("torchcodec", name, DecoderError) for name in _OTHERS})


class AudioEncoder:
    def __init__(self, samples: Tensor, *, sample_rate: int) -> None:
        if samples.ndim not in (1, 2) or samples.dtype != torch.float32 or sample_rate <= 0:
            raise DecoderError(
                f"{samples.dtype} of shape {tuple(samples.shape)} at {sample_rate} Hz cannot be encoded",
                "give float32, as channels x samples",
            )
        self._samples, self._rate = samples if samples.ndim == 2 else samples[None], sample_rate

    def to_file(self, dest: str | Path, **options: Any) -> None:
        Path(dest).write_bytes(self._encoded(Path(dest).suffix[1:], **options))

    def to_file_like(self, file_like: IO[bytes], format: str, **options: Any) -> None:
        file_like.write(self._encoded(format, **options))

    def to_tensor(self, format: str, **options: Any) -> Tensor:
        return torch.frombuffer(bytearray(self._encoded(format, **options)), dtype=torch.uint8)

    def _encoded(
        self,
        format: str,
        *,
        bit_rate: int | None = None,
        num_channels: int | None = None,
        sample_rate: int | None = None,
    ) -> bytes:
        samples, channels = self._samples, num_channels or len(self._samples)
        can_mix = channels == len(samples) or {channels, len(samples)} == {1, 2}
        if format.lower() != "wav" or sample_rate not in (None, self._rate) or not can_mix:
            raise DecoderError(
                "vidprep's stand-in writes only WAV, at the samples' rate, and mixes only mono and stereo",
                "use the real torchcodec for more",
            )
        if channels != len(samples):
            samples = samples.mean(0).expand(channels, -1)
        levels = (samples * 32768).round().clamp(-32768, 32767).to("cpu", torch.int16)
        with wave.open(file := io.BytesIO(), "wb") as writer:
            writer.setparams((channels, 2, self._rate, 0, "NONE", ""))
            writer.writeframes(levels.numpy().T.tobytes())
        return file.getvalue()
