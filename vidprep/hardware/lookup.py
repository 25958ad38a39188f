"""From a name as people, drivers and clouds spell it to a board of the table.

Names match by whole tokens, because A10 and A100, L4 and L40, H20 and GH200 collide as substrings.
"""

import dataclasses
import difflib
import functools
import re
from collections.abc import Iterator

from vidprep.errors import UsageError
from vidprep.hardware.gpu import NO_GPU, Fact, Gpu, join_names
from vidprep.hardware.table import known_gpus

_AWS_SIZE = re.compile(r"(?:ml\.)?([a-z0-9-]+)\.(?:\d*x?large|medium|small|micro|nano|metal[-\w]*)")

# A brand rules out the boards of other makers: a Tesla M4 is no Apple M4.
_BRANDS = {
    **dict.fromkeys(("nvidia", "tesla", "geforce", "quadro"), "NVIDIA"),
    **dict.fromkeys(("amd", "radeon", "instinct"), "AMD"),
    "apple": "Apple",
    "intel": "Intel",
}


def find_gpu(name: str) -> Gpu:
    """The board in `H100`, `NVIDIA H100 80GB HBM3` or `p5.48xlarge`; `none` gives `NO_GPU`."""
    gpu = match_gpu(name)
    if gpu is None:
        near = _near_names(name)
        hint = f"near names: {', '.join(near)}. " if near else "write one such as H100, L4 or p5.48xlarge. "
        raise UsageError(
            f"unknown GPU '{name}'",
            f"{hint}`vidprep gpus` lists them all: name any board of the same generation, or none",
        )
    return gpu


def match_gpu(name: str) -> Gpu | None:
    """As `find_gpu`, with None for a name that the table lacks."""
    text = name.strip().lower()
    if text in ("none", "no", "cpu"):
        return NO_GPU
    if aws := _AWS_SIZE.fullmatch(text):  # never a board's name: m4.large holds no Apple M4
        return _by_instance(_tokens(aws[1]), provider="AWS")
    tokens = _tokens(text)
    gpu = _by_instance(tokens) or _by_board(name, tokens)
    return gpu and _sliced(gpu, tokens)


def _tokens(text: str) -> list[str]:
    """The words of a name, without the counts in `8xH100` and `H100x8`."""
    words = re.findall(r"[a-z0-9]+", text.lower())
    return [re.sub(r"^\d+x(?=[a-z])|(?<=\d)x\d+$", "", word) for word in words]


def _runs(tokens: list[str]) -> Iterator[str]:
    """Neighbouring tokens run together, so that `RTX 4090` and `rtx4090` meet."""
    for start in range(len(tokens)):
        for stop in range(start + 1, min(start + 3, len(tokens)) + 1):
            yield "".join(tokens[start:stop])


@functools.cache
def _boards_by_spelling() -> dict[str, Gpu]:
    spellings = {}
    for gpu in known_gpus():
        for name in (gpu.name, *gpu.aliases):
            spellings["".join(_tokens(name))] = gpu
        if number := re.fullmatch(r"[GR]TX (\d{4})", gpu.name):  # people say "a 4090"
            spellings[number[1]] = gpu
    return spellings


def _by_instance(tokens: list[str], provider: str | None = None) -> Gpu | None:
    for gpu in known_gpus():
        for instance in gpu.instances:
            family = _tokens(instance.name.value)
            if provider in (None, instance.provider) and tokens[: len(family)] == family:
                return gpu
    return None


def _by_board(name: str, tokens: list[str]) -> Gpu | None:
    makers = {_BRANDS[token] for token in tokens if token in _BRANDS}
    found = [
        gpu
        for spelling in _runs(tokens)
        if (gpu := _boards_by_spelling().get(spelling)) and (not makers or gpu.maker in makers)
    ]
    boards = list(dict.fromkeys(found))
    if len(boards) > 1:
        raise UsageError(f"'{name}' names both {join_names(boards)}", "give --gpu once for each")
    return boards[0] if boards else None


def _sliced(gpu: Gpu, tokens: list[str]) -> Gpu:
    """The board as the MIG slice in its name sees it. A slice marked `+me` is given an engine."""
    for bare in gpu.bare_slices:
        if set(_tokens(bare)) <= set(tokens) and "me" not in tokens:
            name = f"{gpu.name} MIG {bare.split()[-1]}"
            return dataclasses.replace(gpu, name=name, decoders={}, engines=Fact(0))
    return gpu


def _near_names(name: str) -> list[str]:
    titles = {spelling: gpu.name for spelling, gpu in _boards_by_spelling().items()}
    for gpu in known_gpus():
        titles |= {
            "".join(_tokens(each.name.value)): f"{each.name.value} ({gpu.name})" for each in gpu.instances
        }
    titles |= {"none": "none", "auto": "auto"}
    words = set(_runs([token for token in _tokens(name) if token not in _BRANDS][:8]))
    likeness = {
        spelling: max((difflib.SequenceMatcher(None, word, spelling).ratio() for word in words), default=0)
        for spelling in titles
    }
    ranked = sorted(
        (spelling for spelling in titles if likeness[spelling] >= 0.5), key=lambda s: -likeness[s]
    )
    return list(dict.fromkeys(titles[spelling] for spelling in ranked))[:5]
