"""TorchCodec 1.0's decoders and samplers: `from vidprep.compat import torchcodec`."""

from vidprep.compat.torchcodec import decoders, encoders, samplers, transforms
from vidprep.compat.torchcodec.decoders import VideoDecoder
from vidprep.compat.torchcodec.frames import AudioSamples, Frame, FrameBatch
from vidprep.media.headers import FFMPEG_MAJOR_VERSION

__version__ = "1.0.0"
ffmpeg_major_version = FFMPEG_MAJOR_VERSION

__all__ = [
    "AudioSamples",
    "Frame",
    "FrameBatch",
    "VideoDecoder",
    "decoders",
    "encoders",
    "ffmpeg_major_version",
    "samplers",
    "transforms",
]
