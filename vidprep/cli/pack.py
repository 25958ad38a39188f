from typing import TYPE_CHECKING, Annotated

from vidprep.cli import completion, options
from vidprep.cli.batch import BatchDisplay
from vidprep.cli.groups import InputOptions, RunOptions
from vidprep.cli.options import option
from vidprep.text import count_text, size_text

if TYPE_CHECKING:
    from vidprep.api import PackResult

_OUTPUT = "vidprep-shards"


def pack(
    *,
    output: options.OutputFolder = _OUTPUT,
    shard_format: Annotated[
        str, option("--format tar|lmdb|tfrecord", "tar is WebDataset's.", complete=completion.shard_formats)
    ] = "tar",
    shard_size: Annotated[
        str | None, option("SIZE", "About the most that a shard holds. By default 1GB.")
    ] = None,
    shards: Annotated[int | None, option("N", "How many shards to make in all.")] = None,
    seed: Annotated[int, option("N", "Decides the shuffle.")] = 0,
    group_by: Annotated[
        list[str] | None,
        option(
            "COLUMN[:EDGES]",
            "Keep apart by a column, such as label, resolution or duration:2,5,10. Can be repeated.",
            complete=completion.words("label", "resolution", "duration", "extension"),
        ),
    ] = None,
    overwrite: options.Overwrite = False,
    prune: options.Prune = False,
    dry_run: Annotated[
        bool, option("--dry-run", "Say what would be packed and pruned; write nothing.")
    ] = False,
    given: InputOptions,
    running: RunOptions,
    print0: options.Print0 = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Pack videos or extracted frames, with their labels, into shuffled shards.

    Copy the folder whole: VideoDataset needs its hidden table, which a * leaves out.
    """
    from vidprep.commands.pack import pack

    given.warn_of_output_as_input(has_output=output != _OUTPUT)
    last_shard, shard_count, size_bytes = None, 0, 0

    def show(result: "PackResult") -> None:
        nonlocal last_shard, shard_count, size_bytes
        begun = [result.shard] if result.shard and result.shard != last_shard else []
        display.result(result, [] if dry_run else begun)
        last_shard = result.shard or last_shard
        shard_count += len(begun)
        size_bytes += result.bytes or 0

    with BatchDisplay(as_json=as_json, print0=print0, quiet=quiet, dry_run=dry_run) as display:
        pack(
            **given.keywords(),
            output=output,
            format=shard_format,
            shard_size=shard_size,
            shards=shards,
            seed=seed,
            group_by=group_by or (),
            overwrite=overwrite,
            prune=prune,
            dry_run=dry_run,
            **running._asdict(),
            keep_results=False,
            on_result=show,
            on_progress=display.progress,
        )
    display.summarise(
        "to pack" if dry_run else "packed",
        f"{size_text(size_bytes)} in {count_text(shard_count, 'shard')}",
        output,
    )
