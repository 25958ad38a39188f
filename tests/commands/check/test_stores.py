"""Checking objects, and a share of the inputs."""

import json
import shutil

from tests.commands.check.verdicts import codes, flip_bit, only, packet_ranges
from vidprep import api


def test_objects_are_compared_with_their_sidecars_and_with_each_other(hard_input, bucket, tmp_path):
    video = shutil.copy(hard_input("baseline_cfr.mp4"), tmp_path / "a.mp4")
    api.index(video)
    for name in ("a.mp4.vpidx", "c.mp4.vpidx"):
        bucket.put(name, tmp_path / "a.mp4.vpidx")
    for name in ("a.mp4", "b.mp4"):
        bucket.put(name, video)
    offset, size = packet_ranges(video)[0]
    flip_bit(video, offset + size // 2)  # which the fingerprint sees, so the reader passes the index over
    bucket.put("c.mp4", video)
    before = bucket.keys()

    sound, copy, changed, missing = api.check([bucket.url, f"{bucket.url}/gone.mp4"], jobs=1)
    assert (codes(sound), sound.indexed, sound.frames) == ({"duplicated"}, True, 100)
    assert (only(copy, "duplicate").other, copy.indexed) == (f"{bucket.url}/a.mp4", False)
    assert only(changed, "changed").frames[0][0] == 0
    assert codes(missing) == {"unreadable"}
    assert bucket.keys() == before


def test_a_signed_query_reaches_no_result_or_step(hard_input, bucket):
    bucket.put("a.mp4", hard_input("width_166.mp4"))
    report = api.check(bucket.http("a.mp4"))
    assert (report[0].status, codes(report[0])) == ("ok", set())
    assert "Signature" not in json.dumps([report[0].to_json(), report.steps]) + repr(report)


def test_parts_share_the_files_out_and_find_duplicates_within_themselves(hard_input, tmp_path):
    paths = [str(shutil.copy(hard_input("width_166.mp4"), tmp_path / f"{name}.mp4")) for name in "abcdefgh"]
    checked = []
    for number in range(2):
        seen = []
        report = api.check(tmp_path, part=f"{number}/2", jobs=1, keep_results=False, on_result=seen.append)
        assert report == []
        assert [each.input for each in seen] == sorted(each.input for each in seen)
        assert report.summary.files == len(seen)
        assert report.summary.findings == {"duplicate": len(seen) - 1, "duplicated": 1}
        assert all(f"--part {number}/2" in each.command for each in report.steps)
        assert report.steps[1].command.endswith(f"> good-{number}.txt")
        checked += [each.input for each in seen]
    assert sorted(checked) == paths


def test_an_outage_is_no_verdict_on_a_video_or_its_index(hard_input, bucket, monkeypatch):
    monkeypatch.setenv("VIDPREP_RETRIES", "0")
    for name in "abcd":
        bucket.put(f"{name}.mp4", hard_input("width_166.mp4"))
    bucket.inject("503", times=None, key="c.mp4")
    bucket.inject("503", times=None, method=None, key="d.mp4.vpidx")
    bucket.inject("503", key="a.mp4")  # while duplicates are looked for
    report = api.check(bucket.url, jobs=1)
    assert [codes(each) for each in report] == [{"duplicated"}, {"duplicate"}] + [{"unreachable"}] * 2
    assert [each.command for each in report.steps] == [f"vidprep check {bucket.url}"]
