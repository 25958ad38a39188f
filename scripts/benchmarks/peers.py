"""Each reader on one thread, used as efficiently as its interface allows. All give height x width x 3 RGB."""

import functools
import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, Protocol

import av
import cv2
import numpy as np
import spdl.io
import torch
from torchcodec.decoders import VideoDecoder
from torchcodec.transforms import Resize
from video_reader import PyVideoReader

import vidprep

import decord  # isort: skip - it crashes if loaded before torch

torch.set_num_threads(1)
cv2.setNumThreads(1)
gc.freeze()  # or a collection that walks all of these would fall on whichever reader happens to run

AT_ONCE = "at once"

Size = tuple[int, int] | None  # height and width to resize to


class Reader(Protocol):
    def get_batch(self, frame_numbers: Sequence[int], /) -> Any: ...


class TorchCodec:
    def __init__(self, path: str, size: Size = None, *, seek_mode: str) -> None:
        self._decoder = VideoDecoder(
            path,
            seek_mode=seek_mode,
            num_ffmpeg_threads=1,
            dimension_order="NHWC",
            transforms=size and [Resize(size)],
        )

    def get_batch(self, frame_numbers: Sequence[int]) -> Any:
        return self._decoder.get_frames_at(list(frame_numbers)).data.numpy()

    def one_by_one(self) -> Iterator[Any]:
        return (self._decoder[number].numpy() for number in range(len(self._decoder)))

    def at_once(self) -> Any:
        return self._decoder.get_all_frames().data.numpy()


class Decord:
    def __init__(self, path: str, size: Size = None) -> None:
        decord.bridge.set_bridge("torch")  # spares the copy of `asnumpy`
        height, width = size or (-1, -1)
        self._reader = decord.VideoReader(path, num_threads=1, height=height, width=width)

    def get_batch(self, frame_numbers: Sequence[int]) -> Any:
        return self._reader.get_batch(frame_numbers).numpy()

    def one_by_one(self) -> Iterator[Any]:
        return (self._reader.next().numpy() for _ in range(len(self._reader)))

    def at_once(self) -> Any:
        return self.get_batch(list(range(len(self._reader))))


class PyAv:
    """Seeks only when a keyframe lies between the decoder and the frame, and converts only what is wanted."""

    def __init__(self, path: str, size: Size = None) -> None:
        self._container = av.open(path)
        self._stream = self._container.streams.video[0]
        self._stream.codec_context.thread_count = 1
        self._ticks = round(1 / (self._stream.average_rate * self._stream.time_base))
        self._scaler = av.video.reformatter.VideoReformatter()
        self._height, self._width = size or (None, None)
        self._frames, self._next = self._container.decode(self._stream), 0

    def __del__(self) -> None:
        self._container.close()  # or else a collection would, in some other reader's time

    def get_batch(self, frame_numbers: Sequence[int]) -> Any:
        pixels, entries = {}, self._stream.index_entries
        for number in sorted(set(frame_numbers)):
            keyframe = next(at for at in range(number, -1, -1) if entries[at].is_keyframe)
            if not keyframe <= self._next <= number:
                self._container.seek(number * self._ticks, stream=self._stream)
                self._frames = self._container.decode(self._stream)
            pixels[number] = self._rgb(next(e for e in self._frames if e.pts >= number * self._ticks))
            self._next = number + 1
        return np.stack([pixels[number] for number in frame_numbers])

    def one_by_one(self) -> Iterator[Any]:
        return map(self._rgb, self._frames)

    def _rgb(self, frame: av.VideoFrame) -> Any:
        return self._scaler.reformat(frame, self._width, self._height, "rgb24", threads=1).to_ndarray()


class OpenCv:
    """Its own seek starts some frames early, so for near frames going on is the faster way."""

    _NEAR_FRAMES = 32

    def __init__(self, path: str, size: Size = None) -> None:
        self._capture = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        self._size = size
        self._next = 0

    def get_batch(self, frame_numbers: Sequence[int]) -> Any:
        pixels = {}
        for number in sorted(set(frame_numbers)):
            if 0 <= number - self._next <= self._NEAR_FRAMES:
                for _ in range(number - self._next):
                    self._capture.grab()
            else:
                self._capture.set(cv2.CAP_PROP_POS_FRAMES, number)
            pixels[number] = self._rgb(self._capture.read()[1])
            self._next = number + 1
        return np.stack([pixels[number] for number in frame_numbers])

    def one_by_one(self) -> Iterator[Any]:
        while (frame := self._capture.read()[1]) is not None:
            yield self._rgb(frame)

    def _rgb(self, frame: Any) -> Any:
        return cv2.cvtColor(cv2.resize(frame, self._size[::-1]) if self._size else frame, cv2.COLOR_BGR2RGB)


