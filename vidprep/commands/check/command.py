"""Checks every input, and sums the results up as they come."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from vidprep.commands.check.duplicates import Duplicates
from vidprep.commands.check.examine import Depth
from vidprep.commands.check.findings import finding
from vidprep.commands.check.result import CheckResult, resolve_policy
from vidprep.commands.check.steps import Invocation, Needs, NextStep, next_steps
from vidprep.commands.check.summary import Summary, Totals, summarise
from vidprep.commands.check.targets import resolve_targets
from vidprep.commands.check.work import Checking
from vidprep.datasets.inputs import Manifests, Paths, open_manifests
from vidprep.datasets.lerobot.episodes import Episode, can_read_tables, episodes_by_video
from vidprep.datasets.lerobot.layout import Dataset, datasets_above
from vidprep.datasets.table import ItemTable, open_items
from vidprep.errors import UsageError, warn
from vidprep.index.lookup import resolve_index_dir
from vidprep.jobs.batch import run_batch
from vidprep.jobs.executor import execution_of
from vidprep.jobs.pool import DEFAULT_STALL_SECONDS
from vidprep.jobs.progress import OnProgress
from vidprep.phases import phase
from vidprep.read.patterns import parse_pattern
from vidprep.storage.locations import StrPath, absolute, is_url, location_of


class CheckReport(list[CheckResult]):
    """A result for each input, with a summary of them all and what to do next.

    Attributes:
        summary: The totals over all results.
        steps: The commands that would mend what was found, each with its reason.
    """

    def __init__(
        self, results: Sequence[CheckResult], steps: list[NextStep], summary: Summary | None = None
    ) -> None:
        super().__init__(results)
        self.summary = summary or summarise(results)
        self.steps = steps


def check(
    inputs: Paths = (),
    *,
    manifest: Manifests = (),
    deep: bool = False,
    gpu: str | Iterable[str] | None = None,
    reader: str = "vidprep",
    pattern: str | None = None,
    strict: bool = False,
    fail_on: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    index_dir: StrPath | None = None,
    root: StrPath | None = None,
    jobs: int | None = None,
    stream: int | None = None,
    stall_timeout: float = DEFAULT_STALL_SECONDS,
    executor: str = "local",
    address: str | None = None,
    part: str | None = None,
    keep_results: bool = True,
    on_result: Callable[[CheckResult], None] | None = None,
    on_progress: OnProgress | None = None,
) -> CheckReport:
    """Finds what would break training in each video. Nothing is written.

    Args:
        inputs: Videos, folders, manifests, shards or LeRobot datasets, by path or URL. A shard's sample is
            shown as `SHARD/MEMBER`. An object is downloaded once, to `TMPDIR`.
        manifest: Manifests that name more videos. Their rows' times are checked too. A video with one bad row
            fails as a whole.
        deep: Decode every frame, and compare random reads with that. Up to 42 random frames are compared, bit
            for bit.
        gpu: Fail what these GPUs cannot decode; "auto" for this machine's. This and `reader` consult tables,
            and try neither the hardware nor the library.
        reader: Fail what this reader cannot open, and count a frame's pictures as it would.
        pattern: Warn of videos and clips that are too short for this sample, such as "clip:16x4".
        strict: Warnings fail a file too.
        fail_on: The codes of further findings that fail a file.
        ignore: The codes of findings to leave out.
        index_dir: Where stored indexes are. By default `VIDPREP_INDEX_DIR`, or else beside each video.
        root: The folder that relative paths start from.
        jobs: How many videos to check at once. By default, one for each CPU.
        stream: The container's number of the video stream. By default, the main one.
        stall_timeout: Seconds without progress after which a video fails.
        executor: "local", or "ray" for a Ray cluster.
        address: The Ray cluster's `HOST:PORT`, or "auto".
        part: "K/N" does only share K of N, counted from 0. Its summary is its own, and duplicates are found
            only within it.
        keep_results: If False, the report has only its summary and steps, and results go only to `on_result`.
        on_result: Called with each result, in the order of the inputs.
        on_progress: Called as the batch advances.

    Returns:
        A result for each video, with a summary and the next steps. A video that fails raises nothing.

    Raises:
        UsageError: An argument is not valid, or there is no input.

    Note: What it can miss
        - Decoders miss much damage, even with `deep`. Index videos while they are sound: each later check
          compares every picture with the index's CRCs. Without `deep`, damage that only the decoder reports
          is found only in malformed packets and in the frames that the scan decodes anyway.
        - Bare streams, MPEG-TS and live recordings declare no length, so a cut may show only against an
          index. Lost packets that no header shows, such as VP9's inter frames, appear as `variable-rate`.
        - Without `deep`, changes of size, format and interlacing are looked for only at keyframes: at up to
          64 new parameter sets of H.264, HEVC and AV1, and otherwise at 16 places. Combing that was encoded
          as progressive is not detected.
        - Duplicates are identical files, by SHA-256, and not remuxed or re-encoded copies. The one to keep is
          in the test set, or else in validation, or else the first.
        - A LeRobot dataset in a store is checked as videos, and not against its episodes.

    Note: Thresholds
        `miscount` allows a header's duration to be off by 0.5 s, and `short-clip` a row to end a second or a
        frame late. `variable-rate` allows 2 ms and one clock tick, and `non-square-pixels` 1%. `costly-gop`
        means over 20 pictures for a random frame, on average. `too-short` counts a row's frames at the
        video's mean rate. `gpu-unknown` is for codecs such as MPEG-2 and VP8, which the GPU table leaves out.

    Note: LeRobot datasets
        With pyarrow, `episode-mismatch` is found where a row has no frame within 0.0001 s in some camera, two
        rows share a frame, a video has more frames than its episodes have rows, or a table is unreadable. A
        missing video fails too, and one that no episode names is checked as a plain video. After 34 minutes
        of one episode, the tables' float32 times are coarser than that tolerance, and LeRobot refuses those
        rows until its `tolerance_s` is raised.
    """
    policy, targets = resolve_policy(strict, fail_on, ignore), resolve_targets(reader, gpu)
    sample = None if pattern is None else parse_pattern(pattern)
    execution = execution_of(executor, address, jobs, stall_timeout)
    depth = Depth(deep, resolve_index_dir(index_dir), stream)
    root = None if root is None else location_of(root)
    given, episodes = open_manifests(manifest, root), _Episodes()
    totals, needs = Totals(), Needs()

    def take(result: CheckResult) -> None:
        totals.add(result)
        needs.add(result)
        if on_result:
            on_result(result)

    with open_items(inputs, given, root, part=part, shards=True, lerobot_videos=episodes.videos_of) as table:
        _warn_of_uncompared_datasets(table)
        duplicates = Duplicates(table)
        if not {"duplicate", "duplicated"} <= policy.ignore:
            with phase("Looking for duplicates"):
                duplicates.find_lookalikes(execution)
        work = Checking(table, duplicates, episodes.by_video, depth, targets, policy, sample)
        bad_rows = () if "bad-row" in policy.ignore else table.bad_rows()
        results = run_batch(
            work,
            work,
            execution,
            on_result=take,
            on_progress=on_progress,
            keep_results=keep_results,
            rejected=(_bad_row(error) for _, error in bad_rows),
        )
    asked = Invocation(table, given, root, depth, targets, execution, part)
    return CheckReport(results, next_steps(needs, asked), totals.summary())


def _bad_row(error: UsageError) -> CheckResult:
    """Its input is the row, since its video can have good rows too."""
    found = finding("bad-row", error.cause, error.remedy or "")
    return CheckResult(str(error.path), "failed", str(error), (found,), 0)


class _Episodes:
    """Those of the LeRobot datasets among the inputs, by the absolute path of their video."""

    def __init__(self) -> None:
        self.by_video: dict[str, list[Episode]] = {}

    def videos_of(self, dataset: Dataset) -> Iterator[str]:
        """All that are there, and then those that it lacks."""
        if not can_read_tables():
            raise UsageError("its tables need pyarrow", "run `pip install pyarrow`", path=dataset.folder)
        episodes = episodes_by_video(dataset)
        self.by_video |= {os.path.abspath(path): own for path, own in episodes.items()}
        yield from dataset.videos()
        yield from (os.path.relpath(each, dataset.folder) for each in episodes if not os.path.lexists(each))


def _warn_of_uncompared_datasets(table: ItemTable) -> None:
    named = set(map(absolute, table.lerobot_folders))
    unnamed = [each for each in datasets_above(job.input.path for job in table.jobs()) if each not in named]
    stored = list(filter(is_url, table.lerobot_folders))
    for folders, way_out in ((unnamed, "name that folder"), (stored, "check a local copy")):
        if folders:
            more = f" (and {len(folders) - 1} more)" if len(folders) > 1 else ""
            warn(
                f"{folders[0]}{more}: its videos are not compared with its episodes; {way_out} to do so",
                stacklevel=3,
            )
