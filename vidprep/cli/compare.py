from typing import TYPE_CHECKING, Annotated

import typer

from vidprep.cli import console, options
from vidprep.cli.options import MEASURING, option
from vidprep.cli.progress import ProgressBar
from vidprep.text import printable

if TYPE_CHECKING:
    from vidprep.api import CompareResult

_THRESHOLDS = "Exit with 1 if a video misses"


def compare(
    prepared: Annotated[
        str, typer.Argument(metavar="PREPARED", help="What transcode wrote, or a folder or video inside it.")
    ],
    model: options.Model = None,
    train_size: options.TrainSize = None,
    min_psnr: Annotated[float | None, option("DB", "The least PSNR.", _THRESHOLDS)] = None,
    min_vmaf: Annotated[float | None, option("N", "The least VMAF.", _THRESHOLDS)] = None,
    max_drift: Annotated[
        float | None, option("N", "The most drift; by DINOv2 without --model.", _THRESHOLDS)
    ] = None,
    frames: Annotated[int, option("N", "About how many to draw from each video.", MEASURING, min=1)] = 12,
    budget: options.Budget = "5m",
    seed: options.Seed = 0,
    report: options.Report = None,
    jobs: options.Jobs = None,
    index_dir: options.IndexDir = None,
    ffmpeg: options.Ffmpeg = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Measure transcoded videos against their sources: PSNR, VMAF, and what a model notices."""
    from vidprep import api

    def show(result: "CompareResult") -> None:
        with bar.above():
            console.problems(result.warnings, [result.error])
            if as_json:
                console.out_json(result.to_json())

    with ProgressBar(quiet=quiet) as bar:
        found = api.compare(
            prepared,
            model=model,
            train_size=train_size,
            min_psnr=min_psnr,
            min_vmaf=min_vmaf,
            max_drift=max_drift,
            frames=frames,
            budget=budget,
            seed=seed,
            report=report,
            jobs=jobs,
            index_dir=index_dir,
            ffmpeg=ffmpeg,
            on_result=show,
            on_progress=bar.show_step,
        )
    if not as_json:
        console.tables(found.tables())
        console.out("\n".join(map(printable, found.notes())))
    elif not quiet:
        console.say(" ".join(found.notes()))
    if not found.passed:
        raise typer.Exit(1)
