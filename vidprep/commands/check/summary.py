"""Adds the results up into a description of the dataset."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from vidprep.commands.check.findings import KINDS
from vidprep.commands.check.judge import codec_text
from vidprep.commands.check.result import CheckResult

_MAX_CLASSES = 50_000  # more are captions or scores


@dataclass(frozen=True, slots=True)
class Summary:
    """The fields from `frames` to `unindexed` describe the files that open."""

    files: int  # how many were checked
    failed: int  # how many of those failed
    findings: dict[str, int]  # the files with each code, gravest first
    frames: int  # in all
    seconds: float  # of video, in all
    bytes: int  # of the files, in all
    codecs: dict[str, int]  # the files with each codec, commonest first
    sizes: dict[str, int]  # the same for frame sizes
    rates: dict[str, int]  # the same for frame rates
    mean_pictures: float  # that are decoded for a frame drawn from all frames
    max_pictures: int  # the same for the costliest frame
    unindexed: int  # the files without a usable index
    clean: int = 0  # the files with no finding
    #: The items (videos, or rows of a manifest) of the files that pass, by name. "" stands for no subset.
    subsets: dict[str, int] = field(default_factory=dict)
    classes: dict[str, dict[str, int]] = field(default_factory=dict)  # by subset; empty if there are too many


class Totals:
    def __init__(self) -> None:
        self._files = self._failed = self._clean = self._unindexed = 0
        self._frames = self._bytes = self._max_pictures = 0
        self._seconds = self._pictures = 0.0
        self._codes: Counter[str] = Counter()
        self._codecs: Counter[str] = Counter()
        self._sizes: Counter[str] = Counter()
        self._rates: Counter[str] = Counter()
        self._subsets: Counter[str] = Counter()
        self._classes: dict[str, Counter[str]] = {}

    def add(self, result: CheckResult) -> None:
        self._files += 1
        self._failed += result.status == "failed"
        self._clean += not result.findings
        self._codes.update({found.code for found in result.findings})
        for group in result.items:
            count = group.count if result.status == "ok" else 0  # a class that loses all must still show
            self._subsets[group.subset or ""] += count
            for label in group.labels if len(self._classes) <= _MAX_CLASSES else ():
                self._classes.setdefault(label, Counter())[group.subset or ""] += count
        if not result.frames:
            return
        self._frames += result.frames
        self._seconds += result.duration or 0
        self._bytes += result.bytes
        self._codecs[_codec_text(result)] += 1
        self._sizes[f"{result.width}x{result.height}"] += 1
        self._rates[f"{round(result.fps or 0, 2):g}"] += 1
        self._pictures += (result.mean_pictures or 0) * result.frames
        self._max_pictures = max(self._max_pictures, result.max_pictures or 0)
        self._unindexed += not result.indexed

    def summary(self) -> Summary:
        classes = self._classes if len(self._classes) <= _MAX_CLASSES else {}
        return Summary(
            files=self._files,
            failed=self._failed,
            findings={code: self._codes[code] for code in KINDS if self._codes[code]},
            frames=self._frames,
            seconds=self._seconds,
            bytes=self._bytes,
            codecs=dict(self._codecs.most_common()),
            sizes=dict(self._sizes.most_common()),
            rates=dict(self._rates.most_common()),
            mean_pictures=self._pictures / max(1, self._frames),
            max_pictures=self._max_pictures,
            unindexed=self._unindexed,
            clean=self._clean,
            subsets=dict(sorted(self._subsets.items())),
            classes={name: dict(sorted(classes[name].items())) for name in sorted(classes)},
        )


def summarise(results: Iterable[CheckResult]) -> Summary:
    totals = Totals()
    for result in results:
        totals.add(result)
    return totals.summary()


def _codec_text(result: CheckResult) -> str:
    title = codec_text(result.codec or "")
    return title if result.bit_depth == 8 else f"{result.bit_depth}-bit {title}"
