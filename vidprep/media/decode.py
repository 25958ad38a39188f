"""Bare decoders, fed packets with no demuxer, and a pool that saves their start-up time."""

import ctypes
import os
import threading
import weakref
import zlib
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, cast

import av
import numpy as np
from av.codec.context import ThreadType
from av.video.codeccontext import VideoCodecContext
from av.video.frame import VideoFrame
from av.video.plane import VideoPlane
from numpy.typing import NDArray

from vidprep.errors import UnreadableVideoError
from vidprep.media.format import DecoderSetup
from vidprep.media.limits import DECODER_LIMITS
from vidprep.media.versions import add_side_data, set_reorder_depth

DecodedFrame: TypeAlias = VideoFrame

# An idle decoder keeps its picture buffers, which is why it is fast and why there are few.
_MAX_IDLE_DECODERS = 6
# For 4:2:0 that does not say where its chroma lies. A lossless copy then looks exactly like its source.
_USUAL_SITING = {"chroma_sample_location": "left"}


class PacketRejected(Exception):
    """The decoder reported an error. It can still be fed."""


class PacketDecoder(Protocol):
    """What the reader needs of a decoder. Its frames have a `pts` and `is_corrupt`."""

    threads: int
    inherited: bool

    def decode(self, data: bytes, tag: int, is_keyframe: bool, side_data: Any = ()) -> list[Any]: ...

    def drain(self) -> list[Any]: ...

    def release(self) -> None: ...


#: Takes the setup, the thread count, and the parameter sets that the first keyframe has.
AcquireDecoder: TypeAlias = Callable[[DecoderSetup, int, bytes], PacketDecoder]


class Decoder:
    def __init__(self, setup: DecoderSetup, threads: int = 1, parameters: bytes = b"") -> None:
        self.setup = setup
        self.threads = threads
        self.parameters = parameters  # the parameter sets that its passes start with
        self.inherited = False  # from the parent process, and so unusable
        try:
            context = av.CodecContext.create(setup.decoder, "r")
            if not isinstance(context, VideoCodecContext):
                raise ValueError("it is not for video")
            context.extradata = setup.extradata or None
            context.width, context.height = setup.width, setup.height
            if setup.pixel_format:
                context.pix_fmt = setup.pixel_format
            context.codec_tag = setup.codec_tag
            context.bits_per_coded_sample = setup.bits_per_coded_sample
            set_reorder_depth(context, setup.reorder_depth)
            context.thread_count = threads
            context.thread_type = ThreadType.AUTO
            siting = _USUAL_SITING if "420" in (setup.pixel_format or "420") else {}
            context.options = siting | dict(setup.options) | DECODER_LIMITS
            context.open()
        except (av.FFmpegError, ValueError) as error:
            raise UnreadableVideoError(
                f"the {setup.decoder} decoder does not start ({error})", "the file's header may be damaged"
            ) from error
        self._context = context
        _live.add(self)

    def decode(
        self, data: bytes, tag: int, is_keyframe: bool, side_data: Sequence[tuple[str, bytes]] = ()
    ) -> list[DecodedFrame]:
        """Feeds one packet. The frame that it gives, now or later, has `tag` as its pts."""
        packet = av.Packet(len(data))  # unlike a view of `data`, this has the padding that decoders read into
        packet.update(data)
        packet.pts = tag
        packet.is_keyframe = is_keyframe  # without it, PNG is added to the frame before, for example
        for kind, value in side_data:
            add_side_data(packet, kind, value)
        try:
            return self._context.decode(packet)
        except av.FFmpegError as error:
            raise PacketRejected(error.strerror) from error

    def drain(self) -> list[DecodedFrame]:
        """The frames held back for reordering. Nothing more can be fed until `release`."""
        try:
            return self._context.decode(None)
        except av.FFmpegError as error:
            raise PacketRejected(error.strerror) from error

    def restart(self) -> list[DecodedFrame]:
        """Drains it, and makes it ready for a keyframe."""
        try:
            return self.drain()
        finally:
            self._context.flush_buffers()

    def release(self) -> None:
        """Offers the decoder for reuse. The caller must not touch it again."""
        if self.setup.shareable and not self.inherited:
            self._context.flush_buffers()
            with _lock:
                _idle.append(self)
                del _idle[:-_MAX_IDLE_DECODERS]


def acquire_decoder(setup: DecoderSetup, threads: int, parameters: bytes) -> Decoder:
    """Even a flushed decoder keeps the colour tags that new parameter sets omit, so those must match too."""
    with _lock:
        for place in reversed(range(len(_idle))):
            each = _idle[place]
            if (each.threads, each.parameters, each.setup) == (threads, parameters, setup):
                return _idle.pop(place)
    return Decoder(setup, threads, parameters)


def plane_bytes(plane: VideoPlane) -> NDArray[np.uint8]:
    """A view of the plane, with the padding of its rows."""
    return np.frombuffer(cast(bytes, plane), np.uint8)  # NumPy's annotations lack the buffer protocol


def plane_rows(plane: VideoPlane) -> NDArray[np.uint8]:
    """The same by rows, from the top. Some decoders keep them from the bottom up."""
    return plane_bytes(plane).reshape(plane.height, -1)[:: -1 if plane.line_size < 0 else 1]


def frame_checksum(frame: DecodedFrame) -> int:
    """A CRC of the visible samples."""
    pixel_format = frame.format
    checksum = 0
    for number, plane in enumerate(frame.planes):
        samples = plane_bytes(plane)
        if not (pixel_format.has_palette and number):
            if pixel_format.is_planar:  # NV12 and its kin keep two components in one plane
                bits = sum(8 * -(-each.bits // 8) for each in pixel_format.components if each.plane == number)
            else:
                bits = pixel_format.padded_bits_per_pixel
            samples = np.ascontiguousarray(plane_rows(plane)[:, : plane.width * bits // 8])
        checksum = zlib.crc32(samples.data, checksum)
    return checksum


def _disown_decoders() -> None:
    global _lock
    _lock = threading.RLock()
    for decoder in _live:
        decoder.inherited = True
        # Its threads do not exist in the child, so freeing it would wait for them for ever.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(decoder))
    _idle.clear()


_live: weakref.WeakSet[Decoder] = weakref.WeakSet()
_idle: list[Decoder] = []
_lock = threading.RLock()
os.register_at_fork(after_in_child=_disown_decoders)
