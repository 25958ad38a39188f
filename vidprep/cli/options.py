"""The options that several commands share. Those that always go together are in `groups`."""

from typing import Annotated

import typer

from vidprep.cli import completion

# The panels of `--help`.
INPUTS = "Finding the inputs"
RUNNING = "Running"
PRINTING = "Printing"
MEASURING = "Measuring"

OutputFolder = Annotated[
    str,
    typer.Option("--output", "-o", metavar="DIR", help="Where to write: a folder, or a URL such as s3://."),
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
Stream = Annotated[
    int | None,
    typer.Option(
        min=0,
        metavar="N",
        help="The video stream's index. By default, FFmpeg's choice.",
        rich_help_panel=INPUTS,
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
        rich_help_panel=RUNNING,
    ),
]
IndexDir = Annotated[
    str | None,
    typer.Option(
        metavar="DIR",
        envvar="VIDPREP_INDEX_DIR",
        help="Keep indexes here, not beside the videos.",
        rich_help_panel=RUNNING,
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the profile. Can be repeated."),
]
Ffmpeg = Annotated[
    str | None,
    typer.Option(
        metavar="PATH", envvar="VIDPREP_FFMPEG", help="The ffmpeg program to run.", rich_help_panel=RUNNING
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
Report = Annotated[
    str | None,
    typer.Option(metavar="FILE.html", help="Also write a report with charts.", rich_help_panel=MEASURING),
]
