"""Makes shards, and reads them with no vidprep code."""

import json
import tarfile
from pathlib import Path

from vidprep import api

FIRST_NUMBERS = {
    "train/cat/a.mp4": 0,
    "train/cat/b.v1.2.mp4": 30,
    "train/dog/a.mp4": 60,
    "train/dog/c.mp4": 90,
    "val/cat/d.mp4": 120,
    "val/dog/e.mp4": 150,
}


def pack(inputs, output, **options):
    return api.pack(inputs, output, **{"shards": 3, "jobs": 1} | options)


def samples_in(shard):
    """By key, in their order: the members by their suffixes."""
    samples = {}
    with tarfile.open(shard) as tar:
        for member in tar:
            key, _, suffix = member.name.partition(".")
            data = tar.extractfile(member).read()
            samples.setdefault(key, {})[suffix] = json.loads(data) if suffix == "json" else data
    return samples


def all_samples(folder):
    return {key: each for shard in sorted(folder.glob("*.tar")) for key, each in samples_in(shard).items()}


def contents(folder, pattern="*"):
    return {each.name: each.read_bytes() for each in Path(folder).glob(pattern) if each.is_file()}


def writes(folder):
    """Changes whenever a file is written again."""
    files = (each for each in Path(folder).rglob("*") if each.is_file())
    return {str(each.relative_to(folder)): (each.stat().st_ino, each.stat().st_mtime_ns) for each in files}


def statuses(results):
    return [each.status for each in results]
