"""`vidprep index`. Like every batch command it opens a table of items, and gives `run_batch` its `Work`."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from vidprep.aliases import renamed
from vidprep.datasets.inputs import Manifests, Paths
from vidprep.datasets.items import Input, Job
from vidprep.datasets.lerobot.layout import Dataset
from vidprep.datasets.table import open_items
from vidprep.errors import OutputError, UsageError, VidprepError, suggest
from vidprep.index.base import Index
from vidprep.index.exports import EXPORTS, Keyframe, keyframe_table
from vidprep.index.file_format import StoredIndex, open_stored
from vidprep.index.identity import identify, is_current, stamp_of
from vidprep.index.lookup import companion_path, open_sidecar, resolve_index_dir, save_index
from vidprep.index.outdated import overlooks_losses
from vidprep.index.scan import scan_fully
from vidprep.jobs.batch import run_batch
from vidprep.jobs.executor import execution_of
from vidprep.jobs.pool import DEFAULT_STALL_SECONDS
from vidprep.jobs.progress import OnProgress
from vidprep.jobs.worker import Outcome, Reporter
from vidprep.outputs.exports import holds_something_else
from vidprep.read.sources import Watched, watched_source, whole_stored_index
from vidprep.storage.atomic import write_atomically
from vidprep.storage.files import check_writable
from vidprep.storage.locations import StrPath, is_web_url, join

_CHEAP_TO_READ_BYTES = 1 << 24


@dataclass(frozen=True, slots=True)
class IndexResult:
    """What `index` did for one video.

    Attributes:
        input: The video's path or URL.
        status: "ok" if it was scanned, "skipped" if its stored index is current, or "failed".
        error: Why it failed.
        frames: Its number of frames.
        keyframes: The time, byte offset and number of each keyframe.
        max_pictures: The most pictures that are decoded to read one frame.
        mean_pictures: The mean of that number.
        exports: The path of each export that was asked for, by its kind.
        warnings: The messages of any warnings.
    """

    input: str
    status: Literal["ok", "skipped", "failed"]
    error: str | None = None
    frames: int | None = None
    keyframes: list[Keyframe] | None = None
    max_pictures: int | None = None
    mean_pictures: float | None = None
    exports: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


@renamed(force="overwrite")
def index(
    inputs: Paths = (),
    *,
    manifest: Manifests = (),
    index_dir: StrPath | None = None,
    export: str | Iterable[str] = (),
    overwrite: bool = False,
    root: StrPath | None = None,
    jobs: int | None = None,
    executor: str = "local",
    address: str | None = None,
    part: str | None = None,
    keep_results: bool = True,
    stream: int | None = None,
    stall_timeout: float = DEFAULT_STALL_SECONDS,
    on_result: Callable[[IndexResult], None] | None = None,
    on_progress: OnProgress | None = None,
) -> list[IndexResult]:
    """Stores an index for each video whose index is missing, stale or damaged. Videos are never changed.

    Args:
        inputs: Videos, folders or URLs.
        manifest: Manifests that name more videos.
        index_dir: A folder or URL for indexes and exports. By default `VIDPREP_INDEX_DIR`, or else they go
            beside each video.
        export: JSON files to write as well: "keyframes", "torchcodec" or both.
        overwrite: Scan every video again, and replace exports that were edited. `force` is an alias.
        root: The folder that relative paths start from.
        jobs: How many videos to scan at once. By default, one for each CPU.
        executor: "local", or "ray" for a Ray cluster.
        address: The Ray cluster's `HOST:PORT`, or "auto".
        part: "K/N" does only share K of N, counted from 0.
        keep_results: If False, results go only to `on_result`, and memory does not grow with their number.
        stream: The container's number of the video stream. By default, the main one.
        stall_timeout: Seconds without progress after which a video fails.
        on_result: Called with each result as soon as it is known.
        on_progress: Called as the batch advances.

    Returns:
        A result for each video, in the order of the inputs. A video that fails raises nothing.

    Raises:
        UsageError: An argument is not valid, or there is no input.

    Note: Edited videos
        An edit can keep a video's size and every byte that the fingerprint samples. So a video is skipped
        unread only if it has the path, size, and times or ETag that its index recorded. Otherwise a digest of
        every byte decides, and for an object or a file over 16 MiB the record is renewed. An index without
        that record, because it is older or `transcode` wrote it, is checked by each picture's CRC for a local
        video, and trusted for an object. An embedded index is always trusted: no editor keeps its box, so a
        change is damage, which `check` reports.

    Note: Indexes of release 0.1
        That release did not look for lost reference pictures, and readers go on trusting its indexes. `check`
        scans afresh, so it finds the loss. `index` and `transcode` look for one in a local video whose index
        is that old and has uneven times or was made by decoding. For objects in a store, use `overwrite`.

    Note: Exports
        A file of an export's name with other content is kept, and the video fails, unless it is the export of
        the index that this run replaces, or `overwrite` is given. With `index_dir`, the export of a replaced
        video always needs `overwrite`. The "torchcodec" export is refused for a video whose times had to be
        repaired. TorchCodec 1.0 still takes `len(decoder)` from the container's header, which can be wrong
        for Matroska files and edit lists; the number of mappings is the true count.
    """
    exports = tuple(each.lower() for each in ([export] if isinstance(export, str) else export))
    for kind in exports:
        if kind not in EXPORTS:
            raise UsageError(f"there is no export '{kind}'", suggest(kind, EXPORTS))
    execution = execution_of(executor, address, jobs, stall_timeout)
    if folder := resolve_index_dir(index_dir):
        check_writable(folder)
    with open_items(
        inputs, manifest, root, part=part, lerobot_videos=Dataset.videos, with_captions=False
    ) as table:
        return run_batch(
            table,
            _Indexing(folder, exports, overwrite, stream),
            execution,
            also_writes=[folder] if folder else [],
            on_result=on_result,
            on_progress=on_progress,
            keep_results=keep_results,
            largest_first=False,
            rejected=(IndexResult(name, "failed", str(error)) for name, error in table.bad_rows()),
        )


@dataclass(frozen=True, slots=True)
class _Indexing:
    """The command's `Work`. A copy of it goes to a worker with each video."""

    index_dir: str | None
    exports: tuple[str, ...]
    overwrite: bool
    stream: int | None

    def settle(self, job: Job) -> None:
        """Even a current index is read by a worker, as the result describes it."""

    def task(self, job: Job, threads: int) -> Input:
        return job.input

    def function(self, video: Input, report: Reporter) -> IndexResult:
        with watched_source(video.path, report) as source, contextlib.ExitStack() as stack:
            stamp = stamp_of(source)
            if stored := whole_stored_index(source, self.index_dir, self.stream):
                stack.callback(stored.close)
            current = stored if stored and not self.overwrite and is_current(stored, source) else None
            if current and overlooks_losses(current, source):
                current = None
            if is_web_url(source.name) and not self.index_dir and (self.exports or not current):
                raise OutputError(
                    "nothing can be written beside a web address",
                    "give a folder or a bucket for its index with --index-dir",
                    path=source.name,
                )
            if not current:
                return self._scan(video, source, stored)
            result = _result(source, "skipped", current, self._export(video, current, {}))
            self._restamp(current, source, stamp)
            return result

    def conclude(self, job: Job, outcome: Outcome) -> Iterator[tuple[int, IndexResult]]:
        path = str(job.input.path)
        result = outcome.value or IndexResult(path, "failed", outcome.error_about(path))
        yield job.number, replace(result, warnings=outcome.warnings)

    def _scan(self, video: Input, source: Watched, stored: StoredIndex | None) -> IndexResult:
        outdated = self._outdated_exports(source, stored) if self.exports and not self.overwrite else {}
        source.download()  # by ranges, a demuxer's seeks would cost many requests
        identity, scanned = identify(source), scan_fully(source, self.stream)
        count = scanned.info.frame_count
        if stored and stored.provenance and stored.info.frame_count == count:  # which no scan can recover
            scanned.provenance = stored.provenance
            scanned.source_frames = [stored.frame(number).source_frame for number in range(count)]
        try:  # exports first: after a kill, only the old index shows that an outdated one is ours
            return _result(source, "ok", scanned, self._export(video, scanned, outdated))
        finally:
            save_index(scanned, source, self.index_dir, identity=identity)

    def _outdated_exports(self, source: Watched, stored: StoredIndex | None) -> dict[str, bytes]:
        """What the index that is about to be replaced would export, by kind."""
        found = {}
        with contextlib.suppress(VidprepError), contextlib.ExitStack() as stack:
            if not stored and (sidecar := open_sidecar(source)):
                stored = open_stored(stack.enter_context(contextlib.closing(sidecar)))
            if stored:
                for kind in sorted(self.exports):  # "torchcodec", which can be refused, comes last
                    found[kind] = EXPORTS[kind].render(stored).encode()
        return found

    def _export(self, video: Input, found: Index, outdated: dict[str, bytes]) -> dict[str, str]:
        beside = join(self.index_dir, video.name) if self.index_dir else video.path
        paths, kept = {}, []
        for kind in self.exports:
            path, data = companion_path(beside, EXPORTS[kind].suffix), EXPORTS[kind].render(found).encode()
            if self.overwrite or not holds_something_else(path, [data, outdated.get(kind, data)]):
                write_atomically(path, data)
            else:
                kept.append(path)
            paths[kind] = str(path)
        if kept:
            raise OutputError(
                "it is not the export of this video's index, so it was kept",
                "move it, or replace it with --overwrite",
                path=kept[0],
            )
        return paths

    def _restamp(self, stored: StoredIndex, source: Watched, stamp: str) -> None:
        """Spares the next run from reading a large video again, after it was moved or copied."""
        if not (stamp and stored.location) or (stored.identity and stored.identity.stamp == stamp):
            return
        was_costly = bool(stored.identity) if source.is_remote else source.size_bytes > _CHEAP_TO_READ_BYTES
        if was_costly:
            identity = (stored.identity or identify(source))._replace(stamp=stamp)
            with contextlib.suppress(OutputError, UsageError):  # a read-only index is still current
                save_index(stored, source, self.index_dir, identity=identity)


def _result(
    source: Watched, status: Literal["ok", "skipped"], found: Index, exports: dict[str, str]
) -> IndexResult:
    return IndexResult(
        str(source.name),
        status,
        frames=found.info.frame_count,
        keyframes=keyframe_table(found),
        max_pictures=found.costs().max_pictures,
        mean_pictures=found.costs().mean_pictures,
        exports=exports,
    )
