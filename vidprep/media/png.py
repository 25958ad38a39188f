"""Encodes PNG images of 16 bits, which Pillow writes only in grey."""

import av

from vidprep.media.pixels import Pixels


def encode_png16(pixels: Pixels, compression_level: int) -> bytes:
    """From uint16 of height x width, or of height x width x 3."""
    pixel_format = "gray16be" if pixels.ndim == 2 else "rgb48be"
    encoder = av.VideoCodecContext.create("png", "w")
    encoder.height, encoder.width = pixels.shape[:2]
    encoder.pix_fmt, encoder.thread_count = pixel_format, 1
    encoder.options = {"compression_level": str(compression_level), "pred": "sub"}
    frame = av.VideoFrame.from_ndarray(pixels, pixel_format)
    return b"".join(map(bytes, [*encoder.encode(frame), *encoder.encode(None)]))
