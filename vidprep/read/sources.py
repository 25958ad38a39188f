"""Opens a video inside a worker, so that reading it counts as progress, and describes it for a manifest."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import IO, Any

from vidprep.errors import IndexFormatError
from vidprep.index.audio import AudioIndex
from vidprep.index.audio_scan import audio_to_store
from vidprep.index.base import Index
from vidprep.index.file_format import StoredIndex
from vidprep.index.identity import is_current
from vidprep.index.lookup import find_index, save_index
from vidprep.index.outdated import overlooks_losses
from vidprep.index.scan import scan_fully
from vidprep.media.audio_demux import convertible_tracks
from vidprep.read.plan import cost_of
from vidprep.storage.files import copy_of
from vidprep.storage.images import DEFAULT_IMAGE_RATE
from vidprep.storage.locations import is_url, join
from vidprep.storage.source import ByteSource, LocalFile, open_source

_KEPT_INDEXES = ".vidprep-indexes"
_BYTES_WORTH_A_REQUEST = 1 << 18
_FEW_FRAMES = 64
_COPY_BYTES = 1 << 22


class Watched(ByteSource):
    """Reading it counts as progress. An object is read by ranges until `download` is called."""

    def __init__(self, source: ByteSource, on_read: Callable[[], None]) -> None:
        self.name, self.size_bytes = source.name, source.size_bytes
        self.is_remote, self.version = source.is_remote, source.version
        self.frame_times = source.frame_times
        self.copy: Path | None = None
        self._files = contextlib.ExitStack()
        self._source = source
        self._on_read = on_read
        self._audio_tracks: dict[int, str] | None = None
        self._irregular_audio: list[AudioIndex] | None = None
        self._joined: IO[bytes] | None = None

    def read(self, offset_bytes: int, size_bytes: int) -> bytes:
        self._on_read()
        return self._source.read(offset_bytes, size_bytes)

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        self._on_read()
        return self._source.read_ranges(ranges)

    def prefetch(self, ranges: Sequence[tuple[int, int]]) -> None:
        self._on_read()
        self._source.prefetch(ranges)

    def download(self) -> None:
        """Fetches the version that was opened, once, and reads that from then on. The name stays the URL."""
        if not self.is_remote:
            return
        copy = self._files.enter_context(copy_of(self._source, self._on_read))
        local = LocalFile(copy)
        self._source.close()
        local.name = self.name
        self._source, self.copy, self.is_remote = local, copy, False

    def download_unless_few(self, index: Index, frame_numbers: Sequence[int]) -> None:
        """Range requests are cheaper only while they are few, and skip most of the bytes."""
        if not self.is_remote:
            return
        count = len(frame_numbers)
        is_run = count == frame_numbers[-1] - frame_numbers[0] + 1
        if (
            not index.info.direct
            or 2 * count > index.info.frame_count
            or (not is_run and count > max(_FEW_FRAMES, self.size_bytes // _BYTES_WORTH_A_REQUEST))
            or 2 * cost_of(index, frame_numbers).bytes > self.size_bytes
        ):
            self.download()

    def audio_tracks(self) -> dict[int, str]:
        """Probed once for all clips, since opening a demuxer reads the whole sample table."""
        if self._audio_tracks is None:
            self._audio_tracks = convertible_tracks(self)
        return self._audio_tracks

    def irregular_audio(self, index: Index) -> AudioIndex | None:
        """The index of the default track, if ffmpeg would put that out of step. Found once for all clips.

        It ignores gaps under 0.1 s, repairs a clock in its own way, and seeks inexactly in AVI.
        """
        if self._irregular_audio is None and not self.is_remote:
            audio = index.audio() or audio_to_store(index, self)
            is_suspect = index.info.timing.repaired or index.info.container == "avi"
            is_suspect &= len(self.audio_tracks()) == 1  # only that can be replaced
            self._irregular_audio = [audio] if audio and (is_suspect or audio.has_gaps()) else []
        return self._irregular_audio[0] if self._irregular_audio else None

    def joined(self, folder: Path) -> IO[bytes]:
        """A playlist's segments as one unnamed file in `folder`, rewound. Written once for all clips."""
        if self._joined is None:
            file = self._files.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
            for offset in range(0, self.size_bytes, _COPY_BYTES):
                file.write(self.read(offset, _COPY_BYTES))
            self._joined = file
        self._joined.seek(0)
        return self._joined

    def close(self) -> None:
        self._source.close()
        self._files.close()


@contextlib.contextmanager
def watched_source(
    path: str, on_read: Callable[[], None], image_rate: Fraction = DEFAULT_IMAGE_RATE
) -> Iterator[Watched]:
    with contextlib.closing(Watched(open_source(path, image_rate), on_read)) as source:
        yield source


def whole_stored_index(
    source: ByteSource, index_dir: str | None, stream: int | None = None
) -> StoredIndex | None:
    """The stored index, if every page of it passes its CRC."""
    index = find_index(source, index_dir, stream)
    if index is not None:
        try:
            index.check_pages()
        except IndexFormatError:
            index.close()
            return None
    return index


def index_of(source: ByteSource, index_dir: str | None, stream: int | None = None) -> Index:
    return whole_stored_index(source, index_dir, stream) or scan_fully(source, stream)


def index_for_work(source: Watched, index_dir: str | None, stream: int | None, clips_in: str | None) -> Index:
    """As `index_of`, but a scan reads every byte, so an object is downloaded for it.

    Only the index tells the names of a source's clips. If they go to a store, whose newest rows a kill can
    lose, it is kept in their folder, `clips_in`, so that they are then found without another download.
    """
    kept_in = join(clips_in, _KEPT_INDEXES) if clips_in and is_url(clips_in) and source.is_remote else None
    stored = whole_stored_index(source, index_dir, stream)
    # The source may have been edited at the same size.
    is_stale = stored and stored.identity and not source.is_remote and not is_current(stored, source)
    if stored and (is_stale or overlooks_losses(stored, source)):
        stored.close()
        stored = None
    if stored := stored or (whole_stored_index(source, kept_in, stream) if kept_in else None):
        return stored
    source.download()
    scanned = scan_fully(source, stream, thorough=True)
    if kept_in:
        save_index(scanned, source, kept_in)
    return scanned


def shape_of(index: Index) -> dict[str, Any]:
    timing, (width, height) = index.info.timing, index.info.appearance.upright_size
    return {
        "frames": index.info.frame_count,
        "width": width,
        "height": height,
        "fps": float(timing.rate),
        "duration": float(timing.duration_seconds),
    }


def source_facts(index: Index, frames: range) -> dict[str, Any]:
    timing = index.info.timing
    ticks = (index.pts_at(each) - timing.start_pts for each in (frames.start, frames.stop))
    return {
        "source_range": [frames.start, frames.stop],
        "source_seconds": [float(each * timing.time_base) for each in ticks],
        "source_shape": shape_of(index),
    }
