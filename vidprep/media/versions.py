"""What differs between the versions of PyAV.

LeRobot pins PyAV 15, which wraps less of FFmpeg than 18 does. The rest is reached here through FFmpeg's own
functions, given the pointers that PyAV's .pxd files declare. That series is closed, so its layout is fixed.
"""

import contextlib
import ctypes
import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Container, Iterator
from typing import IO, Any, NamedTuple, cast

import av
from av.filter import Graph
from av.stream import Stream
from av.video.codeccontext import VideoCodecContext
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter

from vidprep.errors import VidprepError

_MAJOR = int(av.__version__.partition(".")[0])
_IS_15 = _MAJOR == 15
_HAS_FFMPEG_7 = av.library_versions["libavcodec"][0] < 62

#: For `av.open`. Up to 18, PyAV fails on tags that are not UTF-8 unless told not to; 19 has no such argument.
LENIENT_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if _MAJOR < 19 else {}
#: Given decoder options, `av.open` frees stray memory for each stream that only probing finds, as in FLV.
CRASHES_ON_LATE_STREAMS = _IS_15
#: The codecs whose frames FFmpeg 7 shows even before the first keyframe, where later versions drop them.
SHOWN_WITHOUT_REFERENCES = ("hevc",) if _HAS_FFMPEG_7 else ()
#: FFmpeg 7 guesses how long an MP4's frames last if they are reordered, though the sample table says.
GUESSES_DURATIONS = _HAS_FFMPEG_7
#: The wheels of PyAV 15 are built without it.
HAS_VMAF = "libvmaf" in av.filter.filters_available

#: The kinds of a packet's side data that vidprep uses, with their numbers in AVPacketSideDataType.
_SIDE_DATA_TYPES = {"palette": 0, "new_extradata": 1, "param_change": 2, "skip_samples": 11}
_DISCARD_ALL = 48  # AVDiscard
_FRAME_INTS = 96  # no more than an AVFrame holds


def require_known_build(pyav: str, libavcodec: tuple[int, ...], python: str) -> None:
    """Other builds of PyAV 15 may lay out their structures differently, or lack the scaler's options."""
    if pyav.startswith("15.") and not ((61, 19) <= libavcodec < (63,) and python == "cpython"):
        raise VidprepError(
            f"PyAV {pyav} is supported only on CPython, and with FFmpeg 7.1 to 8",
            "install its wheel with `pip install --force-reinstall --only-binary av av==15.1.0`",
        )


require_known_build(av.__version__, av.library_versions["libavcodec"], sys.implementation.name)


class IndexEntry(ctypes.Structure):
    """AVIndexEntry."""

    _fields_ = (
        ("pos", ctypes.c_int64),
        ("timestamp", ctypes.c_int64),
        ("flags", ctypes.c_int, 2),
        ("size", ctypes.c_int, 30),
    )


class ColourTags(NamedTuple):
    """In AVFrame's order."""

    color_range: int
    color_primaries: int
    color_trc: int
    colorspace: int
    chroma_location: int


def side_data_of(packet: Any, kinds: Container[str]) -> dict[str, bytes]:
    if not _IS_15:
        return {each.data_type: bytes(each) for each in packet.iter_sidedata() if each.data_type in kinds}
    found, size, pointer = {}, ctypes.c_size_t(), _pointer(packet)
    for kind, number in _SIDE_DATA_TYPES.items():
        if kind in kinds and (data := _ffmpeg().av_packet_get_side_data(pointer, number, ctypes.byref(size))):
            found[kind] = ctypes.string_at(data, size.value)
    return found


def add_side_data(packet: Any, kind: str, data: bytes) -> None:
    if not _IS_15:
        packets: Any = av.packet  # its stubs lack this constructor
        entry = packets.PacketSideData(packets.packet_sidedata_type_from_literal(kind), len(data))
        entry.update(data)
        packet.set_sidedata(entry, move=True)
        return
    size = ctypes.c_size_t(len(data))
    if not (place := _ffmpeg().av_packet_new_side_data(_pointer(packet), _SIDE_DATA_TYPES[kind], size)):
        raise MemoryError
    ctypes.memmove(place, data, len(data))


