from typing import TYPE_CHECKING, Annotated

import typer

from vidprep.cli import completion, console, options
from vidprep.cli.groups import InputOptions
from vidprep.cli.options import MEASURING, option
from vidprep.cli.progress import ProgressBar
from vidprep.text import number_text, printable

if TYPE_CHECKING:
    from vidprep.api import Diagnosis


def diagnose(
    *,
    pattern: options.Pattern = "frame",
    batch_size: Annotated[int, option("N", "Samples in a training step.")] = 8,
    step_ms: Annotated[float | None, option("MS", "How long a step takes when its data is there.")] = None,
    size: Annotated[
        int | None, option("--size --short-side N", "As VideoDataset's: the shorter side.")
    ] = None,
    crop: Annotated[int | None, option("N", "As VideoDataset's: a square's side.")] = None,
    transform: Annotated[str | None, option("MODULE:FUNCTION", "Your function of a sample's tensor.")] = None,
    workers: Annotated[int | None, option("N", "Those you use now. By default, the cores, up to 8.")] = None,
    gpu: Annotated[
        list[str] | None,
        option(
            "NAME", "What training runs on, or none. By default, this machine's.", complete=completion.gpus
        ),
    ] = None,
    pid: Annotated[int | None, option("N", "Watch this running job and its workers.", MEASURING)] = None,
    seconds: Annotated[float, option("S", "For each measurement.", MEASURING)] = 3,
    given: InputOptions,
    index_dir: options.IndexDir = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Find why your GPU waits for video, and what to change."""
    from vidprep import api

    with ProgressBar(quiet=quiet):
        result = api.diagnose(
            **given.keywords(required=not pid),
            pattern=pattern,
            batch_size=batch_size,
            size=size,
            crop=crop,
            transform=transform,
            step_ms=step_ms,
            workers=workers,
            gpu=gpu or "auto",
            pid=pid,
            seconds=seconds,
            index_dir=index_dir,
            on_step=lambda title: None if quiet else console.say(f"{title}..."),
        )
    console.problems(errors=result.failed_inputs.values())
    if as_json:
        console.out_json(result.to_json())
    else:
        _render(result)
    if result.failed_inputs:
        raise typer.Exit(1)


def _render(result: "Diagnosis") -> None:
    if stages := result.stages:
        total = stages.in_worker + (stages.transfer or 0)
        rows = [
            (name, number_text(ms), f"{ms / total:.0%}")
            for name, ms in stages._asdict().items()
            if ms is not None
        ]
        supply = [(workers, number_text(rate)) for workers, rate in result.supply.items()]
        console.tables(
            [
                ("One sample", ("stage", "ms", "share"), rows),
                ("Supply", ("workers", "samples a second"), supply),
            ]
        )
    console.out(result.verdict)
    for number, each in enumerate(result.remedies, start=1):
        gain = f"{each.gain:.1f} times as fast" if each.gain else "not tried"
        console.out(printable(f"\n{number}. [{each.kind}] {each.title} ({gain})\n   {each.how}"))
    if result.loader:
        arguments = ", ".join(f"{name}={value}" for name, value in result.loader.items())
        console.out(f"\nDataLoader(dataset, {arguments})")
        console.out("vidprep.torch.loader takes the same, and also shuffles, counts epochs and pads clips.")
    for note in result.notes:
        console.out(f"\n{note}")
