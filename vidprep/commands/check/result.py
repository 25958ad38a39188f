"""The verdict on one input."""

import dataclasses
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from vidprep.commands.check.facts import Facts
from vidprep.commands.check.findings import KINDS, Finding, parse_codes
from vidprep.commands.check.labels import ItemGroup
from vidprep.datasets.items import Input
from vidprep.errors import UsageError
from vidprep.index.base import Costs

_RANKS = {code: rank for rank, code in enumerate(KINDS)}
_ALWAYS_FATAL = frozenset({"unreadable", "unreachable", "truncated", "crashed"})


@dataclass(frozen=True, slots=True)
class CheckResult:
    """The fields from `frames` on are None for a file that does not open."""

    input: str  # the video's path or URL; for a bad row, its manifest and line
    status: Literal["ok", "failed"]  # whether a finding failed it
    error: str | None  # the gravest finding that failed it
    findings: tuple[Finding, ...]  # gravest first
    bytes: int  # the file's size
    frames: int | None = None  # how many it has
    duration: float | None = None  # seconds
    fps: float | None = None  # the nominal rate
    width: int | None = None  # as the reader gives it: cropped and turned
    height: int | None = None  # likewise
    codec: str | None = None  # such as "h264"
    bit_depth: int | None = None  # of the stored samples
    mean_pictures: float | None = None  # that the chosen reader decodes for a frame
    max_pictures: int | None = None  # the same for the costliest frame
    indexed: bool | None = None  # whether it has a usable index
    items: tuple[ItemGroup, ...] = ()  # also of a file that does not open

    def to_json(self) -> dict[str, object]:
        return dataclasses.asdict(self)


@dataclass(frozen=True, slots=True)
class Policy:
    """Which findings are dropped, and which fail their file."""

    strict: bool = False
    fail_on: frozenset[str] = frozenset()
    ignore: frozenset[str] = frozenset()

    def fails(self, found: Finding) -> bool:
        severities = ("error", "warning") if self.strict else ("error",)
        return found.severity in severities or found.code in self.fail_on


def resolve_policy(strict: bool, fail_on: str | Iterable[str], ignore: str | Iterable[str]) -> Policy:
    policy = Policy(strict, parse_codes(fail_on, "--fail-on"), parse_codes(ignore, "--ignore"))
    if both := policy.fail_on & policy.ignore:
        raise UsageError(f"'{min(both)}' is given to both --fail-on and --ignore", "drop one")
    if fatal := policy.ignore & _ALWAYS_FATAL:
        raise UsageError(f"--ignore: '{min(fatal)}' always fails a file", "drop that code")
    return policy


def conclude(item: Input, findings: Iterable[Finding], policy: Policy, size_bytes: int) -> CheckResult:
    kept = sorted(
        (each for each in findings if each.code not in policy.ignore), key=lambda each: _RANKS[each.code]
    )
    cause = next(filter(policy.fails, kept), None)
    error = f"{item.path}: {cause}" if cause else None
    return CheckResult(str(item.path), "failed" if cause else "ok", error, tuple(kept), size_bytes)


def described(result: CheckResult, facts: Facts, costs: Costs) -> CheckResult:
    width, height = facts.appearance.upright_size
    return dataclasses.replace(
        result,
        frames=facts.frames,
        duration=facts.seconds,
        fps=float(facts.rate),
        width=width,
        height=height,
        codec=sys.intern(facts.codec),
        bit_depth=facts.appearance.bit_depth,
        mean_pictures=costs.mean_pictures,
        max_pictures=costs.max_pictures,
        indexed=facts.stored.usable,
    )
