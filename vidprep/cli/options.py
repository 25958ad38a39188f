"""The arguments that several commands share."""

import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from vidprep.cli import completion, console
from vidprep.errors import UsageError

if TYPE_CHECKING:
    from vidprep.datasets import manifests

# The panels of `--help`.
_INPUTS = "Finding the inputs"
_RUNNING = "Running"
_CROP = "Training's crop, as in VideoDataset"
PRINTING = "Printing"
MEASURING = "Measuring"

Inputs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="INPUT", help="Files, folders, manifests, URLs, or - for a list on stdin.", show_default=False
    ),
]
Manifest = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILE",
        help="A CSV, JSON, Parquet or text list of videos. Piped paths (-) select its rows. Repeatable.",
        rich_help_panel=_INPUTS,
    ),
]
Column = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ROLE=NAME",
        help="Which column of a manifest is the path, start, end, label…",
        rich_help_panel=_INPUTS,
    ),
]
ManifestFormat = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The manifest's format, where it cannot be told.",
        rich_help_panel=_INPUTS,
        autocompletion=completion.manifest_formats,
    ),
]
Overwrite = Annotated[
    bool,
    typer.Option(
        "--overwrite", "--force", help="Replace vidprep's own outputs: finished, or of another source."
    ),
]
Prune = Annotated[bool, typer.Option("--prune", help="Remove the outputs whose source or row is gone.")]
_PATTERN = typer.Option(
    metavar="PATTERN",
    help="A sample: frame, clip:8x4, clip:16x2-8, clip:16@8fps, uniform:8 or fps:2,max=768.",
    autocompletion=completion.patterns,
)
Pattern = Annotated[str, _PATTERN]
OptionalPattern = Annotated[str | None, _PATTERN]
Reader = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="What reads it: vidprep, torchcodec, decord, opencv or dali.",
        autocompletion=completion.readers,
    ),
]
Fps = Annotated[str | None, typer.Option(metavar="RATE", help="Keep the frames on screen at this rate.")]
ShortSide = Annotated[int | None, typer.Option(metavar="N", help="Shrink the shorter side to this.")]
Null = Annotated[
    bool, typer.Option("--null", "-0", help="The list on stdin is separated by NUL.", rich_help_panel=_INPUTS)
]
Root = Annotated[
    str | None,
    typer.Option(
        metavar="DIR", help="Where relative paths and the mirrored tree start.", rich_help_panel=_INPUTS
    ),
]
Stream = Annotated[
    int | None,
    typer.Option(
        min=0,
        metavar="N",
        help="The video stream's index. By default, FFmpeg's choice.",
        rich_help_panel=_INPUTS,
    ),
]
Json = Annotated[
    bool, typer.Option("--json", help="Print JSON, one object a line.", rich_help_panel=PRINTING)
]
Print0 = Annotated[
    bool, typer.Option("--print0", help="End each printed path with NUL.", rich_help_panel=PRINTING)
]
Quiet = Annotated[
    bool, typer.Option("--quiet", "-q", help="No progress and no summary.", rich_help_panel=PRINTING)
]
Jobs = Annotated[
    int | None,
    typer.Option(
        "--jobs",
        "-j",
        min=1,
        metavar="N",
        help="Files at once. By default the CPUs decide.",
        rich_help_panel=_RUNNING,
    ),
]
Executor = Annotated[
    str,
    typer.Option(
        metavar="local|ray",
        help="Run here, or on a Ray cluster.",
        rich_help_panel=_RUNNING,
        autocompletion=completion.words("local", "ray"),
    ),
]
Address = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT", help="The Ray cluster to join, with --executor ray.", rich_help_panel=_RUNNING
    ),
]
Part = Annotated[
    str | None,
    typer.Option(
        metavar="K/N",
        help="Do only share K of N, counted from 0, as in a job array.",
        rich_help_panel=_RUNNING,
    ),
]
StallTimeout = Annotated[
    float,
    typer.Option(
        min=0.1,
        metavar="SECONDS",
        help="Fail a file that makes no progress for this long.",
        rich_help_panel=_RUNNING,
    ),
]
IndexDir = Annotated[
    str | None,
    typer.Option(
        metavar="DIR",
        envvar="VIDPREP_INDEX_DIR",
        help="Keep indexes here, not beside the videos.",
        rich_help_panel=_RUNNING,
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the profile. Can be repeated."),
]
Ffmpeg = Annotated[
    str | None,
    typer.Option(
        metavar="PATH", envvar="VIDPREP_FFMPEG", help="The ffmpeg program to run.", rich_help_panel=_RUNNING
    ),
]
Quality = Annotated[
    str | None,
    typer.Option(
        metavar="TARGET",
        help="To meet, as drift:0.03, vmaf:93 or psnr:40; or profile, for each one's own CRF.",
        rich_help_panel=MEASURING,
        autocompletion=completion.words("drift:0.03", "vmaf:93", "psnr:40", "profile"),
    ),
]
Model = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FOLDER",
        help="Measure drift with this Hugging Face image model.",
        rich_help_panel=MEASURING,
        autocompletion=completion.words("facebook/dinov2-small"),
    ),
]
TrainSize = Annotated[
    int | None,
    typer.Option(
        metavar="N", help="Judge frames as the model is fed them, at N x N.", rich_help_panel=MEASURING
    ),
]
Size = Annotated[
    int | None,
    typer.Option(
        metavar="N", help="The shorter side to resize to. By default --train-size.", rich_help_panel=_CROP
    ),
]
Crop = Annotated[
    int | None, typer.Option(metavar="N", help="The side of the square that is kept.", rich_help_panel=_CROP)
]
Scale = Annotated[
    str | None,
    typer.Option(
        metavar="MIN,MAX", help="A random resized crop's share of the area, as 0.3,1.", rich_help_panel=_CROP
    ),
]
Ratio = Annotated[
    str | None,
    typer.Option(metavar="MIN,MAX", help="Its width over its height, as 3/4,4/3.", rich_help_panel=_CROP),
]
Budget = Annotated[
    str,
    typer.Option(
        metavar="TIME", help="The most time to measure for, such as 90s or 1h.", rich_help_panel=MEASURING
    ),
]
Seed = Annotated[
    int,
    typer.Option(metavar="N", help="Decides which parts of the videos are drawn.", rich_help_panel=MEASURING),
]
CacheDir = Annotated[
    str | None,
    typer.Option(
        metavar="DIR",
        envvar="VIDPREP_CACHE_DIR",
        help="Where trial encodes are kept.",
        rich_help_panel=_RUNNING,
    ),
]
Report = Annotated[
    str | None,
    typer.Option(metavar="FILE.html", help="Also write a report with charts.", rich_help_panel=MEASURING),
]


