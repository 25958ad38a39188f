"""The decisions, on items that have no files."""

import contextlib
import random
from fractions import Fraction

import pytest

from vidprep.commands.pack.grouping import parse_grouping
from vidprep.commands.pack.items import Found, PackItem
from vidprep.commands.pack.layout import Layout, Sizing
from vidprep.commands.pack.names import group_name
from vidprep.commands.pack.schema import conformed, schema_of
from vidprep.commands.pack.worklist import Worklist
from vidprep.datasets.items import Input
from vidprep.datasets.manifests import Span
from vidprep.errors import UsageError, VidprepWarning

MB = 10**6


def dealt(items, shard_bytes=None, shards=None, seed=0):
    with contextlib.closing(Worklist()) as worklist:
        worklist.fill(
            Found(PackItem(place, Input(name, name, size), **more))
            for place, (name, size, more) in enumerate(items)
        )
        layout = Layout(worklist, lambda item: [], Sizing(shard_bytes, shards, seed), "tar")
        return {each.name: each.items for each in layout.shards()}


def keys(shards):
    return {name: [each.key for each in items] for name, items in shards.items()}


def loads(shards):
    return [sum(each.input.size_bytes for each in items) for items in shards.values()]


@pytest.fixture(scope="module")
def skewed():
    draw = random.Random(0)
    return [(f"{n:04d}.mp4", int(draw.lognormvariate(14, 1.2)), {}) for n in range(400)]


def test_shards_are_balanced_and_within_their_size(skewed):
    sizes = loads(dealt(skewed, shards=7))
    assert len(sizes) == 7
    assert max(sizes) < 1.01 * min(sizes)
    sizes = loads(dealt(skewed, 100 * MB))
    assert max(sizes) <= 100 * MB
    assert len(sizes) <= sum(sizes) // (100 * MB) + 2


def test_a_video_over_the_size_is_alone_and_does_not_thin_the_rest():
    shards = dealt([("big.mp4", 900 * MB, {}), *((f"{n}.mp4", MB, {}) for n in range(9))], 10 * MB)
    assert sorted(loads(shards)) == [9 * MB, 900 * MB]


def test_the_seed_decides_and_the_order_of_inputs_does_not(skewed):
    first = keys(dealt(skewed, shards=4))
    assert keys(dealt(skewed[::-1], shards=4)) == first
    other = keys(dealt(skewed, shards=4, seed=1))
    for name, own in first.items():
        assert own != sorted(own)
        assert len(set(own) & set(other[name])) < len(own) / 2


def test_subsets_share_the_shards_by_size():
    items = [(f"{n}.mp4", MB, {"labels": {"subset": "Train" if n < 30 else "test"}}) for n in range(40)]
    assert list(dealt(items, shards=4)) == ["test-000000.tar", *(f"train-00000{n}.tar" for n in range(3))]
    with pytest.raises(UsageError, match="give 2 or more"):
        dealt(items, shards=1)
    with pytest.warns(VidprepWarning, match="only 40"):
        assert len(dealt(items, shards=50)) == 40


def test_keys_are_safe_and_unique():
    names = [
        "a.mp4",
        "a.mkv",
        "A.mp4",
        "a_0001.mp4",
        "x.y/b.c.mp4",
        "__d__.mp4",
        "猫.mp4",
        "犬.mp4",
        "\udcff.mp4",
    ]
    items = [(each, 1, {}) for each in [*names, "z" * 250 + ".mp4"]]
    items += [("r.mp4", 1, {"span": Span(Fraction(start), None)}) for start in (10, 2)]

    def by_item(items):
        return {(e.name, e.span and e.span.start): e.key for e in dealt(items, shards=1)["shard-000000.tar"]}

    found = by_item(items)
    assert found == by_item(items[::-1])
    assert len({each.lower() for each in found.values()}) == len(items)
    assert all(each.isascii() and "." not in each and len(each) < 220 for each in found.values())
    assert [found[name, None] for name in names[3:6]] == ["a_0001", "x_y/b_c", "d__"]
    assert (found["r.mp4", 2], found["r.mp4", 10]) == ("r_0000", "r_0001")


@pytest.mark.parametrize(
    ("text", "values", "buckets"),
    [
        ("x", ["cat", None, 3], ["cat", "none", "3"]),
        ("x", [8, 16], ["8", "16"]),
        ("x", [0.3, 2.0, 3.9, 0], ["0.25to0.5", "2to4", "2to4", "upto0"]),
        ("x", range(64, 128), ["64to128"] * 64),
        ("x:each", range(64), list(map(str, range(64)))),
        ("x:5,2.5", [1, 2.5, 5], ["under2.5", "2.5to5", "from5"]),
        ("x:1kB", [999, 1000], ["under1000", "from1000"]),
    ],
)
def test_buckets(text, values, buckets):
    grouping = parse_grouping(text, ["x"]).suited_to(values)
    assert list(map(grouping.bucket, values)) == buckets


@pytest.mark.parametrize(
    ("text", "cause"), [("durration", "'duration'"), ("x:a", "like"), ("x:1", "no number")]
)
def test_wrong_groupings(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse_grouping(text, ["x"]).suited_to(["word"])


def test_a_group_is_not_named_like_a_split():
    assert group_name("train", [("label", "crash test"), ("x", "-1.5")]) == "train-label=crash_Test-x=m1p5"


def test_every_row_gets_one_schema():
    rows = [
        {"label": 1, "score": 1, "box": [1, 2], "tags": [], "id": 7, "same": {"a": 1}},
        {"score": 0.5, "box": [0.5], "tags": ["a"], "id": "x", "same": {"a": 2}, "rare": 2},
    ]
    first, second = (conformed(each, schema_of(rows)) for each in rows)
    assert {key: repr((first[key], second[key])) for key in first} == {
        "box": "([1.0, 2.0], [0.5])",
        "id": "('7', 'x')",
        "label": "(1, -1)",
        "rare": "('', '2')",
        "same": "({'a': 1}, {'a': 2})",
        "score": "(1.0, 0.5)",
        "tags": """('[]', '["a"]')""",
    }