def discard(stream: Stream) -> None:
    """Has the demuxer skip the stream's packets."""
    if _IS_15:
        _set_option(_pointer(stream), "discard", _DISCARD_ALL)
    else:
        stream.discard = av.stream.Discard.all


def index_length(stream: Stream) -> int:
    """How many packets the container's table lists."""
    return (
        _ffmpeg().avformat_index_get_entries_count(_pointer(stream)) if _IS_15 else len(stream.index_entries)
    )


def index_entry(stream: Stream, number: int) -> Any:
    """It has a `pos`, a `size` and a `timestamp`, which hold until the next packet is read."""
    if _IS_15:
        return _ffmpeg().avformat_index_get_entry(_pointer(stream), number).contents
    return stream.index_entries[number]


def field_order(context: VideoCodecContext) -> int:
    return _get_option(_pointer(context), "field_order") if _IS_15 else context.field_order


def reorder_depth(context: VideoCodecContext) -> int:
    return _get_option(_pointer(context), "has_b_frames") if _IS_15 else context.reorder_depth


def set_reorder_depth(context: VideoCodecContext, depth: int) -> None:
    if _IS_15:
        _set_option(_pointer(context), "has_b_frames", depth)
    else:
        context.reorder_depth = depth


def primaries_and_transfer(frame: VideoFrame) -> tuple[int, int]:
    tags = _colour_tags(frame) if _IS_15 else frame
    return tags.color_primaries, tags.color_trc


def new_graph() -> Graph:
    """One that starts no threads."""
    graph = Graph()
    if _IS_15:
        _set_option(_pointer(graph, place=1), "threads", 1)
    else:
        graph.threads = 1
    return graph


@contextlib.contextmanager
def vmaf_process(
    width: int, height: int, bit_depth: int, log_path: str, step: int
) -> Iterator[Callable[[bytes], object]]:
    """In place of a missing libvmaf filter, that of the ffmpeg which is installed with vidprep.

    Yields a function that takes the luma of a frame and then of its reference. VMAF looks at nothing else.
    """
    import imageio_ffmpeg

    suffix = f"{bit_depth}le" if bit_depth > 8 else ""
    graph = (
        f"split[a][b];[a]crop=h=ih/2:y=0[frame];[b]crop=h=ih/2:y=ih/2[reference];[frame][reference]"
        f"libvmaf=log_fmt=json:n_subsample={step}:log_path={os.path.basename(log_path)}"
    )
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-filter_threads", "1", "-f", "rawvideo"]
    command += ["-pix_fmt", f"yuv444p{suffix}", "-s", f"{width}x{2 * height}", "-i", "pipe:0"]
    command += ["-vf", graph, "-f", "null", "-"]
    chroma = bytes(4 * width * height * (2 if suffix else 1))
    with tempfile.TemporaryFile() as log:
        with (
            contextlib.suppress(BrokenPipeError),
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stderr=log, cwd=os.path.dirname(log_path)
            ) as run,
        ):
            write = cast(IO[bytes], run.stdin).write
            yield lambda luma: write(luma + chroma)
        if run.wait():
            log.seek(0)
            cause = (
                f"neither PyAV nor ffmpeg computes VMAF ({log.readline().decode(errors='replace').strip()})"
            )
            raise VidprepError(cause, "run this from an environment that has av>=18.1")


def new_scaler() -> "VideoReformatter | _FilterScaler":
    return _FilterScaler() if _IS_15 else VideoReformatter()


