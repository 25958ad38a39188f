"""Errors and warnings have their path, cause and remedy as fields."""

import pickle

import pytest
from torch.utils.data import DataLoader

import vidprep
from tests.clips import make_clip
from vidprep import api
from vidprep.torch import VideoDataset


def fields(problem):
    return problem.path, problem.cause, problem.remedy


def test_an_error_has_its_parts_apart_and_keeps_them_when_pickled(tmp_path):
    (empty := tmp_path / "a: b; c.mp4").touch()
    with pytest.raises(vidprep.UnreadableVideoError) as raised:
        vidprep.open(empty)
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert fields(error) == (str(empty), "the file is empty", "fetch it again")
        assert str(error) == f"{empty}: the file is empty; fetch it again"


def test_an_error_that_passes_through_a_layer_keeps_its_remedy_apart(tmp_path):
    clip = make_clip(tmp_path / "a.mp4", frames=2)
    with pytest.raises(vidprep.UsageError) as raised:
        vidprep.open(clip, crop=500)
    assert (raised.value.path, raised.value.remedy) == (str(clip), "set size= too")
    (profile := tmp_path / "mine.yaml").write_text("extends: train-compact\ngop: many\n")
    with pytest.raises(vidprep.ProfileError) as raised:
        api.load_profile(profile)
    assert fields(raised.value)[:2] == (str(profile), "gop: 'many' is not valid")


def test_a_warning_has_the_same_fields(tmp_path):
    clip = make_clip(tmp_path / "a.mp4", frames=2)
    (index := tmp_path / "a.mp4.vpidx").write_bytes(b"nothing")
    with pytest.warns(vidprep.VidprepWarning) as caught:
        vidprep.open(clip).close()
    assert fields(caught[0].message) == (str(index), "not a whole index", "rebuild it with `vidprep index`")


def test_the_fields_come_out_of_a_dataloaders_worker(tmp_path):
    (empty := tmp_path / "a.mp4").touch()
    with pytest.raises(vidprep.UnreadableVideoError) as raised:
        next(iter(DataLoader(VideoDataset(empty), num_workers=1)))
    assert type(raised.value) is vidprep.UnreadableVideoError
    assert fields(raised.value)[:2] == (str(empty), "the file is empty")
    assert "Traceback" in raised.value.__notes__[0]
