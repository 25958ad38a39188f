from typing import TYPE_CHECKING, Annotated

from vidprep.cli import completion, console, options
from vidprep.cli.batch import BatchDisplay
from vidprep.cli.groups import InputOptions, RunOptions
from vidprep.cli.options import option
from vidprep.text import count_text

if TYPE_CHECKING:
    from vidprep.api import IndexResult


def index(
    *,
    export: Annotated[
        list[str] | None,
        option(
            "KIND",
            "Also write JSON beside the video, or in --index-dir: keyframes or torchcodec. Repeatable.",
            complete=completion.exports,
        ),
    ] = None,
    overwrite: Annotated[
        bool, option("--overwrite --force", "Scan every video again, and replace edited exports.")
    ] = False,
    given: InputOptions,
    stream: options.Stream = None,
    running: RunOptions,
    print0: options.Print0 = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Record where each frame is and what it needs, so that reads decode nothing else."""
    from vidprep import api

    totals = _Totals()

    def show(result: "IndexResult") -> None:
        totals.add(result)
        display.result(result, [] if result.error else [result.input])

    with BatchDisplay(as_json=as_json, print0=print0, quiet=quiet) as display:
        api.index(
            **given.keywords(),
            export=options.listed(export),
            overwrite=overwrite,
            **running._asdict(),
            keep_results=False,
            stream=stream,
            on_result=show,
            on_progress=display.progress,
        )
    if not quiet:
        for kind, (first, count) in totals.exports.items():
            console.say(
                f"{kind}: written to {first}" + (f" and {count - 1:,} more like it" if count > 1 else "")
            )
    display.summarise("indexed", totals.text())


class _Totals:
    def __init__(self) -> None:
        self._frames, self._pictures, self._most = 0, 0.0, 0
        self.exports: dict[str, tuple[str, int]] = {}  # by kind, the first path and their number

    def add(self, result: "IndexResult") -> None:
        for kind, path in result.exports.items():
            first, count = self.exports.get(kind, (path, 0))
            self.exports[kind] = first, count + 1
        self._frames += result.frames or 0
        self._pictures += (result.mean_pictures or 0) * (result.frames or 0)
        self._most = max(self._most, result.max_pictures or 0)

    def text(self) -> str:
        if not self._frames:
            return ""
        mean = self._pictures / self._frames
        return f"{count_text(self._frames, 'frame')}, {mean:.1f} pictures for a frame, at most {self._most}"
