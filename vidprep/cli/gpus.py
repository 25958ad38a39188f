import dataclasses
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from vidprep.cli import completion, console
from vidprep.cli.options import Json, Quiet, option
from vidprep.cli.progress import ProgressBar
from vidprep.errors import UsageError
from vidprep.text import printable

if TYPE_CHECKING:
    from vidprep.hardware import Decoder, Fact, Gpu, Size

_LISTED_CODECS = ("h264", "hevc", "av1")
LEGEND = "† from a secondary source, * unconfirmed, ? not known. None of this was measured by vidprep."


def gpus(
    name: Annotated[
        str | None,
        typer.Argument(
            help="A board, a cloud instance, or auto for this machine's.",
            autocompletion=completion.gpus,
            metavar="NAME",
        ),
    ] = None,
    test: Annotated[
        bool, option("--test", "Compare this machine's GPU reads with the CPU's, and time them.")
    ] = False,
    device: Annotated[str, option("cuda:N", "The GPU for --test.")] = "cuda",
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """List what each GPU decodes in hardware, or show one in full."""
    from vidprep.hardware import known_gpus, resolve_gpus

    if test:
        if name not in (None, "auto"):
            raise UsageError("--test tries this machine's GPU", "drop the name, and choose one with --device")
        _test(device, as_json, quiet)
        return
    if name is None:
        found = known_gpus()
    else:
        targets = resolve_gpus(name)
        found = targets.gpus
        console.problems(targets.warnings)

    if as_json:
        rows = [gpu.to_json() for gpu in found]
        console.out_json(rows[0] if len(rows) == 1 else {"gpus": rows})
        return
    if name is None:
        _list(found)
    else:
        for gpu in found:
            _show(gpu)
    console.out(LEGEND)


def _test(device: str, as_json: bool, quiet: bool) -> None:
    from vidprep import api

    def cell(matches: bool | None, fps: float | None) -> str:
        return "" if matches is None else f"same, {fps:,.0f}" if matches else "DIFFERENT"

    with ProgressBar(quiet=quiet):
        results = api.try_gpu(device)
    if as_json:
        console.out_json({"device": device, "profiles": [dataclasses.asdict(each) for each in results]})
    else:
        rows = [
            (
                e.profile,
                cell(e.default_matches, e.default_fps),
                cell(e.sparse_matches, e.sparse_fps),
                e.error or "",
            )
            for e in results
        ]
        console.table(("profile", "by default", "with sparse=True", "not read"), rows)
        console.out("\nWhether the frames are the CPU's, and frames a second of clip:8x4 at 1080p.")
    if all(each.error for each in results) or any(each.default_matches is False for each in results):
        raise typer.Exit(1)


def overview(found: "tuple[Gpu, ...]") -> tuple[Sequence[str], Iterable[Sequence[str]]]:
    from vidprep.hardware import CODEC_TITLES

    headings = ("GPU", "maker", "engines", *(CODEC_TITLES[codec] for codec in _LISTED_CODECS), "cloud")
    rows = (
        (
            gpu.name,
            gpu.maker,
            _engines(gpu),
            *(_highest_depth(gpu.decoders.get(codec)) for codec in _LISTED_CODECS),
            _instances(gpu),
        )
        for gpu in found
    )
    return headings, rows


def _list(found: "tuple[Gpu, ...]") -> None:
    console.table(*overview(found))
    console.out(
        "\nThe codec columns give the highest bit depth of 4:2:0 video. `vidprep gpus NAME` shows the rest."
    )


def _show(gpu: "Gpu") -> None:
    from vidprep.hardware import CODEC_TITLES

    console.out(printable(gpu.name) + (f" ({gpu.maker} {gpu.generation})" if gpu.maker else ""))
    encoded = ", ".join(CODEC_TITLES[codec] for codec in gpu.nvenc.value) if gpu.nvenc else ""
    details = {
        "Decoder engines": _engines(gpu),
        "NVENC": (encoded or "none") + gpu.nvenc.mark if gpu.nvenc else "",
        "Cloud": _instances(gpu),
        "Also known as": ", ".join(gpu.aliases),
        "Note": gpu.note,
    }
    for label, text in details.items():
        if text:
            console.out(f"  {label}: {text}")
    console.out()
    if gpu.decoders:
        rows = (
            (title, _formats(each), _size(each.smallest), _size(each.largest), each.fps_1080p or "?")
            if (each := gpu.decoders.get(codec))
            else (title, "no", "", "", "")
            for codec, title in CODEC_TITLES.items()
        )
        console.table(("codec", "decodes up to", "smallest", "largest", "1080p fps an engine"), rows)
        console.out()


def _engines(gpu: "Gpu") -> str:
    return f"{gpu.engines.value}{gpu.engines.mark}" if gpu.engines else "?"


def _instances(gpu: "Gpu") -> str:
    return ", ".join(each.name.value + each.name.mark for each in gpu.instances)


def _highest_depth(decoder: "Decoder | None") -> str:
    return f"{decoder.bit_depths.value['420']}-bit{decoder.bit_depths.mark}" if decoder else "no"


def _formats(decoder: "Decoder") -> str:
    depths = decoder.bit_depths
    return ", ".join(f"{depth}-bit {':'.join(chroma)}{depths.mark}" for chroma, depth in depths.value.items())


def _size(limit: "Fact[Size] | None") -> str:
    return f"{limit.value[0]}x{limit.value[1]}{limit.mark}" if limit else "?"
