import contextlib
import fcntl
import functools
import sys
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from vidprep.cli import completion, console, options
from vidprep.cli.batch import BatchDisplay
from vidprep.cli.groups import InputOptions, RunOptions
from vidprep.cli.options import option
from vidprep.cli.progress import ProgressBar
from vidprep.cli.repeats import Repeats
from vidprep.errors import UsageError
from vidprep.text import count_text, size_text

if TYPE_CHECKING:
    from vidprep.api import ExtractResult

_OUTPUT = "vidprep-frames"
_WHICH = "Which frames (by default, all)"
_PIPE_BYTES = 1 << 20


def extract(
    *,
    output: Annotated[
        str, option("--output -o DIR|-", "A folder or URL; - for raw frames on stdout.")
    ] = _OUTPUT,
    fps: Annotated[str | None, option("RATE", "Those on screen at this rate.", _WHICH)] = None,
    every: Annotated[int | None, option("N", "Frames 0, N, 2N…", _WHICH)] = None,
    frames: Annotated[
        str | None, option("LIST", "Numbers and ranges, such as 0,25,100:200,-1.", _WHICH)
    ] = None,
    uniform: Annotated[int | None, option("N", "The middles of N equal parts.", _WHICH)] = None,
    keyframes: Annotated[bool, option("--keyframes", "The keyframes.", _WHICH)] = False,
    short_side: options.ShortSide = None,
    image_format: Annotated[
        str | None,
        option(
            "--format jpg|png|npy|raw",
            "By default jpg, or raw for -o -.",
            complete=completion.words("jpg", "png", "npy", "raw"),
        ),
    ] = None,
    quality: Annotated[int | None, option("1-100", "Of JPEGs. The default is like ffmpeg's -q:v 2.")] = None,
    dtype: Annotated[
        str | None,
        option(
            "TYPE",
            "uint8, uint16 or float32. By default uint8, but png and npy keep 16-bit grey and RGB.",
            complete=completion.words("uint8", "uint16", "float32"),
        ),
    ] = None,
    dry_run: Annotated[bool, option("--dry-run", "Write and remove nothing.")] = False,
    overwrite: options.Overwrite = False,
    prune: options.Prune = False,
    given: InputOptions,
    stream: options.Stream = None,
    running: RunOptions,
    print0: options.Print0 = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Write frames as images named by their numbers, or as raw RGB to a pipe."""
    from vidprep.commands.extract import extract  # all of `api` would double the time of a short run

    given.warn_of_output_as_input(has_output=output != _OUTPUT)
    with ProgressBar(quiet=quiet):
        inputs = given.keywords()
    run = functools.partial(
        extract,
        **inputs,
        fps=fps,
        every=every,
        frames=frames,
        uniform=uniform,
        keyframes=keyframes,
        short_side=short_side,
        format=image_format,
        quality=quality,
        dtype=dtype,
        **running._asdict(),
        dry_run=dry_run,
        overwrite=overwrite,
        prune=prune,
        stream=stream,
        keep_results=False,
    )
    if output == "-":
        if as_json or print0 or sys.stdout.isatty():
            raise UsageError(
                "-o - fills stdout with pixels", "pipe it into a program, without --json or --print0"
            )
        _to_pipe(run, dtype or "uint8", quiet)
        return
    repeats, totals = Repeats(), Counter[str]()

    def show(result: "ExtractResult") -> None:
        if result.output and not repeats.has_seen(result.input, result.output):
            totals.update(images=result.frames or 0, bytes=result.bytes or 0)
        display.result(result, [result.output] if result.output and not dry_run else [])

    with BatchDisplay(as_json=as_json, print0=print0, quiet=quiet, dry_run=dry_run) as display:
        run(output=output, on_result=show, on_progress=display.progress)
    images = count_text(totals["images"], "image")
    if dry_run:
        display.summarise("to extract", images)
    else:
        display.summarise("extracted", f"{images}, {size_text(totals['bytes'])}", output)


def _to_pipe(run: "Callable[..., list[ExtractResult]]", dtype: str, quiet: bool) -> None:
    def tell(video: "ExtractResult") -> None:
        if not quiet:
            shape = (video.frames, video.height, video.width, 3)
            console.say(f"{video.input}: shape {shape}, {dtype} RGB, {video.width}x{video.height}")

    def end_at_failure(result: "ExtractResult") -> None:
        if result.error:
            console.error(result.error)
            raise typer.Exit(1)

    with contextlib.suppress(AttributeError, OSError):  # on Linux, a larger pipe spares many wake-ups
        fcntl.fcntl(sys.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    try:
        with ProgressBar(quiet=quiet):
            run(output=sys.stdout.buffer, on_start=tell, on_result=end_at_failure)
    except BrokenPipeError:  # the reader has all that it wants
        console.discard_stdout()
