"""Extracts one video's frames inside a worker. Each folder is filled under a temporary name first."""

import contextlib
import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from vidprep.commands.extract import uploads
from vidprep.commands.extract.images import WRITERS
from vidprep.commands.extract.request import ExtractOptions
from vidprep.datasets.clips import frames_in
from vidprep.datasets.inputs import Input
from vidprep.datasets.manifests import Span
from vidprep.datasets.naming import clip_name
from vidprep.errors import VidprepError
from vidprep.jobs.worker import Reporter
from vidprep.outputs.frame_folders import Note, finished_facts, image_names, write_note
from vidprep.outputs.ownership import path_digest, source_version
from vidprep.outputs.staging import alive, claim_output_folder
from vidprep.read.sources import Watched, source_facts, watched_source
from vidprep.read.video import Video, index_behind
from vidprep.storage.atomic import output_errors, publish_folder
from vidprep.storage.fingerprint import fingerprint
from vidprep.storage.locations import is_url, join


@dataclass(frozen=True, slots=True)
class ExtractTask:
    item: Input
    folder: str
    name: str  # of the whole video's folder; those of its clips follow from it
    spans: list[Span | None]
    options: ExtractOptions
    overwrite: bool


@dataclass(frozen=True, slots=True)
class Extracted:
    """One folder, or the failure to make it."""

    name: str
    facts: Note = field(default_factory=dict)  # for the manifest
    error: VidprepError | None = None
    was_done: bool = False


def extract_one(task: ExtractTask, report: Reporter) -> list[Extracted]:
    """One for each of the task's spans."""
    with watched_source(task.item.path, report) as source:
        origin = {
            "source_fingerprint": fingerprint(source),
            "source_path_digest": path_digest(task.item.path),
            "settings": task.options.settings(),
        }
        is_whole = task.spans == [None]
        if is_whole and (done := _finished(task, task.name, source, origin)):  # without scanning the video
            return [done]
        with task.options.open(source, None if is_whole else task.folder) as video:
            return [_attempt(task, place, source, video, origin, report) for place in range(len(task.spans))]


def _attempt(
    task: ExtractTask, place: int, source: Watched, video: Video, origin: Note, report: Reporter
) -> Extracted:
    name, span, options = task.name, task.spans[place], task.options
    try:
        within = frames_in(span, index_behind(video), video.path)
        name = clip_name(name, within, is_folder=True) if span else name
        folder, numbers = join(task.folder, name), sorted(set(options.selection.pick(video, within)))
        names = image_names(numbers, len(video), options.format)
        with claim_output_folder(folder) as temporary:
            # A store has no lock to wait for, so a folder that was looked into is still as it was.
            if (task.spans != [None] or not is_url(folder)) and (
                done := _finished(task, name, source, origin)
            ):
                return done
            source.download_unless_few(index_behind(video), numbers)
            with contextlib.closing(video.stream(frames=numbers)) as frames:
                for count, (image, pixels) in enumerate(zip(names, frames, strict=True)):
                    WRITERS[options.format](temporary / image, pixels, options.quality)
                    report((place + count / len(names)) / len(task.spans))
            facts = {
                "frames": len(numbers),
                "width": video.width,
                "height": video.height,
                "bytes": sum((temporary / each).stat().st_size for each in names),
                "source_fingerprint": origin["source_fingerprint"],
                "fingerprint": _digest([origin["source_fingerprint"], origin["settings"], name]),
                **source_facts(index_behind(video), within),
                "image_numbers": numbers,
                "image_times": video.times_of(numbers).tolist(),
            }
            write_note(temporary, origin, facts)
            if not is_url(folder):
                publish_folder(temporary, Path(folder))
                return Extracted(name, facts | _versions(source))
            with alive(report):
                found = uploads.look_into(folder, origin, overwrite=task.overwrite)
                if found.facts:  # by another run of this task, meanwhile
                    return Extracted(name, found.facts | _versions(source, found.note_version), was_done=True)
                version = uploads.upload_folder(temporary, names, folder, found, origin)
            return Extracted(name, facts | _versions(source, version))
    except VidprepError as error:
        return Extracted(name, error=error)


def _finished(task: ExtractTask, name: str, source: Watched, origin: Note) -> Extracted | None:
    folder, version = join(task.folder, name), None
    if is_url(folder):
        facts, _, version = uploads.look_into(folder, origin, overwrite=task.overwrite)
    else:
        with output_errors(folder):
            facts = finished_facts(Path(folder), origin, overwrite=task.overwrite)
    return Extracted(name, facts | _versions(source, version), was_done=True) if facts else None


def _versions(source: Watched, note_version: str | None = None) -> Note:
    """For the row alone: a copy of the folder, or of its source, has other ones."""
    of_output = {"output_version": note_version} if note_version else {}
    return source_version(source.size_bytes, source.version) | of_output


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
