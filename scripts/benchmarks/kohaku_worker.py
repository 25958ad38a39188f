"""KohakuClip's side of the `kohakuclip` table. It runs on another Python, and imports nothing of vidprep.

It answers each pickled (function name, arguments) on its standard input with the pickled result.
"""

import functools
import os
import pickle
import sys
import time
from pathlib import Path

import numpy as np
from kohakuclip import Reader, _core, writer


def encode(source: str) -> bytes:
    """An MP4 file with the writer's defaults."""
    return writer.encode_native(writer.Video(source, source), writer.Encoding())


def pack(video: str, shard: str) -> None:
    """An indexed shard, which it reads fastest."""
    _core.pack(shard, [("clip.mp4", Path(video).read_bytes())])


def time_read(shard: str, side: int, clips: list[list[int]]) -> float:
    """The CPU seconds of all its threads."""
    reader, out = _reader(shard, side), _buffer(len(clips), len(clips[0]), side)
    began = time.process_time()
    reader.read([(0, each) for each in clips], out)
    return time.process_time() - began


def centre_crop(shard: str, side: int, numbers: list[int]) -> bytearray:
    """Frames x 3 x side x side."""
    out = _buffer(1, len(numbers), side)
    Reader([shard], size=side, crop="center").read([(0, numbers)], out)
    return bytearray(out.tobytes())


@functools.cache
def _reader(shard: str, side: int) -> Reader:
    return Reader([shard], size=side, threads=1, crop="random", hflip=0.5, seed=0)


@functools.cache
def _buffer(clips: int, frames: int, side: int) -> np.ndarray:
    return np.zeros((clips, frames, 3, side, side), np.uint8)


def main() -> None:
    functions = {each.__name__: each for each in (encode, pack, time_read, centre_crop)}
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing which a library prints lands among the replies
    while sys.stdin.buffer.peek(1):
        name, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(functions[name](*arguments), replies)
        replies.flush()


if __name__ == "__main__":
    main()
