"""Decides what to do about a dataset, as commands that can be run in order."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vidprep.commands.check.examine import Depth
from vidprep.commands.check.findings import KINDS
from vidprep.commands.check.result import CheckResult
from vidprep.commands.check.targets import Targets
from vidprep.datasets.inputs import input_arguments
from vidprep.datasets.manifests import Manifest
from vidprep.datasets.parts import parse_part
from vidprep.datasets.resolve import Kind
from vidprep.datasets.table import ItemTable
from vidprep.jobs.executor import Execution
from vidprep.text import count_text

_BEYOND_REPAIR = {
    code for code, kind in KINDS.items() if kind.severity == "error" and not kind.transcoding_cures
}
_CURABLE = {code for code, kind in KINDS.items() if kind.transcoding_cures}


class NextStep(NamedTuple):
    """A shell command that `check` suggests, and why."""

    reason: str  # what it mends
    command: str  # the line to run


class Invocation(NamedTuple):
    """How the check was asked for."""

    table: ItemTable
    manifests: Sequence[Manifest]  # those that were given as such
    root: str | None
    depth: Depth
    targets: Targets
    execution: Execution
    part: str | None


class Needs:
    """What the steps depend on, gathered as results come. Most of it describes the files to keep."""

    def __init__(self) -> None:
        self.unreached = self.broken = self.copies = self.kept = self.curable = self.unindexed = 0
        self.codes: set[str] = set()
        self.rates: Counter[int] = Counter()
        self.sizes: set[tuple[int, int]] = set()

    def add(self, result: CheckResult) -> None:
        codes = {each.code for each in result.findings}
        if "unreachable" in codes:
            self.unreached += 1
        elif codes & _BEYOND_REPAIR:
            self.broken += 1
        elif "duplicate" in codes:
            self.copies += 1
        else:
            self.kept += 1
            self.curable += bool(codes & _CURABLE)
            self.unindexed += not result.indexed
            self.codes |= codes
            self.rates[max(1, round(result.fps or 0))] += 1
            self.sizes.add((result.width or 1, result.height or 1))


def next_steps(needs: Needs, asked: Invocation) -> list[NextStep]:
    return list(_steps(needs, asked)) if needs.kept else []


def _steps(needs: Needs, asked: Invocation) -> Iterator[NextStep]:
    depth, table = asked.depth, asked.table
    shared = [*_option("--root", asked.root), *_option("--stream", depth.stream)]
    shared += _option("--index-dir", depth.index_dir)
    if asked.execution.executor != "local":
        shared += ["--executor", asked.execution.executor, *_option("--address", asked.execution.address)]
    shared += _option("--part", asked.part)
    inputs = shlex.join(input_arguments(table.first_named, asked.manifests))
    check = " ".join(["vidprep check", inputs, *shared])

    if needs.unreached:  # a list of the good files would lose them
        yield NextStep(
            f"Check again, as the store did not give {count_text(needs.unreached, 'file')}",
            check + (" --deep" if depth.deep else ""),
        )
        return
    if not depth.deep:
        yield NextStep("Decode every frame once, since most damage shows only then", f"{check} --deep")
    if Kind.SHARDS in table.kinds:  # the other steps take the videos that were packed
        return
    if needs.broken or needs.copies:
        counts = ((needs.broken, "broken file"), (needs.copies, "duplicate"))
        listed = f"good-{parse_part(asked.part).index}.txt" if asked.part else "good.txt"
        what = " and ".join(count_text(count, noun) for count, noun in counts if count)
        options = (" --deep" if depth.deep else "") + (" --fail-on duplicate" if needs.copies else "")
        yield NextStep(f"List the files to keep, without {what}", f"{check}{options} --good > {listed}")
        if not (table.lerobot_folders or asked.part):  # which a list of paths would undo
            inputs = _only_listed(table, listed) or inputs

    if curable := needs.curable:
        options = " ".join([*_transcode_options(needs, asked.targets), *shared, "-o prepared/"])
        yield NextStep(
            f"Transcode, for the findings in {count_text(curable, 'file')} "
            "(`vidprep recommend` weighs other profiles)",
            f"vidprep transcode {options} {inputs}",
        )
    elif "bad-index" in needs.codes:
        yield NextStep("Rebuild the indexes", " ".join(["vidprep index --overwrite", *shared, inputs]))
    elif asked.targets.reader.skips_pictures and (bare := needs.unindexed):
        yield NextStep(
            f"Index {count_text(bare, 'file')}, so that opening need not scan and later damage shows",
            " ".join(["vidprep index", *shared, inputs]),
        )


def _only_listed(table: ItemTable, listed: str) -> str | None:
    """Beside manifests the list selects their rows, which keep their labels. A named video has no row."""
    if not table.manifests:
        return f"- < {listed}"
    if Kind.VIDEO in table.kinds:
        return None
    folders = [word for each in table.searched_folders for word in ("--manifest", str(each))]
    return f"{shlex.join([*folders, *input_arguments((), table.manifests)])} - < {listed}"


def _transcode_options(needs: Needs, targets: Targets) -> Iterator[str]:
    """8-bit 4:2:0 H.264 is what every reader and every hardware decoder takes, within a size."""
    yield f"--profile {'train-short-gop' if targets.reader.skips_pictures else 'train-gop2'}"
    if targets.reader.needs_constant_rate and "variable-rate" in needs.codes:
        yield f"--fps {needs.rates.most_common(1)[0][0]}"
    limits = [limit.value for gpu in targets.gpus if (limit := gpu.decoders["h264"].largest)]
    fitting = [
        min(width, height) * min(most_width / width, most_height / height)
        for width, height in needs.sizes
        for most_width, most_height in limits
        if width > most_width or height > most_height
    ]
    if fitting:
        yield f"--short-side {max(2, int(min(fitting)) // 2 * 2)}"


def _option(name: str, value: str | int | None) -> list[str]:
    return [] if value is None else [name, shlex.quote(str(value))]
