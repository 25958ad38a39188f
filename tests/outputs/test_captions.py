import os
import shutil
from pathlib import Path

import pytest

from tests.output_manifests import read_manifest
from vidprep import api
from vidprep.errors import VidprepWarning
from vidprep.torch import VideoDataset

pytestmark = pytest.mark.filterwarnings("error::vidprep.errors.VidprepWarning")

CAPTIONS = {"a": "A cat, 猫.\nIt sleeps.", "b": '["no", "list"]', "c": "007"}


@pytest.fixture
def captioned(raw):
    (raw / "cat/a.txt").write_text("A cat, 猫.\r\nIt sleeps.\r\n", "utf-8-sig", newline="")
    (raw / "cat/b.txt").write_text(CAPTIONS["b"], "utf-16")
    (raw / "dog/c.txt").write_text("007\n")
    return raw


def captions_of(sources, key="caption"):
    return {Path(each["path"]).stem: each[key] for each in VideoDataset(sources)}


def files_in(folder):
    return {each.stem: each.read_text() for each in Path(folder).rglob("*.txt")}


def statuses(*inputs, **options):
    return [each.status for each in api.transcode(*inputs, **options)]


def test_every_way_of_naming_the_videos_finds_their_captions(captioned):
    Path("list.csv").write_text("path\nraw/cat/a.mp4\nraw/cat/b.mp4\nraw/dog/c.mp4\n")
    everything = sorted(captioned.glob("*/*"))
    for sources in ("raw", "list.csv", sorted(captioned.glob("*/*.mp4")), everything):
        assert captions_of(sources) == CAPTIONS
    assert statuses(everything, "named") == ["ok"] * 3
    api.transcode("list.csv", "listed")
    for folder in ("named", "listed"):
        assert captions_of(folder) == CAPTIONS
        assert captions_of(folder, "label_name") == {"a": "cat", "b": "cat", "c": "dog"}
    api.pack("raw", "shards")
    assert sorted(captions_of("shards").values()) == sorted(CAPTIONS.values())
    api.extract("raw", "frames")
    assert [row["caption"] for row in read_manifest("frames/manifest.jsonl")] == list(CAPTIONS.values())


def test_a_caption_column_outranks_the_files_and_a_manifest_is_no_caption(captioned):
    Path("list.csv").write_text("path,text\nraw/cat/a.mp4,first\nraw/cat/a.mp4,second\n")
    api.transcode("list.csv", "out", write_captions=True)
    assert files_in("out") == {"a": "first"}
    for source in ("list.csv", "out"):
        assert [each["caption"] for each in VideoDataset(source)] == ["first", "second"]
    (captioned / "dog/c.txt").write_text("c.mp4 3\n")
    assert "caption" not in VideoDataset("raw/dog/c.txt")[0]


def test_a_caption_that_cannot_be_read_is_named(captioned):
    (captioned / "cat/a.txt").write_text("A café", "cp1252")
    with pytest.warns(VidprepWarning, match=r"a\.txt: it is not UTF-8 text, so its video has no caption"):
        assert captions_of("raw") == CAPTIONS | {"a": ""}


def test_edits_reach_the_clips_without_encoding_and_pruning_spares_the_users_files(captioned):
    api.transcode("raw", "out", segment="6f", write_captions=True)
    first, second = "_000000-000006", "_000006-000012"
    written = {name + part: text for name, text in CAPTIONS.items() for part in (first, second)}
    assert files_in("out") == captions_of("out") == written
    assert all(captions_of("out", "caption_inherited").values())

    os.rename("raw", "moved")
    Path("moved/cat/a.txt").write_text("edited")
    Path("moved/cat/b.txt").unlink()
    Path(f"out/dog/c{second}.txt").write_text("mine")
    with pytest.warns(VidprepWarning, match=rf"c{second}\.txt: vidprep did not write it, or it was edited"):
        assert statuses("moved", "out", segment="6f") == ["skipped"] * 3
    kept = {f"a{first}": "edited", f"a{second}": "edited", f"c{second}": "mine"}
    assert files_in("out") == kept | {f"c{first}": "007"}
    assert captions_of("out") == files_in("out") | {f"b{first}": "", f"b{second}": ""}
    assert captions_of("out", "caption_inherited")[f"c{second}"] is False

    shutil.rmtree("moved/dog")
    api.transcode("moved", "out", segment="6f", prune=True)
    assert files_in("out") == kept


def test_a_users_file_is_neither_replaced_nor_taken_over(captioned):
    Path("out/cat").mkdir(parents=True)
    Path("out/cat/a.txt").write_text("mine")
    Path("out/cat/b.txt").write_text(CAPTIONS["b"])  # as a killed run leaves it
    (captioned / "dog/c.txt").unlink()
    api.transcode("raw", "out", write_captions=True, dry_run=True)
    with pytest.warns(VidprepWarning) as caught:
        api.transcode("raw", "out", write_captions=True, overwrite=True)
    assert [Path(each.message.path).name for each in caught] == ["a.txt", "c.mp4"]
    assert files_in("out") == {"a": "mine", "b": CAPTIONS["b"]}
    assert ["caption_crc" in row for row in read_manifest("out/manifest.jsonl")] == [False, True, False]

    os.rename("raw/cat/a.mp4", "raw/cat/a.mov")
    with pytest.warns(VidprepWarning, match="stays as it is"):
        api.transcode("raw/cat/a.mov", "raw/cat", write_captions=True)
    assert "caption_crc" not in next(read_manifest("raw/cat/manifest.jsonl"))


