"""`tradeoff`: size against read cost, measured on a sample of the user's videos at equal quality."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping

from vidprep.advise.comparison import Comparison
from vidprep.advise.measure.budget import DEFAULT_BUDGET, SHARE_FOR_ALL, share_for_searching
from vidprep.advise.measure.candidates import gather_candidates
from vidprep.advise.measure.results import Demands, compare
from vidprep.advise.measure.search import DEFAULT_QUALITY, parse_target
from vidprep.advise.measure.study import Method, Step, open_study
from vidprep.advise.report.page import check_report_path, write_report
from vidprep.advise.sources import find_videos, with_sizes
from vidprep.batch.inputs import Manifests, Paths, open_lists
from vidprep.batch.lists.places import place_of
from vidprep.encode.profile import Profile
from vidprep.encode.program import settle_encoder
from vidprep.errors import UsageError
from vidprep.hardware import resolve_gpus
from vidprep.index.store import resolve_index_dir
from vidprep.read.patterns import Pattern, parse_pattern
from vidprep.storage.source import StrPath
from vidprep.text import parse_seconds


def tradeoff(
    inputs: Paths = (),
    *,
    manifest: Manifests = (),
    profiles: Iterable[StrPath | Profile] = (),
    gops: Iterable[int] = (),
    codecs: Iterable[str] = (),
    with_defaults: bool = False,
    overrides: Mapping[str, object] | None = None,
    quality: str = DEFAULT_QUALITY,
    pattern: str | Pattern = "frame",
    gpu: str | Iterable[str] | None = None,
    samples_per_second: float | None = None,
    price_per_tb: float | None = None,
    report: StrPath | None = None,
    budget: str | float = DEFAULT_BUDGET,
    segments: int | None = None,
    seed: int = 0,
    root: StrPath | None = None,
    jobs: int | None = None,
    cache_dir: StrPath | None = None,
    index_dir: StrPath | None = None,
    ffmpeg: StrPath | None = None,
    on_progress: Callable[[Step], None] = lambda step: None,
) -> Comparison:
    """Encodes a sample of the inputs with each candidate, and projects size and read cost to all of them.

    The arguments are those of `vidprep tradeoff`. Nothing is written beside the inputs.
    """
    for name, value in (("samples_per_second", samples_per_second), ("price_per_tb", price_per_tb)):
        if value is not None and not 0 <= value < float("inf"):
            raise UsageError(f"{name}={value} is not valid; give a number from 0")
    method = Method(
        target=parse_target(quality),
        pattern=parse_pattern(pattern) if isinstance(pattern, str) else pattern,
        budget_seconds=parse_seconds(budget, "--budget"),
        seed=seed,
        segments=segments,
        jobs=jobs,
        cache_dir=cache_dir,
        index_dir=resolve_index_dir(index_dir),
        ffmpeg=os.fspath(ffmpeg) if ffmpeg else None,
        on_progress=on_progress,
    )
    if method.target and "crf" in map(str.lower, overrides or {}):
        raise UsageError(f"the CRF is searched to meet {method.target}; to set it, add --quality profile")
    demands = Demands(resolve_gpus(gpu).gpus if gpu else (), samples_per_second, price_per_tb)
    if report is not None:
        check_report_path(place_of(report))
    named = [profiles] if isinstance(profiles, str | os.PathLike | Profile) else profiles
    candidates = gather_candidates(named, gops, codecs, overrides or {}, with_defaults=with_defaults)
    encodings = [settle_encoder(each, ffmpeg) for each in candidates]
    items, has_clips = find_videos(inputs, open_lists(manifest, root), root)
    with open_study(with_sizes(items), candidates, dataclasses.replace(method, has_clips=has_clips)) as study:
        study.search(encodings, study.at(share_for_searching(candidates)))
        reads = study.time_reads(study.at(SHARE_FOR_ALL))
        comparison = Comparison.of(study, compare(study, reads, demands))
        if report is not None:
            on_progress(Step("Drawing the report", 0, 1))
            write_report(place_of(report), comparison, study)
    return comparison
