"""Checks the arguments, draws the items, and writes their cards as a sheet."""

import dataclasses
import importlib.util
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from vidprep.advise.measure.crop import Bounds, parse_bounds
from vidprep.advise.measure.method import Step
from vidprep.commands.show.reservoir import Reservoir
from vidprep.commands.show.videos import offer_rows, video_cards
from vidprep.datasets.catalog.rows import subset_names
from vidprep.datasets.inputs import Manifests, Paths, as_paths, open_manifests
from vidprep.errors import UsageError
from vidprep.index.lookup import resolve_index_dir
from vidprep.phases import phase
from vidprep.read.patterns import Pattern
from vidprep.rendering.cards import Card, card_width
from vidprep.rendering.page import HTML_EXTENSIONS, checked_path, write_page
from vidprep.storage.locations import StrPath, common_folder, parent, relative
from vidprep.text import count_text, list_text

_VIDEO_FRAMES, _SAMPLE_FRAMES = 4, 16


@dataclass(frozen=True, slots=True)
class ShowResult:
    """One item on a contact sheet. It has `"failed"` if it could not be read, and `error` says why."""

    input: str  # the video's path or URL
    item: int  # its number in the dataset
    status: Literal["ok", "failed"]  # whether it could be read
    error: str | None  # why it failed
    warnings: tuple[str, ...]  # the messages of any warnings


def show(
    inputs: Paths = (),
    output: StrPath = "vidprep-sheet.html",
    *,
    manifest: Manifests = (),
    count: int = 24,
    frames: int | None = None,
    subset: str | Iterable[str] | None = None,
    seed: int = 0,
    pattern: str | Pattern | None = None,
    size: int | Sequence[int] | None = None,
    crop: int | Sequence[int] | Literal[False] | None = None,
    scale: Bounds | None = None,
    ratio: Bounds | None = None,
    short_side: int | Sequence[int] | None = None,
    max_pixels: int | None = None,
    multiple_of: int | None = None,
    buckets: Sequence[Sequence[int]] | None = None,
    frame_buckets: Sequence[int] | None = None,
    flip: bool = False,
    repeats: int | None = None,
    train: bool = True,
    views: int | Sequence[int] | None = None,
    pad: str | None = None,
    cameras: str | None = None,
    transform: Callable[[Any], Any] | None = None,
    root: StrPath | None = None,
    index_dir: StrPath | None = None,
    jobs: int | None = None,
    on_progress: Callable[[Step], None] | None = None,
) -> list[ShowResult]:
    """Writes a contact sheet of a dataset, with its labels and captions.

    With `pattern` or any option after it up to `transform`, the sheet has the samples that a `VideoDataset`
    with those options gives in epoch 0, without loss up to 512 pixels a side. Only that needs PyTorch.

    A Jupyter notebook draws a `Video`, a sample or a batch by itself when it is a cell's result, even after
    `normalize`.

    Args:
        inputs: Videos, folders, manifests, outputs, shards or LeRobot datasets, by path or URL.
        output: An .html file, which needs no network, or a .png. Only a file of vidprep's is replaced.
        manifest: Manifests of videos, as paths or from `read_manifests`.
        count: The most items to show. They are drawn at random, and shown in the dataset's order.
        frames: The most frames to show of each. By default 4 of a video, and 16 of a sample.
        subset: Only the rows of this subset, or of these.
        seed: Decides which items are drawn, and is the dataset's seed.
        pattern: As for `VideoDataset`, such as "clip:8x4". By default "frame".
        size: As for `VideoDataset`.
        crop: As for `VideoDataset`.
        scale: As for `VideoDataset`.
        ratio: As for `VideoDataset`.
        short_side: As for `VideoDataset`.
        max_pixels: As for `VideoDataset`.
        multiple_of: As for `VideoDataset`.
        buckets: As for `VideoDataset`.
        frame_buckets: As for `VideoDataset`.
        flip: As for `VideoDataset`.
        repeats: As for `VideoDataset`.
        train: As for `VideoDataset`.
        views: As for `VideoDataset`.
        pad: As for `VideoDataset`.
        cameras: As for `VideoDataset`.
        transform: As for `VideoDataset`.
        root: Where relative paths start.
        index_dir: Where the indexes are kept. Defaults to VIDPREP_INDEX_DIR.
        jobs: Videos to read at once, for a sheet of videos. By default the CPUs decide.
        on_progress: Gets a `Step` as the reading advances.

    Returns:
        A result for each item on the sheet. One that cannot be read is shown as such, and raises nothing.

    Raises:
        UsageError: An argument is not valid, or there is no input.
        OutputError: The output cannot be written.
    """
    numbers = ("count", count, 1), ("frames", 1 if frames is None else frames, 1), ("seed", seed, 0)
    for name, value, least in numbers:
        if type(value) is not int or value < least:
            raise UsageError(f"--{name}: {value!r} is not valid", f"give a whole number, from {least}")
    path = checked_path(output, "--output", (*HTML_EXTENSIONS, ".png"))
    options = {
        "pattern": pattern,
        "size": size,
        "crop": crop,
        "scale": parse_bounds("--scale", scale, "0.3,1"),
        "ratio": parse_bounds("--ratio", ratio, "3/4,4/3"),
        "short_side": short_side,
        "max_pixels": max_pixels,
        "multiple_of": multiple_of,
        "buckets": buckets,
        "frame_buckets": frame_buckets,
        "flip": flip or None,
        "repeats": repeats,
        "train": None if train else False,
        "views": views,
        "pad": pad,
        "cameras": cameras,
        "transform": transform,
    }
    options = {name: value for name, value in options.items() if value is not None}
    if options and importlib.util.find_spec("torch") is None:
        raise UsageError(
            f"--{next(iter(options)).replace('_', '-')} shows VideoDataset's samples, so it needs PyTorch",
            "run `pip install torch`, or leave it out to see the videos",
        )
    paths, manifests = as_paths(inputs), open_manifests(manifest, root)
    sources: list[Any] = [*paths, *manifests]
    if not sources:
        raise UsageError("no input", "name files, folders or a --manifest")
    subsets, index_dir = subset_names(subset), resolve_index_dir(index_dir)
    drawn = Reservoir[Any](count, seed)
    if options:
        with phase("Loading PyTorch"):
            from vidprep.commands.show.samples import open_dataset, sample_cards
    with phase("Listing the inputs"):
        if options:
            shared = {"subset": subsets, "seed": seed, "root": root, "index_dir": index_dir}
            dataset = open_dataset(sources, options | shared)
            drawn.offer(len(dataset), int)
            coming = sample_cards(dataset, drawn.chosen(), frames or _SAMPLE_FRAMES)
        else:
            offer_rows(drawn, sources, root, subsets)
            coming = video_cards(drawn.chosen(), frames or _VIDEO_FRAMES, index_dir, jobs)
    if not drawn.total:
        raise UsageError("the dataset has no videos", "give folders, files or manifests")
    cards: dict[int, Card] = {}
    for item, card in coming:
        cards[item] = card
        if on_progress:
            on_progress(Step("Reading", len(cards), min(count, drawn.total)))
    cards = dict(sorted(cards.items()))
    names = [*paths, *(str(each.path) for each in manifests)]
    title = list_text(names, 3)
    with phase("Writing the sheet"):
        _write(path, title, _notes(list(cards.values()), drawn.total, seed, options), list(cards.values()))
    return [_result(item, card) for item, card in cards.items()]


