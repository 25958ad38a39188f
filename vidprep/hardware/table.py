"""Reads gpus.toml, whose opening comment describes its keys."""

import functools
import tomllib
from collections.abc import Callable
from importlib import resources
from typing import Any, TypeVar

from vidprep.hardware.gpu import MARKS, Decoder, Fact, Gpu, Instance, Size

_T = TypeVar("_T")

# A generation adds to these tables of the one that it extends; any other key it replaces.
_MERGED_KEYS = ("decodes", "smallest", "largest")


@functools.cache
def known_gpus() -> tuple[Gpu, ...]:
    """Every board of the table, maker by maker."""
    return tuple(
        _gpu(name, generation, entry if isinstance(entry, dict) else {"engines": entry})
        for generation, listed in _document()["generations"].items()
        for name, entry in listed["boards"].items()
    )


def gpu_by_compute_capability(name: str, capability: str) -> Gpu | None:
    """An NVIDIA board that the table lacks, with the decoder of its generation."""
    for generation, listed in _document()["generations"].items():
        if capability in listed.get("compute", ()):
            note = f"Not in the table; compute capability {capability} makes it {generation}."
            return _gpu(name, generation, {"nvenc": "", "note": note})  # encoders differ from board to board
    return None


@functools.cache
def _document() -> dict[str, Any]:
    return tomllib.loads(resources.files("vidprep.hardware").joinpath("gpus.toml").read_text("utf-8"))


def _generation(name: str) -> dict[str, Any]:
    own = _document()["generations"][name]
    parent = _generation(own["extends"]) if "extends" in own else {}
    return {**parent, **own, **{key: parent.get(key, {}) | own.get(key, {}) for key in _MERGED_KEYS}}


def _gpu(name: str, generation: str, board: dict[str, Any]) -> Gpu:
    facts = _generation(generation) | board
    decoders = {
        codec: Decoder(
            bit_depths=_fact(formats, _bit_depths),
            smallest=_optional_fact(facts["smallest"].get(codec), _size),
            largest=_optional_fact(facts["largest"].get(codec), _size),
            fps_1080p=facts.get("fps_1080p", {}).get(codec),
        )
        for codec, formats in facts["decodes"].items()
    }
    return Gpu(
        name=name,
        maker=facts["maker"],
        generation=generation,
        decoders=decoders,
        engines=_optional_fact(facts.get("engines"), int),
        nvenc=_optional_fact(facts.get("nvenc"), lambda text: () if text == "none" else tuple(text.split())),
        note=facts.get("note", ""),
        aliases=tuple(facts.get("aliases", ())),
        bare_slices=tuple(facts.get("bare_slices", ())),
        instances=tuple(
            Instance(provider, Fact(family, held.source))
            for provider, families in _document()["instances"].items()
            for family, text in families.items()
            if (held := _fact(text, str)).value == name
        ),
    )


def _fact(text: str, parse: Callable[[str], _T]) -> Fact[_T]:
    for source, mark in MARKS.items():
        if mark and text.endswith(mark):
            return Fact(parse(text.removesuffix(mark)), source)
    return Fact(parse(text))


def _optional_fact(text: str | None, parse: Callable[[str], _T]) -> Fact[_T] | None:
    return _fact(text, parse) if text else None


def _bit_depths(text: str) -> dict[str, int]:
    return {chroma: int(depth) for chroma, depth in (item.split(":") for item in text.split())}


def _size(text: str) -> Size:
    width, height = text.split("x")
    return int(width), int(height)
