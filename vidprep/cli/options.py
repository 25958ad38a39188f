"""The options that several commands share. Those that always go together are in `groups`."""

from collections.abc import Iterable
from typing import Annotated, Any

import typer

from vidprep.cli import completion

# The panels of `--help`.
INPUTS = "Finding the inputs"
RUNNING = "Running"
PRINTING = "Printing"
MEASURING = "Measuring"


def option(
    usage: str, text: str, panel: str | None = None, complete: completion.Completer | None = None, **more: Any
) -> Any:
    """`usage` is as `--help` shows it: "--output -o DIR". Without a name, it takes its parameter's."""
    names = [word for word in usage.split() if word.startswith("-")]
    metavar = next((word for word in usage.split() if word not in names), None)
    return typer.Option(
        *names, metavar=metavar, help=text, rich_help_panel=panel, autocompletion=complete, **more
    )


def listed(values: Iterable[str] | None) -> list[str]:
    """The values of an option that can be repeated, or take several with commas between them."""
    return " ".join(values or ()).replace(",", " ").split()


OutputFolder = Annotated[str, option("--output -o DIR", "Where to write: a folder, or a URL such as s3://.")]
Overwrite = Annotated[
    bool, option("--overwrite --force", "Replace vidprep's own outputs: finished, or of another source.")
]
Prune = Annotated[bool, option("--prune", "Remove the outputs whose source or row is gone.")]
_PATTERN = option(
    "PATTERN",
    "A sample: frame, clip:8x4, clip:16x2-8, clip:16@8fps, uniform:8 or fps:2,max=768.",
    complete=completion.patterns,
)
Pattern = Annotated[str, _PATTERN]
OptionalPattern = Annotated[str | None, _PATTERN]
Reader = Annotated[
    str,
    option(
        "NAME", "What reads it: vidprep, torchcodec, decord, opencv or dali.", complete=completion.readers
    ),
]
Fps = Annotated[str | None, option("RATE", "Keep the frames on screen at this rate.")]
ShortSide = Annotated[int | None, option("N", "Shrink the shorter side to this.")]
Stream = Annotated[
    int | None, option("N", "The video stream's index. By default, FFmpeg's choice.", INPUTS, min=0)
]
Json = Annotated[bool, option("--json", "Print JSON, one object a line.", PRINTING)]
Print0 = Annotated[bool, option("--print0", "End each printed path with NUL.", PRINTING)]
Quiet = Annotated[bool, option("--quiet -q", "No progress and no summary.", PRINTING)]
Jobs = Annotated[
    int | None, option("--jobs -j N", "Files at once. By default the CPUs decide.", RUNNING, min=1)
]
IndexDir = Annotated[
    str | None,
    option("DIR", "Keep indexes here, not beside the videos.", RUNNING, envvar="VIDPREP_INDEX_DIR"),
]
Overrides = Annotated[
    list[str] | None, option("--set KEY=VALUE", "Change a key of the profile. Can be repeated.")
]
Ffmpeg = Annotated[str | None, option("PATH", "The ffmpeg program to run.", RUNNING, envvar="VIDPREP_FFMPEG")]
Quality = Annotated[
    str | None,
    option(
        "TARGET",
        "To meet, as drift:0.03, vmaf:93 or psnr:40; or profile, for each one's own CRF.",
        MEASURING,
        complete=completion.words("drift:0.03", "vmaf:93", "psnr:40", "profile"),
    ),
]
Model = Annotated[
    str | None,
    option(
        "NAME|FOLDER",
        "Measure drift with this Hugging Face image model.",
        MEASURING,
        complete=completion.words("facebook/dinov2-small"),
    ),
]
TrainSize = Annotated[int | None, option("N", "Judge frames as the model is fed them, at N x N.", MEASURING)]
Budget = Annotated[str, option("TIME", "The most time to measure for, such as 90s or 1h.", MEASURING)]
Seed = Annotated[int, option("N", "Decides which parts of the videos are drawn.", MEASURING)]
Report = Annotated[str | None, option("FILE.html", "Also write a report with charts.", MEASURING)]
