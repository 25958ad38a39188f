"""Packs a dataset: finds its items, assigns them to shards, writes those, and then the table."""

import contextlib
import functools
from collections.abc import Callable, Iterable

from vidprep.commands.pack import survey
from vidprep.commands.pack.folder import ShardFolder
from vidprep.commands.pack.grouping import parse_grouping
from vidprep.commands.pack.items import WithoutCaptionFiles, find_items
from vidprep.commands.pack.layout import Layout, parse_sizing
from vidprep.commands.pack.losses import check_losses
from vidprep.commands.pack.schema import schema_of
from vidprep.commands.pack.task import Settings
from vidprep.commands.pack.work import Measuring, Packing, PackResult, Selection
from vidprep.commands.pack.worklist import Worklist
from vidprep.datasets.inputs import Manifests, Paths
from vidprep.datasets.parts import Part, parse_part
from vidprep.datasets.table import open_items
from vidprep.errors import UsageError, is_outage, warn
from vidprep.index.lookup import resolve_index_dir
from vidprep.jobs.batch import REJECTED_PLACE, Results, run_batch
from vidprep.jobs.executor import Execution, execution_of
from vidprep.jobs.pool import DEFAULT_STALL_SECONDS
from vidprep.jobs.progress import OnProgress
from vidprep.jobs.worker import about
from vidprep.outputs.destination import check_may_prune, output_folder
from vidprep.phases import counting, phase
from vidprep.shards.writers import checked_format
from vidprep.storage.atomic import remove_leftovers
from vidprep.storage.locations import StrPath
from vidprep.text import count_text

DEFAULT_OUTPUT = "vidprep-shards"