def warn_of_output_as_input(arguments: list[str] | None, root: str | None, *, has_output: bool) -> None:
    """`transcode videos out` is how cp and ffmpeg are used."""
    last = arguments[-1] if arguments and len(arguments) > 1 and not has_output else "-"
    if last != "-" and "://" not in f"{root} {last}" and not os.path.lexists(os.path.join(root or "", last)):
        console.warn(f"{last} is taken as an input; if it is where to write, give it after -o")


def gather_manifests(
    manifest: list[str] | None,
    column: list[str] | None,
    manifest_format: str | None,
    root: str | None,
    arguments: list[str] | None,
    null: bool,
) -> "list[manifests.Manifest]":
    """With `-` among the arguments, only the rows of the videos on stdin."""
    from vidprep.cli.piped import has_piped_data, read_piped
    from vidprep.datasets.manifests import parse_columns, read_manifests
    from vidprep.phases import phase

    if not manifest:
        if column or manifest_format:
            raise UsageError("--column and --manifest-format describe a --manifest", "give one")
        return []
    columns = parse_columns(column or [])
    only = read_piped(["-"], null=null) if "-" in (arguments or ()) else None
    # Reading stdin unasked would hang under srun or ssh, and would empty a shell loop's input.
    if only is None and not arguments and has_piped_data(manifest):
        console.warn("stdin is not read, so all rows are used; add - to use only those of the piped videos")
    with phase("Reading the manifests"):
        return read_manifests(manifest, root=root, columns=columns, format=manifest_format, only=only)


def gather_inputs(
    arguments: list[str] | None, null: bool, manifest: list[str] | None = None
) -> Iterable[str]:
    """The arguments, with the list on stdin in place of `-`, or of no input at all. It can be read again."""
    if manifest:  # whose rows that list selects
        return [each for each in arguments or () if each != "-"]
    if not arguments and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("no input", "name files or folders, or pipe in a list of them")
    if arguments and "-" not in arguments:
        return arguments
    from vidprep.cli.piped import read_piped

    return read_piped(arguments or ["-"], null=null)
