import json
import os
import pickle
import shutil
from pathlib import Path

import av
import pytest

import vidprep
from tests.cli_runs import files_in, json_lines, run
from tests.clips import make_clip, numbers_in
from vidprep import api


@pytest.fixture(autouse=True)
def _raw(hard_input, tmp_path, monkeypatch):
    (tmp_path / "raw").mkdir()
    shutil.copy(hard_input("baseline_cfr.mp4"), tmp_path / "raw" / "a.mp4")
    monkeypatch.chdir(tmp_path)


def test_the_keyframe_table_is_the_containers_and_the_video_is_untouched():
    before = Path("raw/a.mp4").read_bytes()
    (result,) = api.index("raw", export=["keyframes", "torchcodec"])
    with av.open("raw/a.mp4") as container:
        keys = [
            (float(each.pts * each.time_base), each.pos) for each in container.demux() if each.is_keyframe
        ]
    assert result.keyframes == [(pts, offset, round(pts * 25)) for pts, offset in keys]
    assert (result.status, result.frames) == ("ok", 100)
    assert json.loads(Path(result.exports["keyframes"]).read_text())["keyframes"][1]["frame"] == 12
    assert len(json.loads(Path(result.exports["torchcodec"]).read_text())["frames"]) == 100
    assert vidprep.open("raw/a.mp4").is_indexed
    assert Path("raw/a.mp4").read_bytes() == before


def test_only_a_missing_stale_or_damaged_index_is_built():
    assert [api.index("raw")[0].status for _ in range(2)] == ["ok", "skipped"]
    make_clip(Path("raw/a.mp4"), frames=7)
    assert api.index("raw")[0].frames == 7
    with open("raw/a.mp4.vpidx", "r+b") as file:
        file.write(b"\xff" * 20)
    assert api.index("raw")[0].status == "ok"
    assert numbers_in(vidprep.open("raw/a.mp4")) == list(range(7))


def test_an_export_is_replaced_only_if_it_is_of_the_index_that_was_replaced():
    def index(**options):
        return api.index("raw", export=["keyframes", "torchcodec"], **options)[0]

    keyframes, torchcodec = Path("raw/a.mp4.keyframes.json"), Path("raw/a.mp4.torchcodec.json")
    keyframes.write_text("mine")
    refused = index()
    assert (refused.status, keyframes.read_text()) == ("failed", "mine")
    assert "a.mp4.keyframes.json" in refused.error
    assert "--overwrite" in refused.error
    assert vidprep.open("raw/a.mp4").is_indexed
    assert [index(overwrite=True).status, index().status] == ["ok", "skipped"]
    make_clip(Path("raw/a.mp4"), frames=7)
    assert (index().status, len(json.loads(torchcodec.read_text())["frames"])) == ("ok", 7)
    keyframes.write_text(edited := keyframes.read_text() + "\n")
    make_clip(Path("raw/a.mp4"), frames=9)
    assert (index().status, keyframes.read_text()) == ("failed", edited)
    assert len(json.loads(torchcodec.read_text())["frames"]) == 9


def test_an_index_folder_keeps_the_dataset_clean(monkeypatch):
    monkeypatch.setenv("VIDPREP_INDEX_DIR", "indexes")
    (result,) = api.index("raw", export="keyframes")
    assert (files_in("raw"), result.exports) == (["a.mp4"], {"keyframes": "indexes/a.mp4.keyframes.json"})
    assert vidprep.open("raw/a.mp4").is_indexed


def test_a_transcoded_video_needs_no_index_and_keeps_its_origin_if_forced():
    api.transcode("raw", "out", fps=1)
    assert api.index("out")[0].status == "skipped"
    assert not os.path.exists("out/a.mp4.vpidx")
    assert api.index("out", force=True)[0].status == "ok"
    assert vidprep.open("out/a.mp4").source_frames == [0, 25, 50, 75]


def test_a_prefix_gets_its_indexes_and_exports_beside_it_or_in_a_folder_of_the_store(bucket):
    url = bucket.put("raw/sub/a.mp4", make_clip(Path("small.mp4"), frames=7))
    (beside,) = api.index(f"{bucket.url}/raw", export="keyframes")
    assert (beside.input, beside.status, beside.exports) == (
        url,
        "ok",
        {"keyframes": f"{url}.keyframes.json"},
    )
    with vidprep.open(url) as video:
        assert video.is_indexed
        assert numbers_in(video) == list(range(7))
    bucket.delete("raw/sub/a.mp4.vpidx")
    api.index(f"{bucket.url}/raw", export="keyframes", index_dir=f"{bucket.url}/idx")
    assert bucket.get("idx/sub/a.mp4.keyframes.json") == bucket.get("raw/sub/a.mp4.keyframes.json")
    assert vidprep.open(url, index_dir=f"{bucket.url}/idx").is_indexed
    assert not vidprep.open(url).is_indexed


def test_a_scan_takes_few_requests(bucket):
    clip = make_clip(Path("long.mkv"), "-vf", "noise=alls=30:allf=t", "-qp", 8, frames=200)
    (result,) = api.index(bucket.put("a.mkv", clip))
    assert result.frames == 200
    assert sum(each.key == "a.mkv" for each in bucket.requests) < 15


def test_a_web_address_needs_an_index_folder_and_its_signature_is_never_shown(bucket):
    bucket.put("a.mp4", Path("raw/a.mp4"))
    url = bucket.http("a.mp4")
    (refused,) = api.index(url)
    assert refused.status == "failed"
    assert "--index-dir" in refused.error
    done = run("index", url, "--index-dir", "idx", "--export", "keyframes", "--json")
    (result,) = json_lines(done.stdout)
    assert (result["input"], result["frames"]) == (url.partition("?")[0], 100)
    assert result["exports"] == {"keyframes": "idx/a.mp4.keyframes.json"}
    assert b"1 indexed" in done.stderr
    assert b"100 frames" in done.stderr
    assert b"Signature" not in done.stdout + done.stderr + pickle.dumps(refused)


def test_a_part_with_no_video_is_no_error():
    done = run("index", "raw", "--part", "0/1000000")
    assert (done.returncode, done.stdout, files_in("raw")) == (0, b"", ["a.mp4"])
