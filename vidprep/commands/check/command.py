"""Checks every input, and sums the results up as they come."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence

from vidprep.commands.check.duplicates import Duplicates
from vidprep.commands.check.examine import Depth
from vidprep.commands.check.result import CheckResult, resolve_policy
from vidprep.commands.check.steps import Invocation, Needs, Step, next_steps
from vidprep.commands.check.summary import Summary, Totals, summarise
from vidprep.commands.check.targets import resolve_targets
from vidprep.commands.check.work import Checking
from vidprep.datasets.inputs import Manifests, Paths, each_path, open_lists
from vidprep.datasets.lerobot.episodes import Episode, can_read_tables, episodes_by_video
from vidprep.datasets.lerobot.layout import datasets_above, datasets_among, is_dataset_in_store
from vidprep.datasets.table import ItemTable, open_items
from vidprep.errors import UsageError, VidprepWarning
from vidprep.index.lookup import resolve_index_dir
from vidprep.jobs.batch import run_batch
from vidprep.jobs.executor import execution_of
from vidprep.jobs.pool import DEFAULT_STALL_SECONDS
from vidprep.jobs.progress import OnProgress
from vidprep.storage.locations import is_url, location_of
from vidprep.storage.source import StrPath

_NAMES_REMEMBERED = 16  # more than a suggested command spells out


class CheckReport(list[CheckResult]):
    """A result for each input, with a summary of them all and what to do next."""

    def __init__(
        self, results: Sequence[CheckResult], steps: list[Step], summary: Summary | None = None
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
    """Finds what would break training in each video, and returns a result for each in their order.

    Nothing is written. The arguments are those of `vidprep check`. Without `keep_results` the report has
    only its summary and steps, and `on_result` alone sees the results.
    """
    policy, targets = resolve_policy(strict, fail_on, ignore), resolve_targets(reader, gpu)
    execution = execution_of(executor, address, jobs, stall_timeout)
    depth = Depth(deep, resolve_index_dir(index_dir), stream)
    root = None if root is None else location_of(root)
    named, listings = _Named(inputs, root), open_lists(manifest, root)
    totals, needs = Totals(), Needs()

    def take(result: CheckResult) -> None:
        totals.add(result)
        needs.add(result)
        if on_result:
            on_result(result)

    with open_items(named, listings, root, part=part) as plan, contextlib.closing(Duplicates()) as duplicates:
        _warn_of_uncompared_datasets(plan, named)
        if not {"duplicate", "duplicated"} <= policy.ignore:
            duplicates.find_lookalikes(plan.jobs(), execution)
        with contextlib.closing(Checking(plan, duplicates, named.episodes, depth, targets, policy)) as work:
            results = run_batch(
                work, work, execution, on_result=take, on_progress=on_progress, keep_results=keep_results
            )
    asked = Invocation(named.first, listings, root, depth, targets, bool(named.datasets), execution, part)
    return CheckReport(results, next_steps(needs, asked), totals.summary())


class _Named:
    """The user's inputs, to be read once, and then the videos that their LeRobot datasets lack."""

    def __init__(self, inputs: Paths, root: str | None) -> None:
        self._inputs, self._root = inputs, root
        self.first: list[str] = []
        self.datasets: set[str] = set()
        self.stored_datasets: list[str] = []
        self.episodes: dict[str, list[Episode]] = {}

    def __iter__(self) -> Iterator[str]:
        for location in map(location_of, each_path(self._inputs)):
            if len(self.first) < _NAMES_REMEMBERED:
                self.first.append(location)
                self.stored_datasets += [location] * (is_url(location) and is_dataset_in_store(location))
            for dataset in [] if is_url(self._root) else datasets_among([location], self._root):
                if not can_read_tables():
                    raise UsageError(
                        "its tables need pyarrow", "run `pip install pyarrow`", path=dataset.folder
                    )
                self.datasets.add(os.path.abspath(dataset.folder))
                self.episodes |= {
                    os.path.abspath(path): own for path, own in episodes_by_video(dataset).items()
                }
            yield location
        yield from (each for each in self.episodes if not os.path.lexists(each))


def _warn_of_uncompared_datasets(plan: ItemTable, named: _Named) -> None:
    unnamed = [
        each for each in datasets_above(job.input.path for job in plan.jobs()) if each not in named.datasets
    ]
    for folders, way_out in ((unnamed, "name that folder"), (named.stored_datasets, "check a local copy")):
        if folders:
            more = f" (and {len(folders) - 1} more)" * (len(folders) > 1)
            warnings.warn(
                f"{folders[0]}{more}: its videos are not compared with its episodes; {way_out} to do so",
                VidprepWarning,
                stacklevel=3,
            )
