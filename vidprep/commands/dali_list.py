"""Writes the `file_list` of DALI's video reader: path, label, and for a clip two frame numbers."""

import contextlib
import itertools
import os
from collections.abc import Iterable
from typing import NamedTuple

from vidprep.datasets.catalog.columns import with_class_numbers
from vidprep.datasets.catalog.rows import Row, read_rows
from vidprep.datasets.clips import frames_in
from vidprep.datasets.inputs import Manifests, Paths, as_paths, open_manifests
from vidprep.errors import OutputError, UnreadableVideoError, UsageError, warn
from vidprep.hardware.readers import READERS
from vidprep.media.demux import Demuxer
from vidprep.outputs.exports import holds_something_else, refuse_input
from vidprep.read.video import Video, index_behind
from vidprep.storage import files
from vidprep.storage.atomic import write_atomically
from vidprep.storage.locations import StrPath, is_url, location_of
from vidprep.storage.source import LocalFile, is_plain_file


class DaliList(NamedTuple):
    """A `file_list` for DALI, as lines without their ends."""

    lines: list[str]  # one for each video or clip
    classes: list[str]  # the name of each label; the numbers are those of VideoDataset


def dali_list(
    inputs: Paths = (),
    output: StrPath | None = None,
    *,
    manifest: Manifests = (),
    subset: str | Iterable[str] | None = None,
    root: StrPath | None = None,
    overwrite: bool = False,
) -> DaliList:
    """Makes the `file_list` of DALI's video reader.

    Where no row has a label, each gets its own number, by which its other columns can be looked up.

    Among labelled rows, one without gets -1. Starts and ends are frame numbers, so give DALI
    `file_list_frame_num=True`. Its list cannot hold a path with a space, and its reader needs a constant
    frame rate. It refuses AV1 and a mix of codecs, which give a warning here. The videos must be local, while
    `output` and the manifests can be URLs.

    Args:
        inputs: Local files or folders; one, or several.
        output: A new file to write the lines to.
        manifest: Manifests of videos, as paths or from `read_manifests`.
        subset: Only the rows of this subset, or of these.
        root: Where relative paths start.
        overwrite: Replace `output` if it holds something else. Never an input.

    Returns:
        The lines, and the name of each label.

    Raises:
        UsageError: DALI cannot take a path or a label.
        OutputError: `output` holds something else.
    """
    target = None if output is None else location_of(output)
    if target is not None:
        files.check_writable(target)
    paths, manifests = as_paths(inputs), open_manifests(manifest, root)
    rows, classes = read_rows([*paths, *manifests], root, subset, None)
    labels = [row.labels for row in rows]
    with_class_numbers(labels, classes)
    lines = [_line(row, row.labels.get("label", place)) for place, row in enumerate(rows)]
    clips = [(row.path, place) for place, row in enumerate(rows) if row.span]
    for path, own in itertools.groupby(sorted(clips), key=lambda clip: clip[0]):  # opens each video once
        with Video(path, dtype="uint16") as video:
            for _, place in own:
                frames = frames_in(rows[place].span, index_behind(video), path)
                lines[place] += f" {frames.start} {frames.stop}"
    _warn_of_codecs(dict.fromkeys(row.path for row in rows))
    if target is not None:
        data = os.fsencode("".join(f"{each}\n" for each in lines))
        refuse_input(target, [*paths, *(each.path for each in manifests), *(row.path for row in rows)])
        if not overwrite and holds_something_else(target, [data]):
            raise OutputError("it exists already", "give another name, or pass --overwrite", path=target)
        write_atomically(target, data)
    return DaliList(lines, classes)


def _warn_of_codecs(paths: Iterable[str]) -> None:
    """A warning, since DALI's experimental reader takes the same list and more codecs."""
    examples: dict[str, str] = {}  # by codec
    for path in paths:
        # DALI leaves out a file that it cannot open, with a warning of its own.
        with (
            contextlib.suppress(UnreadableVideoError),
            contextlib.closing(LocalFile(path)) as file,
            Demuxer(file, None, quick=True) as demuxer,
        ):
            examples.setdefault(demuxer.setup.codec, path)
    faults = [
        (path, f"it is {codec}") for codec, path in examples.items() if not READERS["dali"].opens(codec)
    ]
    if len(examples) > 1:
        (codec, path), (other_codec, other), *_ = examples.items()
        faults.append((path, f"it is {codec} and {other} is {other_codec}, a mix of codecs"))
    for path, fault in faults:
        remedy = "transcode all with one H.264 or HEVC profile"
        warn(f"{fault}, which DALI's fn.readers.video refuses", remedy, path=path, stacklevel=3)


def _line(row: Row, label: object) -> str:
    if is_url(row.path):
        raise UsageError(
            "DALI's list names files on this machine, not URLs",
            "download the videos or mount the store, and name that folder",
            path=row.path,
        )
    if not is_plain_file(row.path):
        raise UsageError(
            "DALI reads only video files, and this is none", "fetch or transcode it", path=row.path
        )
    if len(row.path.split()) > 1:
        raise UsageError(
            "DALI's list cannot hold a path with a space", "rename it, or link to it", path=row.path
        )
    if type(label) is not int:
        raise UsageError(
            f"DALI takes one whole number as a label, not {label!r}", "use --column label=", path=row.path
        )
    return f"{row.path} {label}"