_AFTER_ALL_ITEMS = 1 << 62  # the place of the first pruned sample's result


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
    prune: bool = False,
    dry_run: bool = False,
    index_dir: StrPath | None = None,
    stall_timeout: float = DEFAULT_STALL_SECONDS,
    executor: str = "local",
    address: str | None = None,
    part: str | None = None,
    keep_results: bool = True,
    on_result: Callable[[PackResult], None] | None = None,
    on_progress: OnProgress | None = None,
) -> list[PackResult]:
    """Copies videos or folders of images, with their labels, into shuffled shards.

    Args:
        inputs: Videos, folders or URLs, such as the output folder of `transcode` or `extract`.
        output: The folder, or the prefix in a store, for the shards.
        manifest: Manifests, each of whose rows becomes a sample. A row with a start and an end keeps them and
            holds the whole video, so `transcode` first if many rows name one video.
        format: `"tar"` (WebDataset), `"lmdb"` or `"tfrecord"`.
        shard_size: About the most that a shard holds, in bytes or like `"500MB"`. By default 1 GB. It allows
            4 kB a sample for headers, labels and index. A larger video gets a shard to itself.
        shards: How many shards to make in all, instead of `shard_size`. They are split across subsets and
            groups by size.
        seed: Decides the shuffle. The same inputs and options give the same bytes, whatever their order or
            `jobs`.
        group_by: Columns whose values never share a shard, such as `"label"` or `"duration:2,5,10"`.
        root: The folder that relative paths, and the samples' keys, start from.
        jobs: How many shards to write at once. By default one for each CPU.
        overwrite: Make finished shards again, and replace a pack of other videos or of another format.
        prune: Drop the samples of an earlier pack whose source or row is gone.
        dry_run: Give the results that are to be expected, and write nothing.
        index_dir: Where the videos' indexes are kept, if not in or beside them.
        stall_timeout: After how many seconds without progress a video fails.
        executor: `"local"` or `"ray"`.
        address: Of the Ray cluster.
        part: `"K/N"`, to write every Nth shard. The part that ends last completes the pack. Each part looks
            at all inputs, so index them first if they are grouped by a measure.
        keep_results: If false, results go only to `on_result`, and memory does not grow with them.
        on_result: Called with each result. The samples of a shard come one after another.
        on_progress: Called with the samples and bytes that are done, and their totals.

    Returns:
        A result for each sample, in the order of the inputs, and then one for each that was pruned.
        A video that cannot be read fails alone.

    Raises:
        UsageError: An argument is not valid, or the inputs hold no video.
        OutputError: The new pack would lose a sample of the earlier one, which then stays as it was, or a
            file that vidprep did not write is in the way.
        StorageError: A store cannot be listed, or with `part` fails to give an input.

    Note: What a shard holds
        - A shard holds one subset, which starts its name (or else `shard`). Each video is indexed first, so
          one that is missing or cut off is left out; only `check` finds damaged pictures.
        - A sample's key is its path below the root, without the extension. Characters other than letters,
          digits, `-`, `_` and `/` become `_`, since loaders end a key at its first dot. A name that is not
          ASCII or has over 200 characters gains a digest, and equal keys gain `_0000`, `_0001` and so on.
        - Its members are `KEY.mp4` (with the video's own extension; a playlist is joined) or `KEY.000000.jpg`
          and so on, `KEY.vpidx` unless all videos embed their index, and `KEY.json` with the labels.
        - `_vidprep` in that JSON has the video's `member`, `extension`, `name`, `width`, `height` and `fps`
          (25 for images); the row's `frames`, `duration`, `clip_range` and `clip_seconds` (half-open); the
          original's `source_range` and `source_seconds`; extracted images' `frame_numbers` and `times`; and
          the original `labels` as JSON text, if a column changed its type.
        - `VideoDataset` needs the hidden `.vidprep-table`, and resuming needs `.vidprep/`. Copy them too.

    Note: Groups
        `group_by` takes any column, or else `size` (bytes), `length` (seconds), `frames`, `fps`, `width`,
        `height`, `resolution` or `extension`. Words, classes and up to 32 whole numbers get a group each, as
        in `train-label=cat-000000.tar`, and other numbers are cut at powers of two. `"length:2.5,10"` and
        `"size:1MB,20MB"` set the edges, and a group includes its lower one. `"camera:each"` gives every value
        a group. Rows with no value form the group `none`.

    Note: Other readers
        - Hugging Face datasets takes its schema from five samples, so every `KEY.json` has the same keys and
          types, and no null. Whole numbers among fractions become floats, and gaps in class numbers -1. A
          column with other gaps, empty lists or mixed kinds becomes text (JSON, and `""` in the gaps).
          `VideoDataset` gives the original values.
        - That library cannot load a mix of extensions, or folders with different numbers of images (use
          `extract(uniform=N)`). If some shards are named like a split, it leaves out the others.
        - LMDB and TFRecord are exports, which `VideoDataset` does not read. A worker holds a whole sample in
          memory. An LMDB shard is one file (`lmdb.open(path, subdir=False, readonly=True, lock=False)`) whose
          keys are the members' names; `__keys__` is a JSON list of the samples' keys, and `__len__` their
          count. A TFRecord sample, of at most 2 GiB, is a `tf.train.Example` with the bytes features `key`,
          `json`, `video` or the list `images`, and `index` where a tar would have one.

    Note: Running again
        - A shard appears whole or not at all, and the table last. A shard is finished while its samples have
          the same names, labels, sizes and times or versions; copied or touched sources are read once more.
          Failed samples are tried again.
        - Adding a video or changing an option assigns the samples anew. The new shards wait in
          `.vidprep/staged/` until all are there, so both packs need room at once.
        - A shard may be a video's last good copy, so `pack` stops if a sample would be lost. If its source or
          row is gone, pass `prune`. If the source is unreadable, restore it, or remove it and pass `prune`.
          If it has lost frames at its end, restore it or pass `overwrite`. Nothing is dropped while a named
          input is missing or gives no video.
        - A shard is one task, so make at least as many as there are jobs. A worker needs room in `TMPDIR` for
          one remote video and one shard that it uploads.
    """
    format, sizing = checked_format(format), parse_sizing(shard_size, shards, seed)
    execution, share = execution_of(executor, address, jobs, stall_timeout), parse_part(part)
    if output in ("", "-"):
        raise UsageError(f"-o {output}: not a folder", "give a folder or a URL for the shards")
    location, index_dir = output_folder(output, "shards"), resolve_index_dir(index_dir)
    results = Results(on_result, keep=keep_results)
    with (
        open_items(inputs, manifest, root, exclude=location) as table,
        contextlib.closing(Worklist()) as worklist,
    ):
        check_may_prune(table, prune=prune)
        with phase("Reading the earlier pack's notes"):
            folder = ShardFolder(location, worklist)
        without = WithoutCaptionFiles() if folder.predates_caption_files and not overwrite else None
        with counting("Gathering the samples", find_items(table, without)) as found:
            worklist.fill(found)
            schema = schema_of(each.labels for each in worklist.items())
        if lacks_captions := bool(without and without.has_left_out):
            cause = "it was packed before vidprep read captions from .txt files, so it stays without them"
            warn(cause, "pass --overwrite to pack it again with them", path=location)
        with phase("Assigning the samples to shards"):
            columns = [group_by] if isinstance(group_by, str) else group_by
            groupings = [parse_grouping(each, schema) for each in columns if any(worklist.items())]
            buckets = survey.bucketing(worklist, groupings, execution, index_dir)
            layout = Layout(worklist, buckets, sizing, format)
        _report_failures(worklist, share, results)
        rejected = (PackResult(name, "failed", str(error)) for name, error in table.bad_rows())
        results.add(enumerate(rejected, REJECTED_PLACE))
        if not any(worklist.items()):  # a mistyped input must not clear the folder
            return results.by_place()
        survey.warn_of_contents(worklist, format)
        check = functools.partial(check_losses, worklist, table, prune=prune, overwrite=overwrite)
        with phase("Looking at the earlier pack"):
            with_indexes = survey.lacks_an_index(worklist)
            settings = Settings(
                location, format, schema, with_indexes, index_dir, overwrite, not lacks_captions
            )
            folder.prepare(layout, settings)
            if folder.is_replacing:
                check()
        packing = Packing(folder, settings, worklist, results, dry_run)
        _write_shards(layout, share, packing, execution, on_progress)
        is_complete = dry_run or _complete(folder, layout, settings, check)
        packing.release(are_in_place=is_complete)
        if prune and is_complete:
            pruned = (PackResult(name, "pruned") for name in worklist.dropped())
            results.add(enumerate(pruned, _AFTER_ALL_ITEMS))
    return results.by_place()


