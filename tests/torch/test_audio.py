import shutil
import subprocess

import pytest
import torch

import vidprep
from tests.clicks import CLICKS, clicks_in, make_clicks
from tests.clips import make_clip
from tests.models import fetched
from vidprep import api
from vidprep.index.file_format import serialise
from vidprep.index.scan import scan_fully
from vidprep.storage.fingerprint import fingerprint
from vidprep.storage.source import LocalFile
from vidprep.torch import VideoDataset, collate

SMALL = (64, 48)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clicks")
    make_clicks(folder / "a.mp4", "-c:a", "aac")
    make_clicks(folder / "b.mkv", "-c:a", "libopus", "-ac", 1, seconds=1)
    return folder


@pytest.fixture(scope="module")
def mute(tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("mute") / "mute.mp4", frames=25, size=SMALL)


def assert_in_step(audio, length, times):
    start, end = float(times[0]), float(times[-1]) + 1 / 25
    assert length == round((end - start) * 16000)
    expected = [each - start for each in CLICKS if start < each < end]
    assert expected
    assert clicks_in(audio) == pytest.approx(expected, abs=0.0015)


def test_samples_have_the_sound_of_their_span_and_batches_are_padded(folder):
    dataset = VideoDataset(folder, "clip:8x5", audio=16000)
    batch = collate([dataset[0], dataset[1]])
    assert (batch["audio"].shape, batch["audio"].dtype) == ((2, 1, 23040), torch.float32)
    assert batch["audio_length"].tolist() == [23040, 16000]
    assert batch["has_audio"].all()
    assert not batch["audio"][1, :, 16000:].any()
    for each in zip(batch["audio"], batch["audio_length"], batch["times"], strict=True):
        assert_in_step(*each)


def test_each_view_has_its_own_sound(folder):
    options = {"size": 32, "train": False, "views": (2, 3), "audio": 16000, "audio_channels": 2}
    sample = VideoDataset(folder / "a.mp4", "clip:4x6", **options)[0]
    assert (sample["audio"].shape, sample["has_audio"].shape) == ((6, 2, 12160), (6,))
    for each in zip(sample["audio"], sample["audio_length"], sample["times"], strict=True):
        assert_in_step(*each)


@pytest.mark.parametrize("pattern", ["clip:20x3", "clip:12@5fps"])
def test_the_sound_of_a_row_loops_with_its_frames(pattern, folder):
    rows = [{"path": str(folder / "a.mp4"), "start": 1.2, "end": 2.0}]
    sample = VideoDataset(rows, pattern, pad="loop", audio=16000, preload=True)[0]
    seconds = 1.6 + float(sample["times"][-1]) + 1 / 25 - 1.2
    assert (sample["audio"].shape[1], sample["audio_length"]) == (round(seconds * 16000), 12800)
    assert clicks_in(sample["audio"]) == pytest.approx([0.05, 0.55, 0.85, 1.35, 1.65, 2.15], abs=0.001)


def test_each_repeat_of_each_camera_has_that_cameras_sound(folder, mute):
    rows = [{"path": str(each), "take": 1} for each in (folder / "b.mkv", mute)]
    with pytest.warns(vidprep.VidprepWarning, match="its samples get silence"):
        sample = VideoDataset(rows, "clip:15", size=32, cameras="take", repeats=3, audio=16000)[0]
    assert sample["has_audio"].tolist() == [[True, False]] * 3
    assert not sample["audio"][:, 1].any()
    for each in zip(*(sample[key][:, 0] for key in ("audio", "audio_length", "times")), strict=True):
        assert_in_step(*each)


def test_pack_adds_the_sound_to_an_index_without_it(folder, tmp_path, monkeypatch):
    source = LocalFile(path := shutil.copy(folder / "b.mkv", tmp_path / "b.mkv"))
    (tmp_path / "b.mkv.vpidx").write_bytes(serialise(scan_fully(source), fingerprint(source)))
    api.pack(path, tmp_path / "shards", jobs=1)
    monkeypatch.delattr("av.open")
    sample = VideoDataset(tmp_path / "shards", "clip:25", audio=16000)[0]
    assert_in_step(sample["audio"], sample["audio_length"], sample["times"])


