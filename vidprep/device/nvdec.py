"""NVDEC, driven through TorchCodec's packet decoder, which also caches the hardware's decoders."""

import ctypes
from collections.abc import Callable, Container
from fractions import Fraction
from typing import Any, NamedTuple

from vidprep.errors import DeviceError
from vidprep.index.base import OUTPUT, Index
from vidprep.media.format import Appearance

#: The codecs that are read on a GPU, with their numbers in NVIDIA's cuviddec.h.
CODECS = {"h264": 4, "hevc": 8, "vp9": 10, "av1": 11}
_CHROMA_420 = 1
_KEYFRAME, _DISCARD = 1, 4  # FFmpeg's packet flags
_REMEDY = (
    "run `pip install 'torchcodec>=1'`, and install FFmpeg's shared libraries, as with `apt install ffmpeg`"
)


class Surface(NamedTuple):
    """A decoded frame. NVDEC reports no damage."""

    pts: int
    frame: Any  # TorchCodec's RawFrame
    is_corrupt: bool = False


class NvdecDecoder:
    """One pass through `index`. Pictures that are not `wanted` are decoded, but never copied out."""

    threads = 1
    inherited = False

    def __init__(self, index: Index, wanted: Container[int] | None, device: object) -> None:
        from torchcodec.decoders import Packet, VideoCodecParameters, VideoPacketDecoder

        setup = index.info.setup
        parameters = VideoCodecParameters(
            setup.codec,
            time_base=Fraction(1),
            extradata=setup.extradata or None,
            width=setup.width,
            height=setup.height,
            pixel_format=setup.pixel_format,
            video_delay=setup.reorder_depth,
        )
        self._decoder = VideoPacketDecoder(parameters, device)
        self._packet: Callable[..., Any] = Packet.from_bytes
        self._index, self._wanted = index, wanted
        self._hidden = b""

    def decode(self, data: bytes, tag: int, is_keyframe: bool, side_data: Any = ()) -> list[Surface]:
        # NVDEC's parser takes AV1 by the temporal unit: hidden pictures, and then one that is shown.
        if self._index.info.setup.codec == "av1" and not self._index.picture(tag).flags & OUTPUT:
            self._hidden += data
            return []
        data, self._hidden = self._hidden + data, b""
        flags = _KEYFRAME * is_keyframe | _DISCARD * (self._wanted is not None and tag not in self._wanted)
        return [
            Surface(each.pts, each) for each in self._decoder.decode(self._packet(data, pts=tag, flags=flags))
        ]

    def drain(self) -> list[Surface]:
        return [Surface(each.pts, each) for each in self._decoder.drain()]

    def release(self) -> None:
        del self._decoder


def missing_library() -> str | None:
    """What keeps TorchCodec from decoding, and the way out."""
    try:
        from torchcodec.decoders import VideoCodecParameters, VideoPacketDecoder

        VideoPacketDecoder(VideoCodecParameters("h264", time_base=Fraction(1)), "cpu")
    except (ImportError, OSError, RuntimeError):
        return f"NVDEC is read through TorchCodec 1.0, which does not load ({_REMEDY})"
    return None


class _Capabilities(ctypes.Structure):
    """CUVIDDECODECAPS."""

    _fields_ = (
        *((name, ctypes.c_uint32) for name in ("codec", "chroma", "bit_depth_minus_8")),
        ("reserved", ctypes.c_uint32 * 3),
        ("is_supported", ctypes.c_uint8),
        *((name, ctypes.c_uint32) for name in ("max_width", "max_height", "max_macroblocks")),
        *((name, ctypes.c_uint16) for name in ("min_width", "min_height")),
        ("rest", ctypes.c_uint32 * 11),
    )


def load_driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libnvcuvid.so.1")
    except OSError:
        raise DeviceError(
            "NVIDIA's video driver (libnvcuvid) was not found",
            "install it, or in a container add `video` to NVIDIA_DRIVER_CAPABILITIES",
        ) from None


def can_decode(driver: ctypes.CDLL, codec: str, look: Appearance) -> bool:
    """Asks the current GPU, since TorchCodec would decode what that cannot on the CPU without saying so."""
    limits = _Capabilities(CODECS[codec], _CHROMA_420, look.bit_depth - 8)
    return bool(
        driver.cuvidGetDecoderCaps(ctypes.byref(limits)) == 0
        and limits.is_supported
        and limits.min_width <= look.width <= limits.max_width
        and limits.min_height <= look.height <= limits.max_height
        and look.width * look.height // 256 <= limits.max_macroblocks
    )
