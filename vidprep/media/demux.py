"""Opens a container, picks its video stream, and yields that stream's packets."""

import os
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple, Self

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from vidprep.errors import UnreadableVideoError, UsageError
from vidprep.media import container, matroska, versions
from vidprep.media.appearance import describe_frame
from vidprep.media.format import Appearance, DecoderSetup
from vidprep.media.limits import DECODER_LIMITS, MAX_FRAME_PIXELS, MAX_FRAMES
from vidprep.media.sample_table import read_sample_table
from vidprep.storage.boxes import looks_like_mp4
from vidprep.storage.source import ByteSource, SourceFile
from vidprep.storage.webp import AnimatedWebp, is_animated_webp

_DECODER_SIDE_DATA = ("new_extradata", "palette", "param_change")
_STILLS = Disposition.attached_pic | Disposition.timed_thumbnails
# Others, such as AVI, store at most decode times, and FFmpeg makes up the rest.
_STORE_PRESENTATION_TIMES = {"flv", "ivf", "matroska", "mov", "mpegts", "nut"}
MPEG_SYSTEMS = ("mpeg", "mpegts")  # program and transport streams, where a frame need not have a timestamp
_CROP_READERS = {"mov": container.clean_aperture, "matroska": matroska.pixel_crop}


class Packet(NamedTuple):
    data: bytes
    offset_bytes: int  # of the packet in the container, which is not always of its payload; -1 if unknown
    pts: int | None
    dts: int | None
    duration: int
    is_keyframe: bool
    is_hidden: bool  # an edit list has it decoded but not shown
    side_data: tuple[tuple[str, bytes], ...]  # each kind with its data

    @property
    def new_extradata(self) -> bytes:
        return dict(self.side_data).get("new_extradata", b"")


