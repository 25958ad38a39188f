import shutil
import sys
import textwrap
from typing import TYPE_CHECKING, Annotated

import typer

from vidprep.cli import completion, console, options
from vidprep.cli.groups import InputOptions, TrialOptions
from vidprep.cli.options import MEASURING, option
from vidprep.cli.progress import ProgressBar
from vidprep.errors import UsageError
from vidprep.text import printable

if TYPE_CHECKING:
    from vidprep.advise.answers import Question
    from vidprep.advise.checklist import Recommendation
    from vidprep.hardware import Targets

_QUESTIONS = "The five questions"
_REPLIES = {"y": True, "yes": True, "n": False, "no": False, "": False}


def _answer(flag: str, question: str) -> object:
    return typer.Option(
        f"--{flag}/--no-{flag}", help=question, show_default=False, rich_help_panel=_QUESTIONS
    )


def recommend(
    *,
    storage_bound: Annotated[
        bool | None, _answer("storage-bound", "Is storage or bandwidth the bottleneck?")
    ] = None,
    gpu: Annotated[
        list[str] | None,
        option(
            "NAME",
            "The GPU or cloud instance that training runs on, none, or auto for this one. Repeatable.",
            _QUESTIONS,
            complete=completion.gpus,
        ),
    ] = None,
    random_access: Annotated[bool | None, _answer("random-access", "Are frames read at random?")] = None,
    reconstruction: Annotated[
        bool | None, _answer("reconstruction", "Is the task pixel-level reconstruction?")
    ] = None,
    share: Annotated[bool | None, _answer("share", "Is the video shared or previewed on the web?")] = None,
    audio: Annotated[
        bool | None,
        typer.Option("--audio/--no-audio", help="Keep the sound, as 16 kHz mono.", show_default=False),
    ] = None,
    pattern: options.OptionalPattern = None,
    decode: Annotated[
        str | None,
        option(
            "cpu|gpu", "Where training decodes, if that is settled.", complete=completion.words("cpu", "gpu")
        ),
    ] = None,
    reader: options.Reader = "vidprep",
    output: Annotated[str | None, option("--output -o FILE", "Save the profile as YAML.")] = None,
    overwrite: Annotated[
        bool, option("--overwrite --force", "Let -o replace a file that was edited.")
    ] = False,
    overrides: Annotated[
        list[str] | None, option("--set KEY=VALUE", "The short_side, size, fit, scaler or fps to get.")
    ] = None,
    measure: Annotated[
        bool, option("--measure", "Choose by trial encodes of the inputs.", MEASURING)
    ] = False,
    max_size: Annotated[
        str | None, option("SIZE", "With --measure: 2TB, or 50% of the inputs.", MEASURING)
    ] = None,
    max_read_ms: Annotated[
        float | None, option("MS", "With --measure: the most for a median sample.", MEASURING)
    ] = None,
    align_stride: Annotated[
        bool, option("--align-stride", "With --measure: fit the GOP to the pattern's stride.", MEASURING)
    ] = False,
    quality: options.Quality = None,
    trials: TrialOptions,
    given: InputOptions,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Choose a profile by answering five questions, and with --measure by trying your videos.

    A terminal asks those that no flag answers. Without one, they count as no.
    """
    from vidprep import api
    from vidprep.encode.library import parse_overrides

    with ProgressBar(quiet=quiet) as bar:
        result = api.recommend(
            **given.keywords(required=measure),
            overrides=parse_overrides(overrides or []),
            measure=measure,
            max_size=max_size,
            max_read_ms=max_read_ms,
            align_stride=align_stride,
            quality=quality,
            **trials._asdict(),
            on_progress=bar.show_step,
            storage_bound=storage_bound,
            gpu=gpu or None,
            random_access=random_access,
            reconstruction=reconstruction,
            share=share,
            audio=audio,
            pattern=pattern,
            decode=decode,
            reader=reader,
            output=output,
            overwrite=overwrite,
            ask=_Prompter(),
        )
    if as_json:
        console.out_json(result.to_json())
    else:
        _render(result)
    if result.failed_inputs:
        raise typer.Exit(1)


class _Prompter:
    """Asks on stderr, so that stdout holds only the result. Not typer's prompt, whose Ctrl-C exits with 1."""

    def __init__(self) -> None:
        self._has_terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))

    def __call__(self, question: "Question") -> "bool | Targets | None":
        from vidprep.hardware import resolve_gpus

        is_gpu = question.key == "gpu"
        hint = "(a name such as H100, or auto) [none]" if is_gpu else "[y/N]"
        while (reply := self._read(f"{question.text} {hint} ")) is not None:
            if is_gpu:
                try:
                    return resolve_gpus(reply or "none")
                except UsageError as error:
                    console.say(str(error))
            elif reply.lower() in _REPLIES:
                return _REPLIES[reply.lower()]
            else:
                console.say("Answer y or n.")
        return None

    def _read(self, prompt: str) -> str | None:
        if not self._has_terminal:
            return None
        console.flush_warnings()
        typer.echo(prompt, nl=False, err=True)
        if line := sys.stdin.buffer.readline():
            return line.decode(errors="replace").strip()
        console.say("")
        self._has_terminal = False  # Ctrl-D leaves the rest unanswered
        return None


def _render(result: "Recommendation") -> None:
    from vidprep.hardware import CODEC_TITLES

    settings = result.settings
    changes = ", ".join(f"{key}={value}" for key, value in result.overrides.items())
    structure = "all-intra" if settings.all_intra else f"GOP {settings.gop}"
    console.out(f"Profile: {result.profile}" + (f" with {changes}" if changes else ""))
    _paragraph(f"{result.bit_depth}-bit {CODEC_TITLES[result.codec]}, {structure}, CRF {settings.crf:g}")
    bounds = f"{settings.max_pictures} by vidprep, {settings.gop} by other readers"
    _paragraph(f"Most pictures decoded for a frame: {bounds}")
    _paragraph(
        f"Hardware decoding: {'yes, on ' + ', '.join(result.gpus) if result.hardware_decode else 'no'}"
    )
    if result.saved_to:
        console.out(printable(f"  Saved as {result.saved_to}"))

    console.out("\nWhat each answer changed:")
    for number, reason in enumerate(result.reasons, 1):
        _paragraph(reason, f"{number}. ")
    if result.tuned:
        console.out()
        console.tables(result.tuned.comparison.tables()[:3])
        console.out(printable(result.tuned.comparison.method_text))
    if result.warnings:
        console.out("\nWarnings:")
        for warning in result.warnings:
            _paragraph(warning, "- ")

    if result.index_command:
        console.out(printable(f"\nRun:\n  {result.index_command}\n\nOr, to re-encode all the same:"))
    else:
        console.out(
            "\nRun" + (", with your folder for videos/" if result.inputs == ("videos/",) else "") + ":"
        )
    for command in filter(None, (result.command, result.preview_command)):
        console.out(printable(f"  {command}"))


def _paragraph(text: str, bullet: str = "") -> None:
    """Wrapped for a terminal, and on one line for a pipe."""
    width = max(shutil.get_terminal_size().columns, 40) if sys.stdout.isatty() else sys.maxsize
    first, rest = f"  {bullet}", "  " + " " * len(bullet)
    lines = textwrap.wrap(
        printable(text), width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )
    console.out("\n".join(lines))
