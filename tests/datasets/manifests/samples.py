"""Lists on disk, and the outputs that a transcode would report for their rows."""

import os
from math import ceil
from pathlib import Path

from vidprep.datasets.manifests import Manifest, Shape, Written, read_manifests

SOURCE = Shape(frames=2500, fps=25.0, duration=100.0, width=640, height=360)


def put(path: Path, content: str | bytes = b"") -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(path: Path, content: str | bytes | None = None, **options) -> Manifest:
    (listing,) = read_manifests([path if content is None else put(path, content)], **options)
    return listing


def faults(listing: Manifest) -> list[str]:
    return [str(error) for _, error in listing.faults.errors()]


def clips(listing: Manifest) -> list[tuple]:
    """Each row's path from the base, with its start and end if it has them."""
    return [
        (os.path.relpath(row.path, listing.base),)
        + ((float(row.span.start), row.span.end and float(row.span.end)) if row.span else ())
        for row in listing.rows
    ]


def output(name: str, frames: range = range(2500), *, step: int = 1, is_segment: bool = False) -> Written:
    """These frames of SOURCE at half the size, keeping one in `step`."""
    kept = frames[::step]
    shape = Shape(len(kept), 25 / step, len(frames) / 25, 320, 180)
    seconds = (frames.start / 25, frames.stop / 25)
    return Written(name, shape, SOURCE, frames, seconds, step > 1, is_segment, lambda: kept)


def outputs(listing: Manifest) -> list[tuple]:
    done = []
    for number, row in enumerate(listing.rows):
        span = row.span
        scale = 1 if span and span.unit == "frames" else 25
        frames = span and range(ceil(span.start * scale), ceil(span.end * scale) if span.end else 2500)
        done.append((row, output(f"{number}.mp4", frames or range(2500))))
    return done