class _FilterScaler:
    """PyAV 18's `VideoReformatter`, made of the scale filter.

    That of 15 ignores chroma siting and interlacing, and takes BT.601 where both sides have the same tags.
    """

    def __init__(self) -> None:
        self._graphs: dict[object, Graph] = {}

    def reformat(
        self, frame: VideoFrame, width: int, height: int, format: str, *, interpolation: int, **options: int
    ) -> VideoFrame:
        tags = _colour_tags(frame)
        source = (
            options.get("src_colorspace", tags.colorspace),
            options.get("src_color_range", tags.color_range),
        )
        target = (
            options.get("dst_colorspace", tags.colorspace),
            options.get("dst_color_range", tags.color_range),
        )
        shape = (frame.width, frame.height, frame.format.name)
        if (shape, source) == ((width, height, format), target):
            return frame
        key = (shape, tags, width, height, format, interpolation, source, target)
        if key not in self._graphs:
            self._graphs[key] = graph = new_graph()
            scale = f"{width}:{height}:flags={interpolation}:interl=-1"
            for side, (matrix, value_range) in (("in", source), ("out", target)):
                scale += f":{side}_color_matrix={matrix}:{side}_range={value_range}"
                scale += f":{side}_chroma_loc={tags.chroma_location}"
            buffer = "video_size={}x{}:pix_fmt={}:time_base=1".format(*shape)
            graph.link_nodes(
                graph.add("buffer", f"{buffer}:colorspace={tags.colorspace}:range={tags.color_range}"),
                graph.add("scale", scale),
                *(graph.add("format", each) for each in _steps_to(format, frame, height)),
                graph.add("buffersink"),
            ).configure()
        self._graphs[key].vpush(frame)
        return self._graphs[key].vpull()


def _steps_to(pixel_format: str, frame: VideoFrame, height: int) -> list[str]:
    """FFmpeg 7 weighs rows of chroma wrongly as it interpolates them for packed RGB, but not for planar."""
    source = frame.format
    has_fast_path = source.name in ("yuv420p", "yuvj420p", "yuva420p") and height == frame.height
    has_fast_path &= height % (4 if frame.interlaced_frame else 2) == 0
    is_interpolated = source.chroma_height(16) < 16 and not has_fast_path
    return ["gbrp", pixel_format] if pixel_format == "rgb24" and is_interpolated else [pixel_format]


@functools.cache
def _ffmpeg() -> ctypes.PyDLL:
    """Symbols are looked up in the libraries that PyAV's module is linked with."""
    library = ctypes.PyDLL(av._core.__file__)
    library.av_packet_get_side_data.restype = library.av_packet_new_side_data.restype = ctypes.c_void_p
    library.avformat_index_get_entry.restype = ctypes.POINTER(IndexEntry)
    return library


def _pointer(wrapper: object, place: int = 0) -> ctypes.c_void_p:
    """The `ptr` of a PyAV object. Its fields follow Python's header and Cython's table of methods."""
    offset_bytes = object.__basicsize__ + (1 + place) * ctypes.sizeof(ctypes.c_void_p)
    return ctypes.c_void_p.from_address(id(wrapper) + offset_bytes)


def _get_option(pointer: ctypes.c_void_p, name: str) -> int:
    value = ctypes.c_int64()
    av.error.err_check(_ffmpeg().av_opt_get_int(pointer, name.encode(), 0, ctypes.byref(value)))
    return value.value


def _set_option(pointer: ctypes.c_void_p, name: str, value: int) -> None:
    av.error.err_check(_ffmpeg().av_opt_set_int(pointer, name.encode(), ctypes.c_int64(value), 0))


def _frame_fields(frame: VideoFrame) -> Any:
    return ctypes.cast(_pointer(frame), ctypes.POINTER(ctypes.c_int))


def _colour_tags(frame: VideoFrame) -> ColourTags:
    start = _colour_tags_place()
    return ColourTags(*_frame_fields(frame)[start : start + len(ColourTags._fields)])


@functools.cache
def _colour_tags_place() -> int:
    """AVFrame's layout depends on the FFmpeg that PyAV was built with, so a marked frame is searched."""
    frame, mark = VideoFrame(), 0x7A65
    frame.color_range = mark
    fields = _frame_fields(frame)
    return int(fields[:_FRAME_INTS].index(mark))
