import base64
import html
import io
import re

import numpy as np
import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell
from PIL import Image
from torch.utils.data import default_collate
from traitlets.config import Config

import vidprep
from tests.clips import numbers_in
from vidprep.torch import VideoDataset, collate, normalize
from vidprep.torch.display import register_with_ipython


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    """Gives what a notebook would get as HTML."""
    config, folder = Config({"HistoryManager": {"enabled": False}}), tmp_path_factory.mktemp("ipython")
    shell = InteractiveShell(config=config, ipython_dir=str(folder), user_ns={"__name__": "notebook"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("IPython.get_ipython", lambda: shell)
        register_with_ipython()
    return lambda value: shell.display_formatter.format(value)[0].get("text/html")


def pictures_in(page):
    found = re.findall('base64,([^"]*)', page)
    return np.array([Image.open(io.BytesIO(base64.b64decode(each))) for each in found])


def test_a_video_shows_its_frames_and_a_closed_one_says_so(prepared, shown):
    with vidprep.open(prepared / "b.mp4", dtype="uint16") as video:
        assert numbers_in(pictures_in(shown(video))) == [200, 220, 240, 259, 279, 299]
        assert "99 · 3.96 s" in shown(video)
    assert "closed" in shown(video)


@pytest.mark.parametrize("join", [collate, default_collate])
def test_samples_and_batches_show_themselves_and_stay_plain_dicts(prepared, shown, join):
    dataset = VideoDataset(prepared, "clip:2x5", repeats=2)
    sample, batch = dataset[0], join([dataset[0], dataset[2]])
    assert numbers_in(pictures_in(shown(sample))) == sample["frames"].flatten().tolist()
    wanted = batch["frames"] + 200 * batch["item"][:, None, None]
    assert numbers_in(pictures_in(shown(batch))) == wanted.flatten().tolist()
    assert re.findall('class="caption"[^>]*>([^<]*)', shown(batch)) == ["A walk.", "A jump."]
    assert "score: 0.5" in shown(batch)
    for each in (sample, batch):
        assert type(each) is dict
        torch.save(each, file := io.BytesIO())
        assert shown(torch.load(io.BytesIO(file.getvalue()), weights_only=True)) == shown(each)


def test_each_camera_of_a_batch_has_its_own_strip_and_path(prepared, shown):
    rows = [{"path": str(prepared / f"{name}.mp4"), "take": at // 2} for at, name in enumerate("abcd")]
    dataset = VideoDataset(rows, cameras="take", repeats=2)
    page = shown(collate([dataset[0], dataset[1]]))
    assert [each // 200 for each in numbers_in(pictures_in(page))] == [0, 1, 0, 1, 2, 3, 2, 3]
    assert "".join(re.findall(r"view \d · \S*/(\w)\.mp4", page)) == "ababcdcd"


@pytest.mark.parametrize(
    ("change", "remark"),
    [
        (lambda video: video / 255, ""),
        (lambda video: video.float(), "255 as white"),
        (lambda video: (video / 127.5 - 1).transpose(1, 2), "-1 as black"),
        (lambda video: normalize(video, dtype=torch.bfloat16).requires_grad_(), "ImageNet"),
        (lambda video: video.movedim(2, -1) - 128.0, "-128 as black and 127 as white"),
    ],
)
def test_floats_and_other_orders_of_axes_look_like_the_original(prepared, shown, change, remark):
    batch = collate([VideoDataset(prepared, "clip:2")[0]])
    page = shown(batch | {"video": change(batch["video"])})
    assert np.abs(pictures_in(page).astype(int) - pictures_in(shown(batch))).mean() < 1
    assert remark in html.unescape(page)


def test_other_dicts_and_samples_without_pictures(prepared, shown):
    class Own(dict):
        def _repr_html_(self):
            return "<b>own</b>"

    assert shown({"video": 1}) is None
    assert shown(Own()) == "<b>own</b>"
    sample = VideoDataset(prepared, "clip:2")[0]
    assert "cannot be drawn" in shown(sample | {"video": torch.zeros(2, 768)})
    assert "holds NaN" in shown(sample | {"video": sample["video"] * torch.nan})
