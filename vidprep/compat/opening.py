"""Opens a video as decord and TorchCodec would see it."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from vidprep.device.opening import open_video
from vidprep.errors import FrameRangeError, UsageError, VidprepError
from vidprep.machine import usable_cpus
from vidprep.read.video import Video
from vidprep.storage.objects import Location

_MAX_THREADS = 8


def open_like_peers(
    location: Any, threads: int = 1, stream: int | None = None, device: object = "cpu"
) -> Video:
    """They take untagged video for BT.601 at any size, and 0 threads for as many as there are CPUs."""
    threads = threads or min(usable_cpus(), _MAX_THREADS)
    location = location_like_peers(location)
    return open_video(location, device=device, threads=threads, stream=stream, untagged_matrix="bt601")


def location_like_peers(source: Any) -> Location:
    """They also take a `file:` name, and a tensor of the file's bytes."""
    if isinstance(source, str) and source.startswith("file:") and not os.path.lexists(source):
        return source.removeprefix("file:").removeprefix("//")  # FFmpeg decodes no escapes there
    location: Location = source.numpy().tobytes() if hasattr(source, "numpy") else source
    return location


@contextlib.contextmanager
def raising(kind: type[VidprepError]) -> Iterator[None]:
    """So that the `except` clauses written for the real library still catch."""
    try:
        yield
    except (FrameRangeError, kind):
        raise
    except VidprepError as error:
        raise kind(error.cause, error.remedy, path=error.path) from error


def absent(library: str, name: str, kind: type[VidprepError] = UsageError) -> type:
    """A class that callers import beside the video reader, and so must exist, but that cannot be used."""

    def refuse(self: object, *arguments: object, **options: object) -> None:
        raise kind(f"vidprep has no stand-in for {name}", f"use the real {library} for that")

    return type(name, (), {"__init__": refuse})
