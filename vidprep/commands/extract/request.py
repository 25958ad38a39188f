"""What `extract` is asked for, and what it answers."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from vidprep.commands.extract.images import DEFAULT_QUALITY, WRITERS
from vidprep.commands.extract.selection import Selection
from vidprep.errors import UsageError, suggest, warn
from vidprep.media.format import Appearance
from vidprep.read.sources import Watched, index_for_work
from vidprep.read.video import Video, index_behind, set_view
from vidprep.read.view import dtype_name

RAW = "raw"
_SOURCE_DTYPE = "source"  # in the settings of a folder that has 16 bits because its video has over 8
MOST_THREADS = 16  # a decoder gains nothing from more


@dataclass(frozen=True, slots=True)
class ExtractResult:
    """Of one input, one row of a manifest, or one pruned folder.

    Attributes:
        input: The video's path or URL.
        output: The folder of its images.
        status: `"skipped"` if the folder was finished already.
        error: Why it failed.
        frames: The number of images.
        bytes: Their size in all.
        width: Of each image.
        height: Of each image.
        warnings: The messages of any warnings.
    """

    input: str
    output: str | None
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
    dtype: str | None  # None leaves it to `dtype_for`
    stream: int | None
    index_dir: str | None
    dry_run: bool = False
    threads: int = 1

    def settings(self, dtype: str = "uint8") -> dict[str, Any]:
        """All that decides the images. `dtype` is the one that was chosen, if none was given."""
        own = {name: getattr(self, name) for name in ("format", "quality", "short_side", "dtype", "stream")}
        own["dtype"] = self.dtype or (dtype if dtype == "uint8" else _SOURCE_DTYPE)
        return self.selection.settings() | {name: value for name, value in own.items() if value is not None}

    def accepted_settings(self) -> list[dict[str, Any]]:
        return [self.settings(), self.settings("uint16")]

    def dtype_for(self, look: Appearance) -> str:
        """Grey and RGB of over 8 bits hold measurements, such as depth. 10-bit YUV is ordinary footage."""
        is_measured = look.bit_depth > 8 and look.chroma in ("gray", "rgb")
        return self.dtype or ("uint16" if is_measured and self.format in ("png", "npy") else "uint8")

    @contextlib.contextmanager
    def open(self, source: Watched, clips_in: str | None = None) -> Iterator[Video]:
        """With square pixels, since nothing would tell an image's reader otherwise. It never enlarges."""
        index = index_for_work(source, self.index_dir, self.stream, clips_in) if source.is_remote else None
        with Video(
            source,
            dtype="uint16",  # until the video is known, and so without a warning about 8 bits
            threads=self.threads,
            index_dir=self.index_dir,
            stream=self.stream,
            _index=index,
        ) as video:
            look = index_behind(video).info.appearance
            shorter, dtype = round(min(look.square_size)), self.dtype_for(look)
            is_resized = video.pixel_aspect != 1 or (self.short_side or shorter) < shorter
            set_view(video, min(self.short_side or shorter, shorter) if is_resized else None, dtype=dtype)
            if dtype == "uint8":
                self._warn_of_8_bits(look, video.path)
            yield video

    def _warn_of_8_bits(self, look: Appearance, path: str) -> None:
        keeping = "--format png --dtype uint16" if self.format == "jpg" else "--dtype uint16"
        if look.is_hdr:
            remedy = f"transcode it to tone-map, or give {keeping}"
            warn("HDR looks washed out as uint8", remedy, path=path, recurs=True)
        elif look.bit_depth > 8 and not self.dtype:
            remedy = f"{keeping} keeps the bit depth, and --dtype uint8 accepts the loss"
            warn(f"its {look.bit_depth}-bit samples are reduced to 8 bits", remedy, path=path, recurs=True)


def settle_format(
    name: str | None, quality: int | None, dtype: str | None, *, to_pipe: bool
) -> tuple[str, int | None, str | None]:
    chosen = (name or (RAW if to_pipe else "jpg")).lower().lstrip(".").replace("jpeg", "jpg")
    if chosen not in (*WRITERS, RAW):
        raise UsageError(f"--format: there is no format '{name}'", suggest(chosen, (*WRITERS, RAW)))
    if to_pipe != (chosen == RAW):
        raise UsageError("-o - and --format raw go together", "for files, give a folder and jpg, png or npy")
    if quality is not None and chosen != "jpg":
        raise UsageError(f"--quality is for jpg, and {chosen} loses nothing", "drop it")
    if quality is not None and not 1 <= quality <= 100:
        raise UsageError(f"--quality: {quality} is not valid", "give 1 to 100, where 100 is the best")
    dtype = None if dtype is None else dtype_name(dtype)
    if (chosen, dtype) in (("jpg", "uint16"), ("jpg", "float32"), ("png", "float32")):
        others = "--format npy or png" if dtype == "uint16" else "--format npy"
        raise UsageError(f"{chosen} images cannot hold {dtype}", f"use {others}")
    return chosen, (quality or DEFAULT_QUALITY) if chosen == "jpg" else None, dtype
