"""The names of `torchcodec.decoders`. Its packet-level building blocks import, but raise when used."""

from vidprep.compat.opening import absent
from vidprep.compat.torchcodec.audio_decoder import AudioDecoder, WavDecoder
from vidprep.compat.torchcodec.cuda import (
    CpuFallbackStatus,
    get_nvdec_cache_capacity,
    set_cuda_backend,
    set_nvdec_cache_capacity,
)
from vidprep.compat.torchcodec.errors import DecoderError
from vidprep.compat.torchcodec.images import (
    ImageMetadata,
    ImageReadMode,
    decode_avif,
    decode_gif,
    decode_heic,
    decode_image,
    decode_jpeg,
    decode_png,
    decode_webp,
    get_image_metadata,
)
from vidprep.compat.torchcodec.metadata import (
    AudioStreamMetadata,
    ContainerMetadata,
    StreamMetadata,
    VideoStreamMetadata,
    get_container_metadata,
)
from vidprep.compat.torchcodec.video_decoder import VideoDecoder

__all__ = [
    "AudioDecoder",
    "AudioStreamMetadata",
    "ContainerMetadata",
    "CpuFallbackStatus",
    "DecoderError",
    "ImageMetadata",
    "ImageReadMode",
    "StreamMetadata",
    "VideoDecoder",
    "VideoStreamMetadata",
    "WavDecoder",
    "decode_avif",
    "decode_gif",
    "decode_heic",
    "decode_image",
    "decode_jpeg",
    "decode_png",
    "decode_webp",
    "get_container_metadata",
    "get_image_metadata",
    "get_nvdec_cache_capacity",
    "set_cuda_backend",
    "set_nvdec_cache_capacity",
]

SimpleVideoDecoder = VideoDecoder
AudioStreamHeaderMetadata, VideoStreamHeaderMetadata = AudioStreamMetadata, VideoStreamMetadata
DemuxerMetadata = ContainerMetadata

_BUILDING_BLOCKS = (
    *("Demuxer", "FrameIndex", "Packet", "AudioStream", "VideoStream", "RawAudioSamples", "RawFrame"),
    *("AudioCodecParameters", "AudioPacketDecoder", "AudioConverter"),
    *("VideoCodecParameters", "VideoPacketDecoder", "ColorConverter"),
)
globals().update({name: absent("torchcodec", name, DecoderError) for name in _BUILDING_BLOCKS})
