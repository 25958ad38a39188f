"""What `extract` is asked for, and what it answers."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from vidprep.commands.extract.images import DEFAULT_QUALITY, WRITERS
from vidprep.commands.extract.selection import Selection
from vidprep.errors import UsageError, suggest
from vidprep.read.sources import Watched, index_for_work
from vidprep.read.video import Video, index_behind, set_view
from vidprep.read.view import dtype_name

RAW = "raw"
MOST_THREADS = 16  # a decoder gains nothing from more


@dataclass(frozen=True, slots=True)
class ExtractResult:
    """Of one input, one row of a manifest, or one pruned folder."""

    input: str
    output: str | None  # the folder of its images
    status: Literal["ok", "skipped", "failed", "pruned"]
    error: str | None = None
    frames: int | None = None
    bytes: int | None = None
    width: int | None = None
    height: int | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ExtractOptions:
    selection: Selection
    format: str
    quality: int | None
    short_side: int | None
    dtype: str
    stream: int | None
    index_dir: str | None
    dry_run: bool = False
    threads: int = 1

    def settings(self) -> dict[str, Any]:
        """All that decides the images."""
        own = {name: getattr(self, name) for name in ("format", "quality", "short_side", "dtype", "stream")}
        return self.selection.settings() | {name: value for name, value in own.items() if value is not None}

    @contextlib.contextmanager
    def open(self, source: Watched, clips_in: str | None = None) -> Iterator[Video]:
        """With square pixels, since nothing would tell an image's reader otherwise. It never enlarges."""
        index = index_for_work(source, self.index_dir, self.stream, clips_in) if source.is_remote else None
        with Video(
            source,
            dtype=self.dtype,
            threads=self.threads,
            index_dir=self.index_dir,
            stream=self.stream,
            _index=index,
        ) as video:
            shorter = round(min(index_behind(video).info.appearance.square_size))
            if video.pixel_aspect != 1 or (self.short_side or shorter) < shorter:
                set_view(video, min(self.short_side or shorter, shorter), dtype=self.dtype)
            yield video


def settle_format(
    name: str | None, quality: int | None, dtype: str, *, to_pipe: bool
) -> tuple[str, int | None, str]:
    chosen = (name or (RAW if to_pipe else "jpg")).lower().lstrip(".").replace("jpeg", "jpg")
    if chosen not in (*WRITERS, RAW):
        raise UsageError(f"--format: there is no format '{name}'", suggest(chosen, (*WRITERS, RAW)))
    if to_pipe != (chosen == RAW):
        raise UsageError("-o - and --format raw go together", "for files, give a folder and jpg, png or npy")
    if quality is not None and chosen != "jpg":
        raise UsageError(f"--quality is for jpg, and {chosen} loses nothing", "drop it")
    if quality is not None and not 1 <= quality <= 100:
        raise UsageError(f"--quality: {quality} is not valid", "give 1 to 100, where 100 is the best")
    if dtype_name(dtype) != "uint8" and chosen in ("jpg", "png"):
        raise UsageError(f"{chosen} images have 8 bits", f"for {dtype_name(dtype)}, use --format npy")
    return chosen, (quality or DEFAULT_QUALITY) if chosen == "jpg" else None, dtype_name(dtype)
