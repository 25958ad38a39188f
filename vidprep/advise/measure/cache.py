"""Keeps trial encodes between runs. Anything in it may be deleted at any time between them."""

import contextlib
import dataclasses
import json
import os
import re
from pathlib import Path

from vidprep.advise.measure.reference import TrialTask
from vidprep.advise.measure.trials import Trial
from vidprep.errors import UsageError
from vidprep.media.quality import FrameScores
from vidprep.storage.atomic import write_atomically
from vidprep.storage.locations import StrPath, is_url, location_of

MAX_CACHE_BYTES = 4 * 10**9

_OUR_NAMES = re.compile(r"[0-9a-f]{32}\.(json|mkv|mp4|npz|vpidx)")


def cache_folder(chosen: StrPath | None) -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vidprep"
    folder = location_of(chosen or os.environ.get("VIDPREP_CACHE_DIR") or usual)
    if is_url(folder):
        raise UsageError(
            f"--cache-dir {folder}: trial encodes are timed where they lie", "give a local folder"
        )
    return Path(folder).absolute() / "trials"


def cached_trial(task: TrialTask) -> Trial | None:
    video, facts = task.video_path, task.video_path.with_suffix(".json")
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        fields = json.loads(facts.read_bytes())
        if fields.pop("video_bytes") == video.stat().st_size:
            inputs = [task.inputs_path] if task.framing and task.framing.drift_step else []
            for path in (video, facts, *inputs):
                os.utime(path)  # for `prune`, and to fail if that has removed one
            return Trial(**fields | {"size": tuple(fields["size"]), "scores": FrameScores(*fields["scores"])})
    return None


def remember_trial(task: TrialTask, trial: Trial) -> None:
    fields = {**dataclasses.asdict(trial), "video_bytes": task.video_path.stat().st_size}
    write_atomically(task.video_path.with_suffix(".json"), json.dumps(fields).encode())


def prune(folder: Path, max_bytes: int = MAX_CACHE_BYTES) -> None:
    """Removes what was used longest ago."""
    with contextlib.suppress(FileNotFoundError):  # another process is at it
        files = [(each.stat(), each) for each in folder.rglob("*") if _OUR_NAMES.fullmatch(each.name)]
        for status, path in sorted(files, key=lambda each: -each[0].st_mtime):
            max_bytes -= status.st_size
            if max_bytes < 0:
                path.unlink()
