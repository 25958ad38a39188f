"""The arguments that several commands share."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from vidprep.errors import UsageError

if TYPE_CHECKING:
    from vidprep.batch.lists import Listing

Inputs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="INPUT...", help="Files, folders, URLs, or - for a list on stdin.", show_default=False
    ),
]
Manifest = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE", help="A CSV, JSON, Parquet or text list of videos. Can be repeated."),
]
Column = Annotated[
    list[str] | None,
    typer.Option(metavar="ROLE=NAME", help="Which column of a manifest is the path, start, end, label…"),
]
ManifestFormat = Annotated[
    str | None, typer.Option(metavar="NAME", help="Where a manifest does not show it.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace vidprep's own outputs: finished, or of another source.")
]
Pattern = Annotated[str, typer.Option(help="A sample: frame, clip:8x4, uniform:8 or fps:2,max=768.")]
Null = Annotated[bool, typer.Option("--null", "-0", help="The list on stdin is separated by NUL.")]
Root = Annotated[
    str | None, typer.Option(metavar="DIR", help="Where relative paths and the mirrored tree start.")
]
Stream = Annotated[
    int | None,
    typer.Option(min=0, metavar="N", help="The video stream's index. By default, FFmpeg's choice."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
Print0 = Annotated[bool, typer.Option("--print0", help="End each printed path with NUL.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="No progress and no summary.")]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", min=1, metavar="N", help="Files at once. By default the CPUs decide."),
]
Executor = Annotated[str, typer.Option(metavar="local|ray", help="Run here, or on a Ray cluster.")]
Address = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="The Ray cluster to join, with --executor ray.")
]
Part = Annotated[
    str | None, typer.Option(metavar="K/N", help="Do only share K of N, counted from 0, as in a job array.")
]
StallTimeout = Annotated[
    float, typer.Option(min=0.1, metavar="SECONDS", help="Fail a file that makes no progress for this long.")
]
IndexDir = Annotated[
    str | None,
    typer.Option(metavar="DIR", envvar="VIDPREP_INDEX_DIR", help="Keep indexes here, not beside the videos."),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the profile. Can be repeated."),
]
Ffmpeg = Annotated[
    str | None, typer.Option(metavar="PATH", envvar="VIDPREP_FFMPEG", help="The ffmpeg program to run.")
]
Quality = Annotated[
    str | None,
    typer.Option(metavar="vmaf:93|psnr:40|profile", help="The quality to meet, or each profile's own CRF."),
]
Budget = Annotated[str, typer.Option(metavar="TIME", help="The most time to measure for, such as 90s or 1h.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Decides which segments are drawn.")]
CacheDir = Annotated[
    str | None, typer.Option(metavar="DIR", envvar="VIDPREP_CACHE_DIR", help="Where trial encodes are kept.")
]
Report = Annotated[str | None, typer.Option(metavar="FILE.html", help="Also write a report with charts.")]


def gather_lists(
    manifest: list[str] | None, column: list[str] | None, manifest_format: str | None, root: str | None
) -> "list[Listing]":
    from vidprep.batch.lists import parse_columns, read_lists

    if not manifest and (column or manifest_format):
        raise UsageError("--column and --manifest-format describe a --manifest; give one")
    columns = parse_columns(column or [])
    return read_lists(manifest, root=root, columns=columns, format=manifest_format) if manifest else []


def gather_inputs(
    arguments: list[str] | None, null: bool, manifest: list[str] | None = None
) -> Iterable[str]:
    """The arguments, with the list on stdin in place of `-`, or of no input at all. It can be read again."""
    if manifest and not arguments:
        return []
    if not arguments and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("no input; name files or folders, or pipe in a list of them")
    if arguments and "-" not in arguments:
        return arguments
    from vidprep.cli.piped import PipedInputs

    inputs = PipedInputs(arguments or ["-"], sys.stdin.buffer, null=null)
    if next(iter(inputs), None) is None:
        raise UsageError("no input; the list on stdin is empty")
    return inputs
