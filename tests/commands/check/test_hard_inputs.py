"""Each awkward file gets exactly the findings that it should, with and without decoding."""

import pytest

from tests.commands.check.verdicts import codes, only
from tests.hard_inputs import BAD_INPUTS, DAMAGED_FRAMES, HARD_INPUTS
from vidprep import api

EXPECTED = {
    "vfr_three_rates.mp4": {"variable-rate"},
    "avi_dropped_slots.avi": {"variable-rate", "miscount"},
    "edit_list_hidden_keyframe.mp4": {"miscount"},
    "ts_starts_mid_gop.ts": {"starts-mid-gop"},
    "ts_timestamp_reset.ts": {"repaired-times"},
    "avi_h264_bframes_no_pts.avi": {"repaired-times"},
    "raw_no_timestamps.h264": {"repaired-times"},
    "duplicate_pts.mkv": {"repaired-times"},
    "webm_live_no_duration.webm": {"variable-rate", "no-length"},
    "rotate_90.mp4": {"rotated"},
    "rotate_180.mp4": {"rotated"},
    "mirror_hflip.mp4": {"rotated"},
    "sar_4_3.mp4": {"non-square-pixels"},
    "sar_4_3_rotate_90.mp4": {"rotated", "non-square-pixels"},
    "resolution_change.ts": {"size-change"},
    "clean_aperture_crop.mov": {"cropped"},
    "interlaced_tff.ts": {"interlaced"},
    "colour_log_transfer_tag.ts": {"ignored-tag"},
    "hdr_pq_10bit.mp4": {"hdr"},
    "hdr_hlg_10bit.mp4": {"hdr"},
    "truncated_no_moov.mp4": {"truncated"},
    "truncated_faststart.mp4": {"truncated"},
    "truncated.mkv": {"truncated"},
    "empty.mp4": {"unreadable"},
    "html_page.mp4": {"unreadable"},
    "._baseline_cfr.mp4": {"unreadable"},
    "audio_and_cover_only.mp4": {"unreadable"},
    "corrupt_middle.mp4": {"damaged"},
}


@pytest.mark.parametrize("deep", [False, True])
def test_every_hard_input(hard_input, deep):
    names = [*HARD_INPUTS, *BAD_INPUTS]
    report = api.check([hard_input(name) for name in names], deep=deep, ignore="duplicate,duplicated")
    results = dict(zip(names, report, strict=True))

    assert {name: codes(each) for name, each in results.items() if each.findings} == EXPECTED
    for name, hard in HARD_INPUTS.items():
        result = results[name]
        assert (result.status, result.error, result.frames) == ("ok", None, hard.frames), name
        assert (result.width, result.height) == hard.size, name
    for name, bad in BAD_INPUTS.items():
        result = results[name]
        assert result.status == "failed"
        assert result.error.startswith(f"{result.input}: ")
        assert bad.cause in result.findings[0].message
    assert all(found.message and found.remedy for each in report for found in each.findings)

    damage = only(results["corrupt_middle.mp4"], "damaged")
    assert damage.frames == ((DAMAGED_FRAMES.start, DAMAGED_FRAMES.stop),)
    for name, words in {
        "corrupt_middle.mp4": "11 of 100 frames are damaged: 49 to 59",
        "resolution_change.ts": "from 160x120 to 96x96 at frame 25",
        "edit_list_hidden_keyframe.mp4": "100 frames, but it shows 93 (an edit list hides 7)",
        "vfr_three_rates.mp4": "20.0 to 100 ms",
        "mirror_hflip.mp4": "shown mirrored,",
        "rotate_90.mp4": "90° counter-clockwise",
        "sar_4_3.mp4": "160x120 is to be shown as 213x120",
        "ts_starts_mid_gop.ts": "includes 8 with no frame",
    }.items():
        assert words in results[name].findings[0].message