def _report_failures(worklist: Worklist, share: Part, results: Results[PackResult]) -> None:
    for item, error in worklist.failures():
        if share.count > 1 and is_outage(error):  # without it, this part would work out other shards
            raise error.replace(remedy="all parts must see the same videos, so run this one again")
        if share.has(item.name):
            path = str(item.input.path)
            results.add([(item.place, PackResult(path, "failed", about(path, error)))])


def _write_shards(
    layout: Layout, share: Part, packing: Packing, execution: Execution, on_progress: OnProgress | None
) -> None:
    location = packing.folder.location
    if not packing.dry_run:
        remove_leftovers(location)
    mine = Selection(lambda: layout.shards(lambda number: number % share.count == share.index))
    run_batch(mine, packing, execution, output=location, on_progress=on_progress)
    if packing.killed:  # a video that crashes or stalls a worker must not take its shard with it
        killed = Selection(lambda: layout.shards(packing.killed.__contains__))
        suspects = Selection(lambda: (item for shard in killed.jobs() for item in shard.items))
        trial = Measuring(packing.worklist, packing.settings.index_dir, packing.refuse, download=True)
        run_batch(suspects, trial, execution)
        run_batch(killed, packing, execution, output=location)


def _complete(folder: ShardFolder, layout: Layout, settings: Settings, check: Callable[..., None]) -> bool:
    """False while shards are missing, such as those of other parts."""
    with phase("Writing the table"):
        if missing := folder.collect(layout, settings):
            remedy = "the run that makes the last one completes the pack"
            warn(f"{count_text(missing, 'shard')} not made yet", remedy, path=folder.location)
            return False
        if folder.is_replacing:
            check(is_written=True)
            folder.replace_outdated(overwrite=settings.overwrite)
        if settings.format == "tar":
            folder.write_table()
    return True
