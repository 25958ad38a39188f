import tracemalloc
from fractions import Fraction

import pytest

from vidprep.datasets.manifests import Span
from vidprep.errors import IndexFormatError
from vidprep.shards import summary, writing
from vidprep.shards.layout import TABLE_NAME
from vidprep.shards.members import Member, Sample
from vidprep.shards.table import Subset, Table, is_table
from vidprep.shards.writing import write_table

PLAIN = Sample("a/\udcff é.tar", Member(512, 70_000, 2**32 - 1), Member(80_000, 9, 1), None, None, 25, 1.0)
SAMPLES = [
    (PLAIN, {"label": "cat", "subset": "Train", "score": 1}),
    (PLAIN._replace(span=Span(Fraction(1, 3), None), index=Member(2**40, 7, 7)), {"subset": "train"}),
    (PLAIN._replace(shard="b.tar", span=Span(Fraction(0), Fraction(9), "frames")), {"label": 3}),
]


def test_a_table_gives_back_what_was_written(tmp_path, bucket):
    for folder in (str(tmp_path), f"{bucket.url}/packed"):
        assert write_table(folder, iter(SAMPLES), {"seed": 1}) == 3
        table = Table(folder)
        assert [table[number] for number in range(len(table))] == [sample for sample, _ in SAMPLES]
        assert (table.note, [table.shard_name(0), table.shard_name(1)]) == (
            {"seed": 1},
            [PLAIN.shard, "b.tar"],
        )
        columns = {"label": ["missing", "text"], "subset": ["text"], "score": ["missing", "whole"]}
        assert table.subsets == [
            Subset("train", 2, ["cat"], columns),
            Subset(None, 1, [3], {"label": ["whole"]}),
        ]
    assert bucket.get(f"packed/{TABLE_NAME}") == (tmp_path / TABLE_NAME).read_bytes()


def test_any_change_to_a_table_is_noticed(tmp_path):
    write_table(str(tmp_path), SAMPLES)
    path = tmp_path / TABLE_NAME
    whole = path.read_bytes()
    changed = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(-2, -len(whole), -7)]
    for data in (b"", whole[:-1], whole[1:], *changed):
        path.write_bytes(data)
        with pytest.raises(IndexFormatError):
            Table(str(tmp_path))
    path.write_bytes(whole[:-12] + b"\2" + whole[-11:])
    assert is_table(str(path))
    with pytest.raises(IndexFormatError, match="format 2; upgrade"):
        Table(str(tmp_path))


def test_a_failed_write_keeps_the_old_table(tmp_path):
    write_table(str(tmp_path), SAMPLES)
    with pytest.raises(IndexError):
        write_table(str(tmp_path), (SAMPLES[number] for number in range(4)))
    assert (len(Table(str(tmp_path))), [each.name for each in tmp_path.iterdir()]) == (3, [TABLE_NAME])


def test_the_writers_memory_does_not_grow(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_ROWS_AT_ONCE", 100)
    monkeypatch.setattr(summary, "MOST_LISTED_NUMBERS", 100)

    def peak_bytes(count):
        tracemalloc.start()
        try:
            write_table(str(tmp_path), ((PLAIN, {"label": number / 7}) for number in range(count)))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(500) + 30_000 > peak_bytes(5000)
