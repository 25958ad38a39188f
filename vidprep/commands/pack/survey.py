"""What must be known of all items before the first shard is written."""

import contextlib
from collections.abc import Callable, Sequence

from vidprep.commands.pack.grouping import Grouping
from vidprep.commands.pack.items import PackItem
from vidprep.commands.pack.work import Measuring, Selection
from vidprep.commands.pack.worklist import Worklist
from vidprep.datasets.manifests.manifest import Fields
from vidprep.errors import StorageError, VidprepError, warn
from vidprep.index.file_format import open_stored
from vidprep.jobs.batch import run_batch
from vidprep.jobs.executor import Execution
from vidprep.phases import phase
from vidprep.storage import files
from vidprep.storage.source import open_source
from vidprep.text import size_text

_GROWTH_WORTH_A_WARNING = 2
_SHAPE_KEYS = frozenset({"frames", "width", "height", "fps", "duration"})


def bucketing(
    worklist: Worklist, groupings: Sequence[Grouping], execution: Execution, index_dir: str | None
) -> Callable[[PackItem], list[tuple[str, str]]]:
    """Measures the videos if a grouping needs that. Those that cannot be measured fail."""
    needs_facts = any(each.needs_facts for each in groupings)

    def facts_of(item: PackItem) -> Fields:
        is_recorded = item.span is None and item.recorded.keys() >= _SHAPE_KEYS
        return item.recorded if is_recorded or not needs_facts else worklist.facts_of(item)

    if needs_facts:
        unknown = Selection(lambda: (each for each in worklist.items() if not facts_of(each)))
        with phase("Measuring the videos"):
            run_batch(unknown, Measuring(worklist, index_dir, worklist.fail), execution)
    suited = [
        each.suited_to(each.value(item, facts_of(item)) for item in worklist.items()) for each in groupings
    ]
    return lambda item: [(each.name, each.bucket(each.value(item, facts_of(item)))) for each in suited]


def lacks_an_index(worklist: Worklist) -> bool:
    """Whether any item has none embedded. The MP4 files of `transcode` all do."""

    def has_one(found: tuple[PackItem, Fields]) -> bool:
        item, facts = found
        if facts or item.input.is_image_folder:
            return bool(facts.get("has_index"))
        try:
            with contextlib.closing(open_source(item.input.path)) as source:
                return open_stored(source) is not None
        except VidprepError as error:
            return isinstance(error, StorageError)  # it fails alone when it is packed, or gets its index then

    doubtful = (each for each in worklist.items() if not each.recorded or each.kind != "mp4")
    return not all(files.concurrently(has_one, ((each, worklist.facts_of(each)) for each in doubtful)))


def warn_of_contents(worklist: Worklist, format: str) -> None:
    every, once = worklist.execute(
        "SELECT sum(size * n), sum(size) "
        "FROM (SELECT size, count(*) AS n FROM items WHERE error IS NULL GROUP BY source)"
    ).fetchone()
    if once and every >= _GROWTH_WORTH_A_WARNING * once:
        warn(
            f"each row's sample holds its whole video, so {size_text(once)} become {size_text(every)}",
            "`vidprep transcode --manifest` cuts rows with a start and an end into clips",
        )
    if format == "tar" and len(kinds := {each.kind for each in worklist.items()}) > 1:
        warn(
            f"the samples are of several kinds ({', '.join(sorted(kinds)[:5])}), which Hugging Face datasets "
            "cannot load together",
            "transcode them first, or keep them apart with --group-by extension",
        )