def _notes(cards: Sequence[Card], total: int, seed: int, options: dict[str, Any]) -> list[str]:
    items = count_text(total, "item")
    notes = [
        f"{len(cards):,} of {items}, drawn at random with seed {seed}." if len(cards) < total else f"{items}."
    ]
    if failures := sum(each.error is not None for each in cards):
        notes[0] += f" {failures:,} of these cannot be read."
    if options:
        shown = options | {"seed": seed}
        arguments = ", ".join(f"{name}={getattr(e, '__name__', repr(e))}" for name, e in shown.items())
        notes.append(f"The samples of VideoDataset(…, {arguments}) in epoch 0.")
    return notes


def _write(path: str, title: str, notes: list[str], cards: list[Card]) -> None:
    """The folder that holds all the videos is named once, and from the working directory if it is in that."""
    folder = f"{common_folder(parent(each.title) for each in cards) or ''}".rstrip("/") + "/"
    if folder != "/":
        below = relative(folder, ".")
        shown = folder if below is None else f"{below or '.'}/"
        if shown != title.rstrip("/") + "/":
            notes = [*notes, f"Paths start from {shown}"]
        cards = [_within(folder, each) for each in cards]
    if path.lower().endswith(".png"):
        from vidprep.rendering.picture import write_png

        write_png(path, title, notes, cards)
    else:
        template = Path(__file__).with_name("sheet.html")
        write_page(path, template, title=title, notes=notes, cards=cards, width=card_width(cards))


def _within(folder: str, card: Card) -> Card:
    return dataclasses.replace(
        card,
        title=card.title.removeprefix(folder),
        strips=[each._replace(title=each.title.replace(folder, "")) for each in card.strips],
        warnings=[each.removeprefix(f"{card.title}: ") for each in card.warnings],
    )


def _result(item: int, card: Card) -> ShowResult:
    error = card.error and f"{card.title}: {card.error}"
    return ShowResult(str(card.title), item, "failed" if error else "ok", error, tuple(card.warnings))