def test_a_video_without_sound_gives_silence_and_a_flag_or_an_error(mute):
    with pytest.warns(vidprep.VidprepWarning, match="its samples get silence"):
        sample = VideoDataset(mute, "clip:5", audio=16000)[0]
    assert (sample["has_audio"], sample["audio"].shape, sample["audio"].any()) == (False, (1, 3200), False)
    with pytest.raises(vidprep.NoAudioError, match=r"mute\.mp4"):
        VideoDataset(mute, audio=16000, missing_audio="error")[0]
    for options in ({"audio": True}, {"audio": 16000, "audio_channels": 0}, {"missing_audio": "error"}):
        with pytest.raises(vidprep.UsageError, match="audio"):
            VideoDataset(mute, **options)


def test_a_column_named_audio_keeps_its_name(folder):
    rows = [{"path": str(folder / name), "audio": "speech"} for name in ("a.mp4", "b.mkv")]
    assert "sample_audio" not in VideoDataset(rows)[0]
    batch = collate(VideoDataset(rows, "clip:8x5", audio=16000).__getitems__([0, 1]))
    assert (batch["audio"], batch["sample_audio"].shape) == (["speech"] * 2, (2, 1, 23040))


@pytest.mark.filterwarnings("ignore:the samples are of several kinds")
def test_shards_and_stores_give_the_same_sound_with_no_demuxer(folder, tmp_path, bucket, monkeypatch):
    expected = [each["audio"] for each in VideoDataset(folder, "clip:4x5", audio=16000)]
    api.pack(folder, tmp_path / "shards", jobs=1)
    for each in filter(lambda path: path.is_file(), (tmp_path / "shards").iterdir()):
        bucket.put(f"shards/{each.name}", each)
    monkeypatch.delattr("av.open")
    for source in (tmp_path / "shards", f"{bucket.url}/shards/"):
        found = [each["audio"] for each in VideoDataset(source, "clip:4x5", audio=16000)]
        assert all(torch.equal(*pair) for pair in zip(found, expected, strict=True))


def test_whisper_hears_the_right_words_in_each_window(tmp_path):
    import transformers

    model = fetched("openai/whisper-tiny")
    sentences = ["The weather is cold today", "Please open the window", "My brother likes music"]
    voices = "".join(
        f"flite=text='{text}':voice=slt,adelay=300,apad,atrim=end=3[{place}s];"
        for place, text in enumerate(sentences)
    )
    speech = tmp_path / "speech.wav"
    # Debian's ffmpeg has the synthesiser, and the one in the wheel does not.
    if not shutil.which("ffmpeg") or "flite" not in subprocess.getoutput("ffmpeg -version"):
        pytest.skip("needs an ffmpeg with flite on PATH")
    graph = f"{voices}[0s][1s][2s]concat=3:v=0:a=1"
    subprocess.run(["ffmpeg", "-v", "error", "-f", "lavfi", "-i", graph, speech], check=True)
    talk = make_clip(tmp_path / "talk.mkv", "-i", speech, "-c:a", "libopus", "-ac", 2, frames=225, size=SMALL)
    api.transcode(talk, tmp_path / "prepared", profile="train-audio", jobs=1)
    dataset = VideoDataset(tmp_path / "prepared", "uniform:25", clips=3, train=False, audio=16000)
    batch = collate(dataset.__getitems__([2, 0, 1]))

    processor = transformers.WhisperProcessor.from_pretrained(model)
    features = processor(
        batch["audio"][:, 0].numpy(), sampling_rate=16000, return_tensors="pt"
    ).input_features
    whisper = transformers.WhisperForConditionalGeneration.from_pretrained(model)
    tokens = whisper.generate(features, language="en", max_new_tokens=12)
    heard = [each.strip(" .!").lower() for each in processor.batch_decode(tokens, skip_special_tokens=True)]
    assert heard == [sentences[int(each[0] // 3)].lower() for each in batch["times"]]
    assert len(set(heard)) == 3
