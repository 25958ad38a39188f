"""Gathers the commands, and turns failures into messages and exit codes."""

import io
import signal
import sys
from typing import Annotated

import typer

import vidprep
from vidprep.cli import console
from vidprep.cli.check import check
from vidprep.cli.compare import compare
from vidprep.cli.dali_list import dali_list
from vidprep.cli.diagnose import diagnose
from vidprep.cli.extract import extract
from vidprep.cli.gpus import gpus
from vidprep.cli.groups import expand_groups
from vidprep.cli.index import index
from vidprep.cli.pack import pack
from vidprep.cli.profiles import profiles
from vidprep.cli.recommend import recommend
from vidprep.cli.show import show
from vidprep.cli.tradeoff import tradeoff
from vidprep.cli.transcode import transcode
from vidprep.cli.usage import OWN_PROCESS, Command, Program, examples_text, variables_text
from vidprep.errors import UsageError, VidprepError

app = typer.Typer(
    cls=Program,
    epilog=examples_text("") + "\n\n" + variables_text(),
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    check,
    show,
    recommend,
    tradeoff,
    transcode,
    compare,
    index,
    extract,
    pack,
    diagnose,
    dali_list,
    profiles,
    gpus,
):
    app.command(cls=Command, epilog=examples_text(command.__name__.replace("_", "-")))(expand_groups(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        console.out(f"vidprep {vidprep.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Prepare video for machine-learning training: small files, and fast, exact frame reads."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape")  # file names come out as the bytes they are
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # clean up as for Ctrl-C
    try:
        with console.showing_warnings():
            app(prog_name="vidprep", obj=OWN_PROCESS)
    except VidprepError as error:
        console.error(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except OSError as error:
        console.error(f"{error.filename or 'output'}: {error.strerror or error}")
        console.discard_stdout()
        sys.exit(1)