class VideoReaderRs:
    """It chooses between seeking and decoding from the start by its own estimate of their costs."""

    def __init__(self, path: str, size: Size = None) -> None:
        height, width = size or (None, None)
        # Its default scaler aliases so much that frames cannot be told from their neighbours.
        self._reader = PyVideoReader(
            path, threads=1, target_height=height, target_width=width, resize_algo="bilinear"
        )

    def get_batch(self, frame_numbers: Sequence[int]) -> Any:
        return self._reader.get_batch(list(frame_numbers))

    def one_by_one(self) -> Iterator[Any]:
        return iter(self._reader)

    def at_once(self) -> Any:
        return self._reader.decode()  # `decode_fast` converts on other threads


class Spdl:
    """It selects by number only among packets that it has demuxed, so this demuxes the whole file."""

    def __init__(self, path: str, size: Size = None) -> None:
        self._demuxer = spdl.io.Demuxer(path)
        height, width = size or (None, None)
        self._filter = spdl.io.get_video_filter_desc(
            scale_height=height, scale_width=width, scale_mode=None, scale_algo="bilinear"
        )

    def get_batch(self, frame_numbers: Sequence[int]) -> Any:
        numbers = sorted(set(frame_numbers))
        frames = spdl.io.sample_decode_video(self._packets.clone(), numbers, filter_desc=self._filter)
        return self._in_order(frames, numbers, frame_numbers)

    def one_by_one(self) -> Iterator[Any]:
        decoder = spdl.io.Decoder(self._demuxer.video_codec)
        decoder.set_buffer_size(1)
        for packets in self._demuxer.streaming_demux(self._demuxer.video_stream_index, num_packets=32):
            for frames in decoder.streaming_decode_packets(packets):
                yield from self._rgb(frames)
        for frames in decoder.flush():
            yield from self._rgb(frames)

    def at_once(self) -> Any:
        return self._rgb(spdl.io.decode_packets(self._packets))

    @functools.cached_property
    def _packets(self) -> Any:
        return self._demuxer.demux_video()

    def _rgb(self, frames: Any) -> Any:
        return spdl.io.to_numpy(spdl.io.convert_frames(frames))

    def _in_order(self, frames: Any, numbers: list[int], asked: Sequence[int]) -> Any:
        pixels = self._rgb(frames)
        return pixels if numbers == asked else pixels[[numbers.index(each) for each in asked]]


class SpdlWindow(Spdl):
    """Demuxes only the time from the first frame to the last, and converts only what is wanted."""

    _REORDERED_FRAMES = 17  # it stops at the first packet past the window, which may precede wanted B-frames

    def get_batch(self, frame_numbers: Sequence[int]) -> Any:
        numbers = sorted(set(frame_numbers))
        codec = self._demuxer.video_codec
        rate = Fraction(*codec.frame_rate)
        ticks = round(1 / (rate * Fraction(*codec.time_base)))
        packets = self._demuxer.demux_video(
            (numbers[0] / rate, (numbers[-1] + self._REORDERED_FRAMES) / rate)
        )
        wanted = "+".join(f"eq(pts,{each * ticks})" for each in numbers)
        frames = spdl.io.decode_packets(packets, f"select='{wanted}',{self._filter}", num_frames=len(numbers))
        return self._in_order(frames, numbers, frame_numbers)


#: By peer, each of its modes, which takes a path and a `Size`. A peer's time is that of its fastest mode.
READERS: dict[str, dict[str, Callable[..., Reader]]] = {
    "vidprep": {"": lambda path, size=None: vidprep.open(path, size=size)},
    "TorchCodec": {mode: functools.partial(TorchCodec, seek_mode=mode) for mode in ("exact", "approximate")},
    "decord": {"": Decord},
    "PyAV": {"": PyAv},
    "OpenCV": {"": OpenCv},
    "video_reader-rs": {"": VideoReaderRs},
    "SPDL": {"by number": Spdl, "by time": SpdlWindow},
}


def _both_ways(opener: Callable[[str], Any]) -> dict[str, Callable[[str], Iterable[Any]]]:
    return {"one by one": lambda path: opener(path).one_by_one(), AT_ONCE: lambda p: opener(p).at_once()}


#: The same for every frame of a file, in order. Nothing seeks, so TorchCodec need not scan the file.
SEQUENTIAL_READERS: dict[str, dict[str, Callable[[str], Iterable[Any]]]] = {
    "vidprep": {"": vidprep.open},
    "TorchCodec": _both_ways(READERS["TorchCodec"]["approximate"]),
    "decord": _both_ways(Decord),
    "PyAV": {"": lambda path: PyAv(path).one_by_one()},
    "OpenCV": {"": lambda path: OpenCv(path).one_by_one()},
    "video_reader-rs": _both_ways(VideoReaderRs),
    "SPDL": _both_ways(Spdl),
}
