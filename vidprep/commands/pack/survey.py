"""What must be known of all items before the first shard is written."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence

from vidprep.commands.pack.contents import error_text, measure
from vidprep.commands.pack.grouping import Grouping, buckets_of
from vidprep.commands.pack.model import Item
from vidprep.commands.pack.names import extension_of
from vidprep.commands.pack.notes import noted_names, read_note
from vidprep.commands.pack.stock import Stock
from vidprep.datasets.manifests.manifest import Fields
from vidprep.errors import StorageError, VidprepError, VidprepWarning
from vidprep.index.file_format import open_stored
from vidprep.jobs.executor import Executor
from vidprep.phases import counting
from vidprep.storage import files
from vidprep.storage.source import open_source
from vidprep.text import size_text

_MOST_QUIET_REPETITION = 2
_SHAPE_KEYS = frozenset({"frames", "width", "height", "fps", "duration"})


def recall_facts(stock: Stock, folder: str) -> None:
    """So that a video which is packed already is not opened again."""
    for note in files.concurrently(lambda name: read_note(folder, name), noted_names(folder)):
        for sample in note["samples"] if note else ():
            if "facts" in sample:
                stock.learn(sample["identity"], sample["facts"])


def bucketing(
    stock: Stock, groupings: Sequence[Grouping], executor: Executor, index_dir: str | None
) -> Callable[[Item], list[tuple[str, str]]]:
    """Measures the videos if a grouping needs that. Those that cannot be measured fail."""
    needs_facts = any(each.needs_facts for each in groupings)

    def facts_of(item: Item) -> Fields:
        if not needs_facts:
            return {}
        is_told = item.span is None and item.made.keys() >= _SHAPE_KEYS
        return item.made if is_told else stock.facts_of(item) or {}

    if needs_facts:
        tasks = ((item, index_dir) for item in stock.items() if not facts_of(item))
        with (
            contextlib.closing(executor.run(measure, tasks)) as running,
            counting("Measuring the videos", running) as measured,
        ):
            for (item, _), outcome in measured:
                if outcome.error:
                    stock.fail(item, error_text(item, outcome.error))
                elif isinstance(outcome.value, str):
                    stock.fail(item, outcome.value)
                else:
                    stock.learn(item.identity, outcome.value)
        stock.drop_failures()
    suited = [
        each.suited_to(each.value(item, facts_of(item)) for item in stock.items()) for each in groupings
    ]
    return lambda item: buckets_of(suited, item, facts_of(item))


def lacks_an_index(stock: Stock) -> bool:
    """Whether any item has none embedded."""

    def doubtful() -> Iterator[tuple[Item, bool | None]]:
        for item in stock.items():
            if item.is_images or not item.made or extension_of(item.name) != "mp4":
                facts = stock.facts_of(item)
                yield item, facts.get("has_index", False) if facts else None

    def has_one(found: tuple[Item, bool | None]) -> bool:
        item, known = found
        return not item.is_images and (_ends_with_an_index(item.path) if known is None else known)

    return not all(files.concurrently(has_one, doubtful()))


def warn_of_contents(stock: Stock, format: str) -> None:
    every, once = stock.sizes()
    if once and every >= _MOST_QUIET_REPETITION * once:
        _warn(
            f"each row's sample holds its whole video, so {size_text(once)} become {size_text(every)}; "
            "`vidprep transcode --manifest` cuts rows with a start and an end into clips"
        )
    kinds = {"images" if each.is_images else extension_of(each.name) for each in stock.items()}
    if format == "tar" and len(kinds) > 1:
        _warn(
            f"the samples are of several kinds ({', '.join(sorted(kinds)[:5])}), which Hugging Face datasets "
            "cannot load together; transcode them first, or keep them apart with --group-by extension"
        )


def _ends_with_an_index(path: str) -> bool:
    try:
        with contextlib.closing(open_source(path)) as source:
            return open_stored(source) is not None
    except StorageError:
        return True  # it fails alone when it is packed, or else gets its index then
    except VidprepError:
        return False


def _warn(text: str) -> None:
    warnings.warn(text, VidprepWarning, stacklevel=4)