def test_in_a_store_only_listed_captions_cost_a_request(raw, bucket):
    def caption_requests():
        return {each.key for each in bucket.requests if each.key.endswith(".txt")}

    for path in raw.glob("*/*"):
        bucket.put(f"raw/{path.relative_to(raw)}", path)
    bucket.put("raw/cat/README.txt", b"no caption")
    source, output = f"{bucket.url}/raw", f"{bucket.url}/out"
    api.transcode(source, output)
    assert "caption" not in VideoDataset([source, output])[0]
    assert not caption_requests()

    bucket.put("raw/cat/a.txt", b"a cat")
    assert captions_of(source) == {"a": "a cat", "b": "", "c": ""}
    assert caption_requests() == {"raw/cat/a.txt"}
    with pytest.warns(VidprepWarning, match="no caption to write"):
        assert statuses(source, output, write_captions=True) == ["skipped"] * 3
    assert bucket.get("out/cat/a.txt") == b"a cat"
    bucket.put("out/dog/c.txt", b"a dog")
    assert captions_of(output) == {"a": "a cat", "b": "", "c": "a dog"}
    bucket.delete("raw/cat/a.mp4")
    api.transcode(source, output, prune=True)
    assert [each for each in bucket.keys() if each.startswith("out/") and ".txt" in each] == ["out/dog/c.txt"]  # noqa: SIM118


@pytest.mark.parametrize("text", ["0 0.5 .5 0.25 1e-2\n", "frame,x,y\n1,2,3\n2,4,6\n3,6,9\n", "1\n1\n2\n2\n"])
def test_boxes_and_labels_of_frames_are_no_captions(captioned, text):
    (captioned / "cat/a.txt").write_text(text)
    (captioned / "cat/b.txt").write_text("She counts 1, 2, 3, 4.")
    (captioned / "dog/c.txt").write_text("")
    with pytest.warns(VidprepWarning, match=r"a\.txt: it is a table of numbers"):
        assert captions_of("raw") == {"a": "", "b": "She counts 1, 2, 3, 4.", "c": ""}


def test_manifests_that_are_named_after_their_videos_stay_manifests(raw):
    (raw / "cat/a.txt").write_text("a.mp4 3\n")
    (raw / "cat/b.txt").write_text("b.mp4 4\n")
    assert captions_of(["raw/cat/a.txt", "raw/cat/b.txt"], "label") == {"a": 3, "b": 4}
    assert "caption" not in VideoDataset("raw")[0]


def test_a_users_column_of_caption_sources_keeps_its_name(raw):
    Path("list.csv").write_text("path,caption,caption_source\nraw/cat/a.mp4,A cat.,human\n")
    api.transcode("list.csv", "out")
    assert captions_of("out", "caption_source") == {"a": "human"}


def test_in_a_store_named_videos_have_their_captions(raw, bucket):
    for name in ("a", "b"):
        bucket.put(f"raw/{name}.mp4", raw / f"cat/{name}.mp4")
    bucket.put("raw/b.txt", b"a cat")
    bucket.put("list.csv", b"path\nraw/a.mp4\nraw/b.mp4\n")
    api.pack([f"{bucket.url}/raw/{name}.mp4" for name in "ab"], "shards")
    for source in ("shards", f"{bucket.url}/list.csv"):
        assert captions_of(source) == {"a": "", "b": "a cat"}


def test_caption_files_redo_no_finished_work(raw):
    def run(**options):
        results = [*api.transcode("raw", "out", **options), *api.extract("raw", "frames")]
        return {each.status for each in [*results, *api.pack("raw", "loose"), *api.pack("out", "shards")]}

    assert run() == {"ok"}
    for note in Path().glob("*/.vidprep/*.tar.note"):  # as the first release wrote them
        note.write_text(note.read_text().replace(',"caption_files":true', ""))
    (raw / "cat/a.txt").write_text("A cat.")
    with pytest.warns(VidprepWarning) as caught:
        assert run(write_captions=True) == {"skipped"}
    assert sum("--overwrite to pack it again" in str(each.message) for each in caught) == 2

    with pytest.warns(VidprepWarning, match="made again"):
        api.pack("out", "shards", overwrite=True)
    assert captions_of("shards") == {"a": "A cat.", "b": "", "c": ""}
    Path("out/cat/b.txt").write_text("Another.")
    with pytest.warns(VidprepWarning, match="made again"):
        api.pack("out", "shards")
    assert captions_of("shards")["b"] == "Another."
