import shlex
from typing import TYPE_CHECKING, Annotated

from vidprep.cli import completion, options
from vidprep.cli.batch import BatchDisplay
from vidprep.cli.groups import InputOptions, RunOptions
from vidprep.cli.options import option
from vidprep.cli.repeats import Repeats
from vidprep.storage.locations import is_url, location_of
from vidprep.text import count_text, size_text

if TYPE_CHECKING:
    from vidprep.api import TranscodeResult

_OUTPUT = "vidprep-out"
_CLIPS = "Cutting into clips"
_SCORES = "Scores and filters"


def transcode(
    *,
    profile: Annotated[
        str, option("--profile -p NAME|FILE", "See `vidprep profiles`.", complete=completion.profiles)
    ] = "train-short-gop",
    output: options.OutputFolder = _OUTPUT,
    overrides: options.Overrides = None,
    fps: options.Fps = None,
    short_side: options.ShortSide = None,
    segment: Annotated[
        str | None,
        option(
            "10s|250f|scenes",
            "Cut each video into clips. 250f counts source frames, whatever --fps is.",
            _CLIPS,
            complete=completion.words("10s", "250f", "scenes"),
        ),
    ] = None,
    min_frames: Annotated[
        int | None, option("N", "Leave out segments with fewer source frames.", _CLIPS)
    ] = None,
    max_frames: Annotated[
        int | None, option("N", "Split segments with more source frames evenly.", _CLIPS)
    ] = None,
    output_frames: Annotated[
        str | None,
        option(
            "LENGTHS",
            "Trim each video, row or segment to the longest of these lengths that it fills, counted after "
            "--fps: 81, 33,49,81, 4n+1 or 4n+1,min=17,max=81. Shorter ones are left out.",
            _CLIPS,
            complete=completion.words("81", "4n+1"),
        ),
    ] = None,
    chunk: Annotated[
        bool, option("--chunk", "Cut what --output-frames would trim off into further clips.", _CLIPS)
    ] = False,
    scores: Annotated[
        bool, option("--scores", "Record motion, frozen, black and borders in manifest.jsonl.", _SCORES)
    ] = False,
    min_motion: Annotated[
        float | None, option("LEVELS", "Leave out clips whose luma (0-255) changes less per frame.", _SCORES)
    ] = None,
    max_motion: Annotated[
        float | None, option("LEVELS", "Leave out clips in which it changes more.", _SCORES)
    ] = None,
    max_frozen: Annotated[
        float | None, option("0..1", "Leave out clips that stand still for more of their time.", _SCORES)
    ] = None,
    max_black: Annotated[
        float | None, option("0..1", "Leave out clips with a greater share of black frames.", _SCORES)
    ] = None,
    max_borders: Annotated[
        float | None, option("0..1", "Leave out clips with more of their area in black borders.", _SCORES)
    ] = None,
    crop_borders: Annotated[
        bool, option("--crop-borders", "Crop black borders. It decodes each clip twice.", _SCORES)
    ] = False,
    image_fps: Annotated[
        str | None, option("RATE", "The rate of image folders. By default --fps, or 25.")
    ] = None,
    salvage: Annotated[bool, option("--salvage", "Keep a damaged file's readable frames.")] = False,
    write_back: Annotated[
        bool, option("--write-back", "Also write each manifest in its own format, for the outputs.")
    ] = False,
    write_captions: Annotated[
        bool, option("--write-captions", "Also write each output's caption beside it, as NAME.txt.")
    ] = False,
    dry_run: Annotated[
        bool, option("--dry-run", "Print the ffmpeg commands; write and remove nothing.")
    ] = False,
    overwrite: options.Overwrite = False,
    prune: options.Prune = False,
    given: InputOptions,
    stream: options.Stream = None,
    running: RunOptions,
    ffmpeg: options.Ffmpeg = None,
    print0: options.Print0 = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Encode videos with a profile into a mirrored tree, each checked and indexed."""
    from vidprep import api
    from vidprep.encode.library import parse_overrides

    given.warn_of_output_as_input(has_output=output != _OUTPUT)
    totals = _Totals()

    def show(result: "TranscodeResult") -> None:
        totals.add(result)
        display.result(result, [] if dry_run else result.outputs, _commands(result))

    with BatchDisplay(as_json=as_json, print0=print0, quiet=quiet, dry_run=dry_run) as display:
        api.transcode(
            **given.keywords(),
            output=output,
            profile=profile,
            overrides=parse_overrides(overrides or []),
            fps=fps,
            short_side=short_side,
            **running._asdict(),
            segment=segment,
            min_frames=min_frames,
            max_frames=max_frames,
            output_frames=output_frames,
            chunk=chunk,
            scores=scores,
            min_motion=min_motion,
            max_motion=max_motion,
            max_frozen=max_frozen,
            max_black=max_black,
            max_borders=max_borders,
            crop_borders=crop_borders,
            image_fps=image_fps,
            salvage=salvage,
            write_back=write_back,
            write_captions=write_captions,
            dry_run=dry_run,
            overwrite=overwrite,
            prune=prune,
            stream=stream,
            ffmpeg=ffmpeg,
            keep_results=False,
            on_result=show,
            on_progress=display.progress,
        )
    if dry_run:
        display.summarise("to transcode")
    else:
        hint = f"to see what was lost: vidprep compare {shlex.quote(location_of(output))}"
        display.summarise("transcoded", totals.text(), output, hint)


def _commands(result: "TranscodeResult") -> str | None:
    return "\n".join(shlex.join(each) + _remark(each) for each in result.commands) or None


def _remark(command: list[str]) -> str:
    deeds = {
        "pipes in the frames": "pipe:0" in command,
        "puts temporary files in place of the URLs": any(map(is_url, command)),
    }
    done = " and ".join(deed for deed, is_done in deeds.items() if is_done)
    return done and f"  # vidprep {done}"


class _Totals:
    def __init__(self) -> None:
        self._repeats = Repeats()
        self._frames = self._source_bytes = self._bytes = self._max_pictures = self._filtered_clips = 0

    def add(self, result: "TranscodeResult") -> None:
        if (
            result.status == "pruned"
            or not result.output
            or self._repeats.has_seen(result.input, result.output)
        ):
            return
        if self._repeats.outputs_of_input == 1:
            self._source_bytes += result.source_bytes or 0
        self._frames += result.frames or 0
        self._filtered_clips += result.filtered_clips
        self._bytes += result.bytes or 0
        self._max_pictures = max(self._max_pictures, result.max_pictures or 0)

    def text(self) -> str:
        if not self._frames:
            return ""
        frames, pictures = count_text(self._frames, "frame"), count_text(self._max_pictures, "picture")
        sizes = f"{size_text(self._source_bytes)} -> {size_text(self._bytes)}"
        clips = count_text(self._filtered_clips, "clip")
        left_out = f"; {clips} of these videos filtered" if self._filtered_clips else ""
        return f"{frames}, {sizes}, at most {pictures} for a frame{left_out}"
