"""Writes decoded frames as raw video in NUT, which carries exact timestamps through a pipe."""

from collections.abc import Iterable
from fractions import Fraction
from typing import IO

import av

from vidprep.media.decode import DecodedFrame
from vidprep.media.format import Appearance
from vidprep.media.pixels import rescale


def write_nut(
    pipe: IO[bytes],
    frames: Iterable[tuple[DecodedFrame, int, int]],
    appearance: Appearance,
    time_base: Fraction,
    rate: Fraction,
) -> None:
    """Writes each (frame, pts, duration) at the first frame's size and format. Colour tags are lost."""
    # NUT has no names for the full-range formats. The samples are laid out alike, so those go as they are.
    pixel_format = "bgra" if appearance.pixel_format == "pal8" else appearance.pixel_format
    with av.open(pipe, "w", format="nut", buffer_size=1 << 20) as output:
        stream = output.add_stream("rawvideo", rate=rate)
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = shape = (
            appearance.width,
            appearance.height,
            pixel_format,
        )
        stream.time_base = context.time_base = time_base
        context.thread_count = 1
        for frame, pts, duration in frames:
            if (frame.width, frame.height, frame.format.name) != shape:
                frame = rescale(frame, *shape)
            frame.time_base, frame.pts = time_base, pts
            for packet in stream.encode(frame):
                packet.duration = duration
                output.mux(packet)
