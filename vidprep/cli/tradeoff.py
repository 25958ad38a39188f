import re
from typing import Annotated

import typer

from vidprep.cli import completion, console, options
from vidprep.cli.progress import ProgressBar
from vidprep.errors import UsageError
from vidprep.text import printable


def tradeoff(
    inputs: options.Inputs = None,
    profile: Annotated[
        list[str] | None,
        typer.Option(
            "--profile",
            "-p",
            metavar="NAME|FILE",
            help="A candidate. Can be repeated.",
            autocompletion=completion.profiles,
        ),
    ] = None,
    gop: Annotated[str, typer.Option(metavar="LIST", help="Plain GOPs to sweep, such as 1,2,30,250.")] = "",
    codec: Annotated[
        str,
        typer.Option(
            metavar="LIST",
            help="The sweep's codecs. By default h264,hevc,av1.",
            autocompletion=completion.codecs,
        ),
    ] = "",
    with_defaults: Annotated[
        bool, typer.Option("--all", help="Keep the default candidates beside --profile and --gop.")
    ] = False,
    overrides: options.Overrides = None,
    fps: options.Fps = None,
    short_side: options.ShortSide = None,
    quality: options.Quality = "vmaf:93",
    pattern: options.Pattern = "frame",
    model: options.Model = None,
    train_size: options.TrainSize = None,
    size: options.Size = None,
    crop: options.Crop = None,
    scale: options.Scale = None,
    ratio: options.Ratio = None,
    gpu: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Say what this GPU decodes.", autocompletion=completion.gpus),
    ] = None,
    samples_per_second: Annotated[
        float | None,
        typer.Option(
            metavar="N", help="Also show the cores that this rate needs.", rich_help_panel=options.MEASURING
        ),
    ] = None,
    price_per_tb: Annotated[
        float | None,
        typer.Option(
            metavar="N", help="Also show the cost, at this price a month.", rich_help_panel=options.MEASURING
        ),
    ] = None,
    report: options.Report = None,
    budget: options.Budget = "5m",
    segments: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Segments to draw. By default the budget decides.",
            rich_help_panel=options.MEASURING,
        ),
    ] = None,
    seed: options.Seed = 0,
    manifest: options.Manifest = None,
    column: options.Column = None,
    manifest_format: options.ManifestFormat = None,
    root: options.Root = None,
    jobs: options.Jobs = None,
    cache_dir: options.CacheDir = None,
    index_dir: options.IndexDir = None,
    ffmpeg: options.Ffmpeg = None,
    null: options.Null = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Measure size against read cost on a sample of your videos, at equal quality."""
    from vidprep import api

    if not all(re.fullmatch("[0-9]{1,7}", each) for each in _words(gop)):
        raise UsageError(f"--gop: '{gop}' is not valid", "give whole numbers, such as 1,2,30,250")
    with ProgressBar(quiet=quiet) as bar:
        result = api.tradeoff(
            options.gather_inputs(inputs, null, manifest),
            profiles=profile or (),
            gops=map(int, _words(gop)),
            codecs=_words(codec),
            with_defaults=with_defaults,
            overrides=options.gather_overrides(overrides, fps, short_side),
            quality=quality or "profile",
            pattern=pattern,
            model=model,
            train_size=train_size,
            size=size,
            crop=crop,
            scale=scale,
            ratio=ratio,
            gpu=gpu,
            samples_per_second=samples_per_second,
            price_per_tb=price_per_tb,
            report=report,
            budget=budget,
            segments=segments,
            seed=seed,
            manifest=options.gather_lists(manifest, column, manifest_format, root),
            root=root,
            jobs=jobs,
            cache_dir=cache_dir,
            index_dir=index_dir,
            ffmpeg=ffmpeg,
            on_progress=bar.show_step,
        )
    for warning in result.warnings:
        console.warn(warning)
    for error in result.failed_inputs.values():
        console.error(error)
    if as_json:
        console.out_json(result.to_json())
    else:
        console.tables(result.tables())
        console.out(printable(result.method_text))
        console.out(printable(result.verdict))
    if result.failed_inputs:
        raise typer.Exit(1)


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()