class Demuxer:
    def __init__(self, source: ByteSource, stream_index: int | None = None, *, quick: bool = False) -> None:
        """With `quick`, opening decodes nothing where it can, and `setup` may lack what decoding tells."""
        self._source = source
        head = source.read(0, 512)
        if container.is_playlist(head):
            raise UnreadableVideoError(
                "a playlist, and only local HLS ones named .m3u8 can be read",
                "join its parts with `ffmpeg -i LIST -c copy OUT.mp4`",
                path=source.name,
            )
        if is_webp := is_animated_webp(head):
            self._source = AnimatedWebp(source)
        self._times = self._source.frame_times
        quick = quick and container.has_complete_header(head)
        self._container = open_container(self._source, quick=quick)
        if quick and len(self._container.streams.video) > 1:  # choosing among them takes FFmpeg's full probe
            self._container.close()
            self._container = open_container(self._source, quick=False)
        try:
            self._stream = self._pick_stream(stream_index)
            self._check_frame_size()
            if looks_like_mp4(head):  # its table lists every packet; other headers may only guess
                self._check_frame_count(versions.index_length(self._stream))
        except BaseException:
            self.close()
            raise
        self.stream_index = self._stream.index
        self.format_name = self._container.format.name.partition(",")[0]
        self.stores_presentation_times = self.format_name in _STORE_PRESENTATION_TIMES
        self.time_base = Fraction(self._stream.time_base or Fraction(1, 90000))
        self.guessed_rate = Fraction(self._stream.guessed_rate or 25)
        if self._times:
            self.time_base, self.guessed_rate = self._times.time_base, self._times.rate
        if is_webp:
            self.format_name = "webp"
        self.declared_frames = self._stream.frames
        self.declared_seconds = (self._container.duration or 0) / av.time_base  # of the longest stream
        if self._times:
            self.declared_seconds = float(self._times.ticks[-1] * self.time_base)
        self.audio_streams = len(self._container.streams.audio)
        context = self._stream.codec_context
        self.coded_rate = Fraction(context.framerate or 0)  # as the bitstream states it, if it does
        self.setup = DecoderSetup(
            codec=context.codec.canonical_name,
            decoder=context.name,
            extradata=context.extradata or b"",
            width=context.width,
            height=context.height,
            pixel_format=context.pix_fmt,
            codec_tag=context.codec_tag,
            bits_per_coded_sample=context.bits_per_coded_sample,
            reorder_depth=versions.reorder_depth(context),
        )
        # IVF marks no keyframes, and FFmpeg assumes them for JPEG but not for PNG.
        self._has_only_stills = self.format_name in ("ivf", "webp") and self.setup.codec == "png"
        self.appearance: Appearance | None = None
        for other in self._container.streams:
            if other.index != self.stream_index:
                versions.discard(other)

    def packets(self, *, describe: bool = False) -> Iterator[Packet]:
        """With `describe`, decodes just enough on the way to set `appearance`."""
        ffmpeg_error = av.FFmpegError  # this generator may be closed at exit, when the globals are gone
        table = None
        if versions.GUESSES_DURATIONS and self.format_name == "mov" and self.setup.reorder_depth:
            table = read_sample_table(self._source, (self.setup.codec_tag.encode(),))
        try:
            for count, packet in enumerate(self._container.demux(self._stream)):
                self._check_frame_count(count)  # the last packet is an empty one
                if describe and self.appearance is None:
                    self._describe(packet)
                if packet.size and self._times and packet.pts is not None:
                    start, end = self._times.ticks[packet.pts : packet.pts + 2]
                    packet.pts, packet.dts, packet.duration = start, start, end - start
                if table and count < len(table.offsets) and table.offsets[count] == packet.pos:
                    packet.duration = int(table.durations[count])
                if packet.size:
                    yield Packet(
                        bytes(packet),
                        -1 if packet.pos is None else packet.pos,
                        packet.pts,
                        packet.dts,
                        packet.duration or 0,
                        packet.is_keyframe or self._has_only_stills,
                        packet.is_discard,
                        tuple(versions.side_data_of(packet, _DECODER_SIDE_DATA).items()),
                    )
        except ffmpeg_error as error:
            raise UnreadableVideoError(
                f"the container is damaged ({error.strerror})", "fetch it again", path=self._source.name
            ) from error

    def seek_bytes(self, offset_bytes: int) -> bool:
        """Moves to about this offset, if the container can resynchronise there."""
        try:
            self._container.seek(offset_bytes, unsupported_byte_offset=True)
        except av.FFmpegError:
            return False
        return True

    def listed_packets(self) -> tuple[int, int, int, int] | None:
        """How many the container's table lists; the last one's offset, size, and ticks since the first."""
        if not (count := versions.index_length(self._stream)):
            return None
        first, last = (versions.index_entry(self._stream, each) for each in (0, count - 1))
        return count, last.pos, last.size, last.timestamp - first.timestamp

    def is_cut_off(self) -> bool:
        if self.format_name == "mov" and (listed := self.listed_packets()):
            _, offset_bytes, size_bytes, _ = listed
            if offset_bytes + size_bytes > self._source.size_bytes:
                return True
        return container.is_cut_off(self._source)

    def close(self) -> None:
        self._container.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _pick_stream(self, stream_index: int | None) -> VideoStream:
        videos = {
            each.index: each for each in self._container.streams.video if not each.disposition & _STILLS
        }
        if not videos or self._container.format.name == "tty":  # FFmpeg would render any text file as video
            raise UnreadableVideoError("holds no video stream", "leave it out", path=self._source.name)
        if stream_index is None:
            best = self._container.streams.best("video")
            stream_index = best.index if best is not None and best.index in videos else min(videos)
        elif stream_index not in videos:
            raise UsageError(
                f"stream {stream_index} is no video", f"choose from {list(videos)}", path=self._source.name
            )
        if videos[stream_index].codec_context is None:
            raise UnreadableVideoError(
                "PyAV cannot decode its codec",
                "convert it with the tool that made it",
                path=self._source.name,
            )
        return videos[stream_index]

    def _check_frame_size(self) -> None:
        context = self._stream.codec_context
        if context.width * context.height > MAX_FRAME_PIXELS:
            raise UnreadableVideoError(
                f"its frames are {context.width}x{context.height}, over the limit of {MAX_FRAME_PIXELS:,} "
                "pixels",
                "scale it down with ffmpeg first",
                path=self._source.name,
            )

    def _check_frame_count(self, count: int) -> None:
        if count > MAX_FRAMES:
            raise UnreadableVideoError(
                f"over the limit of {MAX_FRAMES:,} frames",
                "split it with `ffmpeg -i IN -c copy -f segment` first",
                path=self._source.name,
            )

    def _describe(self, packet: "av.Packet[VideoStream]") -> None:
        # Only the stream's own decoder attaches what the container says, such as the display matrix.
        context = self._stream.codec_context
        if not context.is_open:
            context.thread_count = 1
            context.options = dict(DECODER_LIMITS)
        alone = packet.is_keyframe and not packet.is_discard and versions.field_order(context) <= 1
        try:
            frames = context.decode(packet)
            if alone and not frames:
                frames = context.decode(None)
                context.flush_buffers()
        except av.FFmpegError:
            self._check_frame_size()
            return
        if frames:
            frame = frames[0]
            read_crop = _CROP_READERS.get(self.format_name)
            crop = (
                read_crop(self._source, self.stream_index, frame.width, frame.height) if read_crop else None
            )
            aspect = self._stream.sample_aspect_ratio or context.sample_aspect_ratio
            self.appearance = describe_frame(frame, aspect, versions.field_order(context), crop)


def open_container(source: ByteSource, *, quick: bool) -> InputContainer:
    # FFmpeg sees only the extension, as a hint: a name is never a protocol or a pattern.
    extension = ".ivf" if source.frame_times else os.path.splitext(source.name)[1]
    file = SourceFile(
        source, "video" + (extension if extension[1:].encode(errors="replace").isalnum() else "")
    )
    options = DECODER_LIMITS | ({"skip_frame": "all"} if quick else {})
    if versions.CRASHES_ON_LATE_STREAMS and not (
        source.frame_times or container.has_complete_header(source.read(0, 512))
    ):
        options = {}
    try:
        opened: InputContainer = av.open(
            file,
            "r",
            options=options,
            container_options={"protocol_whitelist": "none", **({"probesize": "32768"} if quick else {})},
            buffer_size=1 << 16,
            **versions.LENIENT_METADATA,
        )
    except av.FFmpegError as error:
        raise container.why_unreadable(source) from error
    return opened
