"""The cards of the plain sheet, which needs no PyTorch. Workers read the videos."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vidprep.commands.show.reservoir import Reservoir
from vidprep.datasets.catalog.pages import Page, Sources, find_pages
from vidprep.datasets.catalog.rows import Row
from vidprep.datasets.clips import frames_in
from vidprep.datasets.manifests.manifest import unpack_span
from vidprep.errors import UsageError, VidprepError, suggest
from vidprep.jobs.pool import run_tasks
from vidprep.jobs.worker import Reporter
from vidprep.machine import share_cpus
from vidprep.read.preview import facts_of, strip_of
from vidprep.read.sources import Watched, watched_source
from vidprep.read.video import Video, index_behind
from vidprep.rendering.cards import Card, Strip, frame_text, spread
from vidprep.shards.members import Sample
from vidprep.shards.samples import open_extent, open_sample, read_description
from vidprep.shards.table import Table
from vidprep.storage.locations import StrPath, join


class _Task(NamedTuple):
    item: int
    row: Row
    packed: tuple[str, Sample] | None  # its shard, and its place in that
    frames: int
    index_dir: str | None


def offer_rows(
    rows: Reservoir[Row], sources: Sources, root: StrPath | None, subsets: list[str] | None
) -> None:
    """Offers the rows in the order of `VideoDataset`'s items."""
    known: set[str] = set()

    def are_wanted(names: Sequence[Any]) -> NDArray[np.bool_]:
        lowered = [None if each is None else str(each).lower() for each in names]
        known.update(filter(None, lowered))
        return np.array([each in (subsets or ()) for each in lowered], bool)

    for found in find_pages(sources, root):
        places: Any = range(len(found) if isinstance(found, Table) else len(found.paths))
        if subsets and isinstance(found, Table):
            places = np.flatnonzero(are_wanted([e.name for e in found.subsets])[found.column("subset")])
        elif subsets and isinstance(found, Page):
            places = np.flatnonzero(are_wanted(found.labels.column("subset")))
        rows.offer(len(places), functools.partial(_row_at, found, places))
    for name in subsets or ():
        if name not in known:
            remedy = suggest(name, sorted(known)) if known else "the dataset has none, so leave it out"
            raise UsageError(f"no row is of the subset '{name}'", remedy)


def _row_at(found: Page | Table, places: Sequence[int], at: int) -> Row:
    place = int(places[at])
    if isinstance(found, Table):
        return Row("", found.span(place), {}, found, place)
    return Row(found.paths[place], unpack_span(found.spans[place]), found.labels[place])


def video_cards(
    rows: dict[int, Row], frames: int, index_dir: str | None, jobs: int | None
) -> Iterator[tuple[int, Card]]:
    """As they are done, each with its item's number."""
    tasks = (_Task(item, *_located(row), frames, index_dir) for item, row in rows.items())
    with contextlib.closing(run_tasks(_read, tasks, share_cpus(len(rows), jobs)[0])) as running:
        for task, outcome in running:
            card = Card(task.row.path, task.row.labels, warnings=outcome.warnings)
            if outcome.error:
                yield task.item, failed(card, outcome.error)
            else:
                strip, facts = outcome.value
                yield (
                    task.item,
                    dataclasses.replace(card, strips=[strip], facts=f"item {task.item} · {facts}"),
                )


def failed(card: Card, error: VidprepError) -> Card:
    """The card's title has the path already."""
    return dataclasses.replace(card, error=str(error).removeprefix(f"{card.title}: "))


def _located(row: Row) -> tuple[Row, tuple[str, Sample] | None]:
    """A packed row gets its path and labels from its shard."""
    if row.table is None:
        return row, None
    sample = row.table[row.number]
    shard = join(row.table.folder, sample.shard)
    try:
        labels, member, *_ = read_description(shard, sample)
    except VidprepError:  # the worker will meet the same error
        labels, member = {}, f"sample {row.number}"
    return Row(f"{shard}/{member}", row.span, labels), (shard, sample)


def _read(task: _Task, report: Reporter) -> tuple[Strip, str]:
    with contextlib.ExitStack() as stack:
        if task.packed:
            extent = stack.enter_context(contextlib.closing(Watched(open_extent(*task.packed), report)))
            source, index, description = open_sample(extent, task.packed[1])
        else:
            source, index, description = (
                stack.enter_context(watched_source(task.row.path, report)),
                None,
                None,
            )
        video = stack.enter_context(Video(source, index_dir=task.index_dir, _index=index))
        frames = frames_in(task.row.span, index_behind(video), video.path)
        numbers = [frames[each] for each in spread(len(frames), task.frames)]
        strip, facts = strip_of(video, numbers, float(video.pixel_aspect)), facts_of(video)
    if description and description.frame_numbers:  # extracted images, which have their video's numbers
        texts = (frame_text(description.frame_numbers[e], description.times[e]) for e in numbers)
        strip = Strip([tile._replace(text=text) for tile, text in zip(strip.tiles, texts, strict=True)])
    if task.row.span:
        facts += f" · its clip has frames {frames[0]} to {frames[-1]}"
    return strip, facts
