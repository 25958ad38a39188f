"""Finds this machine's accelerators by asking their vendors' tools, and resolves what `--gpu` was given."""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from vidprep.errors import UsageError
from vidprep.hardware.gpu import NO_GPU, Gpu
from vidprep.hardware.lookup import find_gpu, match_gpu
from vidprep.hardware.table import gpu_by_compute_capability

# nvidia-smi takes seconds on a large machine without persistence mode, and hangs when a GPU has failed.
TIMEOUT_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class Targets:
    """The GPUs that training runs on, and any warnings from detecting them."""

    gpus: tuple[Gpu, ...]  # never empty: a machine without one is `NO_GPU`
    warnings: tuple[str, ...] = ()  # from detecting them


class _ToolError(Exception):
    """A maker's tool is installed, but gave no answer."""


def resolve_gpus(names: str | Iterable[str]) -> Targets:
    """The distinct boards behind names, comma-separated lists of names, `none` and `auto`."""
    gpus: list[Gpu] = []
    warnings: list[str] = []
    texts = [names] if isinstance(names, str) else names
    for name in dict.fromkeys(part.strip() for text in texts for part in text.split(",")):
        found = detect_gpus() if name.lower() == "auto" else Targets((find_gpu(name),))
        gpus += found.gpus
        warnings += found.warnings
    return Targets(tuple(dict.fromkeys(gpus)) or (NO_GPU,), tuple(warnings))


def detect_gpus() -> Targets:
    """Every kind of board in this machine, whichever of them a process is allowed to see."""
    gpus: list[Gpu] = []
    warnings = []
    for probe in _PROBES:
        try:
            gpus += probe()
        except _ToolError as error:
            warnings.append(f"{error}; its GPUs are left out, so name them with --gpu")
    if not gpus and not warnings:
        warnings.append(
            "no GPU was found on this machine; if training runs elsewhere, name that one with --gpu"
        )
    return Targets(tuple(dict.fromkeys(gpus)) or (NO_GPU,), tuple(warnings))


def _nvidia() -> list[Gpu]:
    def query(field: str) -> list[str]:
        return _ask("nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader")

    names = query("name")
    listed = [match_gpu(name) for name in names]
    if all(listed):
        return [gpu for gpu in listed if gpu]
    try:
        capabilities = dict(zip(names, query("compute_cap"), strict=False))
    except _ToolError:  # older drivers lack this field
        capabilities = {}
    return [
        gpu or gpu_by_compute_capability(name, capabilities.get(name, "")) or _local(name)
        for name, gpu in zip(names, listed, strict=True)
    ]


def _amd() -> list[Gpu]:
    agents = (re.fullmatch(r"Name:\s+(gfx\w+)", line) for line in _ask("rocminfo"))
    return [_local(agent[1]) for agent in agents if agent]


def _gaudi() -> list[Gpu]:
    return [_local(name) for name in _ask("hl-smi", "--query-aip=name", "--format=csv,noheader")]


def _apple() -> list[Gpu]:
    chips = _ask("sysctl", "-n", "machdep.cpu.brand_string") if sys.platform == "darwin" else []
    return [_local(chip) for chip in chips if chip.startswith("Apple")]


_PROBES: tuple[Callable[[], list[Gpu]], ...] = (_nvidia, _amd, _gaudi, _apple)


def _local(name: str) -> Gpu:
    try:
        return find_gpu(name)
    except UsageError as error:
        raise error.replace(f"this machine has an {error.cause}") from None


def _ask(tool: str, *arguments: str) -> list[str]:
    """The lines that a tool prints, or none if it is not installed."""
    path = shutil.which(tool)
    if path is None:
        return []
    try:
        done = subprocess.run(
            [path, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise _ToolError(f"{tool} gave no answer in {TIMEOUT_SECONDS:g} seconds") from None
    except OSError as error:
        raise _ToolError(f"{tool} cannot be run ({error.strerror})") from error
    if done.returncode:
        said = (done.stdout + done.stderr).strip().partition("\n")[0] or f"exit code {done.returncode}"
        raise _ToolError(f"{tool} failed ({said})")
    return [line.strip() for line in done.stdout.splitlines() if line.strip()]
