import re
from typing import Annotated

import typer

from vidprep.cli import completion, console, options
from vidprep.cli.groups import InputOptions, TrialOptions
from vidprep.cli.options import MEASURING, listed, option
from vidprep.cli.progress import ProgressBar
from vidprep.errors import UsageError
from vidprep.text import printable


def tradeoff(
    *,
    profile: Annotated[
        list[str] | None,
        option("--profile -p NAME|FILE", "A candidate. Can be repeated.", complete=completion.profiles),
    ] = None,
    gop: Annotated[list[str] | None, option("LIST", "Plain GOPs to sweep, such as 1,2,30,250.")] = None,
    codec: Annotated[
        list[str] | None,
        option("LIST", "The sweep's codecs. By default h264,hevc,av1.", complete=completion.codecs),
    ] = None,
    with_defaults: Annotated[
        bool, option("--with-defaults --all", "Keep the default candidates beside --profile and --gop.")
    ] = False,
    overrides: options.Overrides = None,
    quality: options.Quality = "vmaf:93",
    pattern: options.Pattern = "frame",
    trials: TrialOptions,
    gpu: Annotated[
        list[str] | None, option("NAME", "Say what this GPU decodes. Repeatable.", complete=completion.gpus)
    ] = None,
    samples_per_second: Annotated[
        float | None, option("N", "Also show the cores that this rate needs.", MEASURING)
    ] = None,
    price_per_tb: Annotated[
        float | None, option("N", "Also show the cost, at this price a month.", MEASURING)
    ] = None,
    segments: Annotated[
        int | None, option("N", "Segments to draw. By default the budget decides.", MEASURING, min=1)
    ] = None,
    given: InputOptions,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Measure size against read cost on a sample of your videos, at equal quality."""
    from vidprep import api
    from vidprep.encode.library import parse_overrides

    if not all(re.fullmatch("[0-9]{1,7}", each) for each in listed(gop)):
        raise UsageError(
            f"--gop: '{','.join(gop or ())}' is not valid", "give whole numbers, such as 1,2,30,250"
        )
    with ProgressBar(quiet=quiet) as bar:
        result = api.tradeoff(
            **given.keywords(),
            profile=profile or (),
            gop=map(int, listed(gop)),
            codec=listed(codec),
            with_defaults=with_defaults,
            overrides=parse_overrides(overrides or []),
            quality=quality or "profile",
            pattern=pattern,
            **trials._asdict(),
            gpu=gpu,
            samples_per_second=samples_per_second,
            price_per_tb=price_per_tb,
            segments=segments,
            on_progress=bar.show_step,
        )
    console.problems(result.warnings, result.failed_inputs.values())
    if as_json:
        console.out_json(result.to_json())
    else:
        console.tables(result.tables())
        console.out(printable(result.method_text))
        console.out(printable(result.verdict))
    if result.failed_inputs:
        raise typer.Exit(1)
