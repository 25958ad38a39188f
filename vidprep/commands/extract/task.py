"""Extracts one video's frames inside a worker. Each folder is staged, and then committed whole."""

import contextlib
from dataclasses import dataclass

from vidprep.commands.extract.images import WRITERS
from vidprep.commands.extract.request import ExtractOptions
from vidprep.datasets.clips import frames_in
from vidprep.datasets.items import Input
from vidprep.datasets.naming import clip_name
from vidprep.errors import VidprepError
from vidprep.jobs.worker import Reporter
from vidprep.outputs.frames import FrameFolders
from vidprep.outputs.identity import SourceIdentity
from vidprep.outputs.output import Output, Target
from vidprep.read.sources import Watched, source_facts, watched_source
from vidprep.read.video import Video, index_behind
from vidprep.storage.atomic import claim_folder
from vidprep.storage.fingerprint import json_digest
from vidprep.storage.locations import is_url

_LEAST_DIGITS = 6


@dataclass(frozen=True, slots=True)
class ExtractTask:
    input: Input
    target: Target
    options: ExtractOptions


def extract_one(task: ExtractTask, report: Reporter) -> list[list[Output]]:
    """For each of the target's spans, its one folder."""
    target = task.target
    with watched_source(task.input.path, report) as source:
        identity, is_whole = SourceIdentity(source), target.spans == [None]
        if is_whole and (done := _finished(task, target.name, identity)):  # without scanning the video
            return [[done]]
        clips_in = None if is_whole or task.options.dry_run else target.folder
        with task.options.open(source, clips_in) as video:
            places = range(len(target.spans))
            return [[_attempt(task, place, source, identity, video, report)] for place in places]


def _attempt(
    task: ExtractTask, place: int, source: Watched, identity: SourceIdentity, video: Video, report: Reporter
) -> Output:
    target, options, index = task.target, task.options, index_behind(video)
    name, span, dtype = target.name, target.spans[place], options.dtype_for(index.info.appearance)
    settings = options.settings(dtype)
    is_grey = (options.format, dtype, index.info.appearance.chroma) == ("png", "uint16", "gray")
    try:
        within = frames_in(span, index, video.path)
        name = clip_name(name, within, is_folder=True) if span else name
        numbers, location = options.selection.pick_distinct(video, within), target.location(name)
        facts = {"frames": len(numbers), "width": video.width, "height": video.height}
        if options.dry_run:
            return _finished(task, name, identity) or Output(name, facts)
        with claim_folder(location) as staged:
            if done := _finished(task, name, identity):  # perhaps by another process, while we waited
                return done
            source.download_unless_few(index, numbers)
            digits = max(_LEAST_DIGITS, len(str(len(video) - 1)))
            with contextlib.closing(video.stream(frames=numbers)) as frames:
                for count, (number, pixels) in enumerate(zip(numbers, frames, strict=True)):
                    image = staged / f"{number:0{digits}d}.{options.format}"
                    WRITERS[options.format](image, pixels[..., 0] if is_grey else pixels, options.quality)
                    report((place + count / len(numbers)) / len(target.spans))
            content = identity.for_output().get("source_digest", identity.fingerprint)
            recorded = facts | {
                "bytes": sum(each.stat().st_size for each in staged.iterdir()),
                "source_fingerprint": identity.fingerprint,
                "fingerprint": json_digest([content, settings, name]),
                **source_facts(index, within),
                "image_numbers": numbers,
                "image_times": video.times_of(numbers).tolist(),
            }
            with report.keep_alive():
                if is_url(location) and (done := _finished(task, name, identity)):  # a store has no lock
                    return done
                return Output(name, FrameFolders().commit(staged, target, name, identity, settings, recorded))
    except VidprepError as error:
        return Output(name, error=error)


def _finished(task: ExtractTask, name: str, identity: SourceIdentity) -> Output | None:
    facts = FrameFolders().finished(task.target, name, identity, task.options.accepted_settings())
    return Output(name, facts, was_done=True) if facts else None
