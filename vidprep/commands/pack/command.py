"""Packs a dataset: gathers its samples, deals them to shards, writes those, and then the table."""

import contextlib
from collections.abc import Callable, Iterable

from vidprep.commands.pack import survey
from vidprep.commands.pack.folder import Folder
from vidprep.commands.pack.formats import checked_format
from vidprep.commands.pack.gathering import gather
from vidprep.commands.pack.grouping import parse_grouping
from vidprep.commands.pack.layout import Layout, Sizing
from vidprep.commands.pack.model import Outage, PackResult
from vidprep.commands.pack.running import Run
from vidprep.commands.pack.schema import schema_of
from vidprep.commands.pack.stock import Stock
from vidprep.commands.pack.task import Settings
from vidprep.datasets.inputs import Manifests, Paths
from vidprep.datasets.table import parse_part
from vidprep.errors import StorageError, UsageError
from vidprep.index.lookup import resolve_index_dir
from vidprep.jobs.executor import execution_of, open_executor
from vidprep.jobs.pool import DEFAULT_STALL_SECONDS
from vidprep.jobs.progress import OnProgress
from vidprep.outputs.destination import output_folder
from vidprep.phases import counting, phase
from vidprep.storage.atomic import remove_leftovers
from vidprep.storage.database import scratch_errors
from vidprep.storage.locations import StrPath, location_of
from vidprep.text import parse_bytes

DEFAULT_OUTPUT = "vidprep-shards"
DEFAULT_SHARD_SIZE = "1GB"


def pack(
    inputs: Paths = (),
    output: StrPath = DEFAULT_OUTPUT,
    *,
    manifest: Manifests = (),
    format: str = "tar",
    shard_size: str | int | None = None,
    shards: int | None = None,
    seed: int = 0,
    group_by: str | Iterable[str] = (),
    root: StrPath | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    index_dir: StrPath | None = None,
    stall_timeout: float = DEFAULT_STALL_SECONDS,
    executor: str = "local",
    address: str | None = None,
    part: str | None = None,
    keep_results: bool = True,
    on_result: Callable[[PackResult], None] | None = None,
    on_progress: OnProgress | None = None,
) -> list[PackResult]:
    """Writes videos or folders of images, with their rows, into shards. Returns a result for each sample.

    `on_result` gets the samples of a shard in a row. The other arguments are those of `vidprep pack`.
    """
    format, sizing = checked_format(format), _sizing(shard_size, shards, seed)
    execution = execution_of(executor, address, jobs, stall_timeout)
    share = parse_part(part)
    if output in ("", "-"):
        raise UsageError(f"-o {output}: not a folder", "give a folder or a URL for the shards")
    folder, indexes = output_folder(output, "shards"), resolve_index_dir(index_dir)
    results: dict[int, PackResult] = {}

    def tell(place: int, result: PackResult) -> None:
        if keep_results:
            results[place] = result
        if on_result:
            on_result(result)

    def is_mine(shard_number: int) -> bool:
        return shard_number % share.count == share.index

    with scratch_errors(), contextlib.ExitStack() as stack:
        stock = stack.enter_context(contextlib.closing(Stock()))
        found = gather(inputs, manifest, None if root is None else location_of(root), folder)
        with counting("Gathering the samples", found) as counted:
            stock.fill(counted)
            schema = schema_of(each.labels for each in stock.items())
        columns = [group_by] if isinstance(group_by, str) else group_by
        groupings = [parse_grouping(each, schema) for each in columns] if stock.count() else []
        reads = [each.path for each in stock.items("LIMIT 1") if not each.is_images]
        workers = stack.enter_context(open_executor(execution, stock.count(), reads=reads, writes=[folder]))
        with phase("Dealing the samples to shards"):
            survey.recall_facts(stock, folder)
            layout = Layout(stock, survey.bucketing(stock, groupings, workers, indexes), sizing, format)
        if share.count > 1:
            _refuse_outages(stock)
        for item, error in stock.failures():
            if share.has(item.name):
                tell(item.place, PackResult(str(item.path), "failed", str(error)))
        if stock.count():  # or a mistyped input would clear the folder
            survey.warn_of_contents(stock, format)
            with phase("Looking which are done"):
                settings = Settings(folder, format, schema, survey.lacks_an_index(stock), indexes, overwrite)
                packed = Folder(stock, layout, settings, is_mine)
                packed.clear()
                remove_leftovers(folder)
            mine = [each for each in layout.shards() if is_mine(each.number)]
            Run(packed, folder, mine, tell, on_progress).pack(workers)
            with phase("Writing the table"):
                packed.finish()
    return [results[place] for place in sorted(results)]


def _sizing(shard_size: str | int | None, shards: int | None, seed: int) -> Sizing:
    if shards is None:
        size = DEFAULT_SHARD_SIZE if shard_size is None else shard_size
        return Sizing(max(1, parse_bytes(size, "--shard-size")), None, seed)
    if shard_size is not None:
        raise UsageError("--shards and --shard-size each decide the other", "give one of them")
    if shards < 1:
        raise UsageError(f"--shards: {shards} is not valid", "give 1 or more")
    return Sizing(None, shards, seed)


def _refuse_outages(stock: Stock) -> None:
    """A part that left a video out would deal all others to different shards than the other parts do."""
    for _, error in stock.failures():
        if isinstance(error, Outage):
            raise StorageError(
                f"{error}. All parts must see the same videos, so run this one again, or leave that video out"
            )
