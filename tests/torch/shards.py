"""Packs rows as docs/shard-format.md says, with no part of the `pack` command, and makes up large tables."""

import contextlib
import io
import json
import os
import tarfile
from pathlib import Path

import vidprep
from vidprep.datasets.catalog.rows import find_rows
from vidprep.datasets.clips import frames_in
from vidprep.index.file_format import serialise
from vidprep.index.lookup import find_index
from vidprep.read.video import index_behind
from vidprep.shards.members import Member, Sample, own_fields, tail_member, whole_member
from vidprep.shards.table import Table
from vidprep.shards.writing import write_table
from vidprep.storage.fingerprint import fingerprint
from vidprep.storage.source import open_source


def pack(sources, folder, shards=2, with_indexes=True):
    rows = list(find_rows(sources, None, None))
    top = os.path.commonpath([os.path.dirname(row.path) for row in rows])
    folder.mkdir(parents=True, exist_ok=True)
    samples = {}
    for shard in range(shards):
        with tarfile.open(folder / f"{shard}.tar", "w") as tar:
            for place in reversed(range(shard, len(rows), shards)):
                name = os.path.relpath(rows[place].path, top)
                samples[place] = _add_sample(tar, f"{place:06d}", name, rows[place], with_indexes)
    write_table(str(folder), (samples[place] for place in range(len(rows))))
    return folder


def repeat(folder, count):
    """Replaces the table by one of `count` samples that goes round the real ones."""
    table = Table(str(folder))
    real = [table[number] for number in range(len(table))]
    real = [
        (
            each,
            json.loads((folder / each.shard).read_bytes()[each.json.offset_bytes :][: each.json.size_bytes]),
        )
        for each in real
    ]
    write_table(str(folder), (real[number % len(real)] for number in range(count)))


def _add_sample(tar, key, name, row, with_indexes):
    def add(extension, data, describe):
        info = tarfile.TarInfo(f"{key}.{extension}")
        info.size = len(data)
        tar.addfile(info, io.BytesIO(data))
        return describe(tar.offset - len(data) - -len(data) % 512, data)

    path, index = Path(row.path), None
    if path.is_dir():
        facts = json.loads((path / ".vidprep.json").read_text())["facts"]
        images = [add(each.name, each.read_bytes(), whole_member) for each in sorted(path.glob("0*"))]
        video = Member(images[0].offset_bytes, sum(images[-1][:2]) - images[0].offset_bytes, 0)
        own = own_fields(key, name, images, facts["image_numbers"], facts["image_times"])
    else:
        video = add(path.suffix[1:], path.read_bytes(), tail_member)
        own = own_fields(key + path.suffix, name)
    with contextlib.closing(open_source(path)) as source, vidprep.open(path) as reader:
        if with_indexes and not find_index(source):
            index = add("vpidx", serialise(index_behind(reader), fingerprint(source)), tail_member)
        count = len(frames_in(row.span, index_behind(reader), row.path))
        fields = row.labels | own
        labels = add("json", json.dumps(fields).encode(), whole_member)
        return Sample(Path(tar.name).name, video, labels, index, row.span, count, count / reader.fps), fields
