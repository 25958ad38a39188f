import dataclasses
import re
from typing import Annotated

import typer

from vidprep.cli import completion, console, options
from vidprep.cli.groups import InputOptions
from vidprep.cli.options import option
from vidprep.cli.progress import ProgressBar
from vidprep.errors import UsageError
from vidprep.storage.locations import location_of
from vidprep.text import count_text

_SAMPLES = "Samples as VideoDataset gives them (needs PyTorch)"


def show(
    *,
    output: Annotated[
        str, option("--output -o FILE", "The sheet to write: .html or .png.")
    ] = "vidprep-sheet.html",
    count: Annotated[int, option("--count -n N", "The most items to show, drawn at random.", min=1)] = 24,
    frames: Annotated[
        int | None, option("N", "The most frames of each. By default 4, or 16 of a sample.", min=1)
    ] = None,
    subset: Annotated[list[str] | None, option("NAME", "Only the rows of this subset. Repeatable.")] = None,
    seed: Annotated[int, option("N", "Decides which items, frames and crops are drawn.", min=0)] = 0,
    pattern: Annotated[
        str | None, option("PATTERN", "Such as clip:8x4 or uniform:8.", _SAMPLES, completion.patterns)
    ] = None,
    size: Annotated[str | None, option("N|H,W", "The shorter side, or height and width.", _SAMPLES)] = None,
    crop: Annotated[
        str | None, option("N|H,W|none", "What is kept. By default, the square of --size N.", _SAMPLES)
    ] = None,
    scale: Annotated[
        str | None, option("MIN,MAX", "A random resized crop's share of the area, as 0.3,1.", _SAMPLES)
    ] = None,
    ratio: Annotated[
        str | None, option("MIN,MAX", "Its width over its height, as 3/4,4/3.", _SAMPLES)
    ] = None,
    short_side: Annotated[
        str | None, option("MIN,MAX", "Resize the shorter side to between these, and crop.", _SAMPLES)
    ] = None,
    max_pixels: Annotated[
        int | None, option("N", "Keep the shape, and shrink to this area.", _SAMPLES)
    ] = None,
    multiple_of: Annotated[
        int | None, option("N", "Resize both sides to a multiple of this.", _SAMPLES)
    ] = None,
    buckets: Annotated[list[str] | None, option("H,W", "A bucket's shape. Repeatable.", _SAMPLES)] = None,
    frame_buckets: Annotated[str | None, option("N,N…", "Clip lengths, as 33,49,81.", _SAMPLES)] = None,
    flip: Annotated[bool, option("--flip", "Mirror half of the samples.", _SAMPLES)] = False,
    repeats: Annotated[int | None, option("N", "Augmentations of each clip.", _SAMPLES)] = None,
    train: Annotated[
        bool, option("--train/--eval", "Random clips and crops, or the fixed ones.", _SAMPLES)
    ] = True,
    views: Annotated[str | None, option("CLIPS[,CROPS]", "Of each video, with --eval.", _SAMPLES)] = None,
    pad: Annotated[str | None, option("last|loop|skip", "For a video that is too short.", _SAMPLES)] = None,
    cameras: Annotated[
        str | None, option("KEY", "Join the videos that share a folder, a name or this column.", _SAMPLES)
    ] = None,
    given: InputOptions,
    jobs: options.Jobs = None,
    index_dir: options.IndexDir = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Make a contact sheet of a dataset with its labels and captions, or of the samples that a model gets."""
    from vidprep import api

    with ProgressBar(quiet=quiet) as bar:
        results = api.show(
            **given.keywords(),
            output=output,
            count=count,
            frames=frames,
            subset=subset or None,
            seed=seed,
            pattern=pattern,
            size=_numbers("--size", size),
            crop=False if crop and crop.lower() in ("none", "false") else _numbers("--crop", crop),
            scale=scale,
            ratio=ratio,
            short_side=_numbers("--short-side", short_side),
            max_pixels=max_pixels,
            multiple_of=multiple_of,
            buckets=[_listed("--buckets", each) for each in buckets] if buckets else None,
            frame_buckets=None if frame_buckets is None else _listed("--frame-buckets", frame_buckets),
            flip=flip,
            repeats=repeats,
            train=train,
            views=_numbers("--views", views),
            pad=pad,
            cameras=cameras,
            jobs=jobs,
            index_dir=index_dir,
            on_progress=bar.show_step,
        )
    errors = [each.error for each in results if each.error]
    console.problems(errors=errors)
    for result in results if as_json else ():
        console.out_json(dataclasses.asdict(result))
    if not quiet:
        unreadable = f", of which {len(errors):,} cannot be read" if errors else ""
        console.say(f"{location_of(output)} shows {count_text(len(results), 'item')}{unreadable}")
    if errors:
        raise typer.Exit(1)


def _numbers(name: str, text: str | None) -> int | tuple[int, ...] | None:
    numbers = None if text is None else _listed(name, text)
    return numbers[0] if numbers and len(numbers) == 1 else numbers


def _listed(name: str, text: str) -> tuple[int, ...]:
    """`640x360` is refused, since it has the width first."""
    if not re.fullmatch(r"[0-9]{1,9}(,[0-9]{1,9})*", compact := "".join(text.split()).strip("()[]")):
        remedy = "give whole numbers with commas between them, and a height before its width"
        raise UsageError(f"{name}: '{text}' is not valid", remedy)
    return tuple(map(int, compact.split(",")))
