import base64
import html
import io
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from tests.browser import offline_page
from tests.clips import make_clip, numbers_in
from tests.commands.lerobot.datasets import LENGTHS, make_dataset
from vidprep import OutputError, UsageError, VidprepWarning, api
from vidprep.cli.app import app
from vidprep.commands.show.reservoir import Reservoir
from vidprep.rendering.lettering import Lettering
from vidprep.torch import VideoDataset

CAPTIONS = [
    "<script>alert(1)</script><img src=http://127.0.0.1:9/a> & {{ 1 }} costs $5 or $x^2$",
    "一个人在公园里玩杂耍。" * 30 + " دراجات " + "x" * 300,
    "It is cut off.",
]
ROWS = "path,start_frame,end_frame,label,split,caption\n" + "".join(
    f"{row},{caption}\n"
    for row, caption in zip(
        ["a.mp4,0,20,walk,train", "b.mp4,10,20,run,val", "bad.mp4,0,20,walk,train"], CAPTIONS, strict=True
    )
)


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("show")
    make_clip(folder / "a.mp4", frames=20)
    make_clip(folder / "b.mp4", frames=30, first=100)
    (folder / "bad.mp4").write_bytes((folder / "a.mp4").read_bytes()[:2000])
    (folder / "rows.csv").write_text(ROWS, encoding="utf-8")
    return folder / "rows.csv"


def cards_in(path):
    """Each card's text and pictures."""
    return [
        (
            html.unescape(re.sub("<[^>]*>", " ", each)),
            [
                np.asarray(Image.open(io.BytesIO(base64.b64decode(data))))
                for data in re.findall('base64,([^"]*)', each)
            ],
        )
        for each in re.findall("<article.*?</article>", path.read_text(encoding="utf-8"), re.DOTALL)
    ]


def numbers_on(path):
    return [numbers_in(pictures) for _, pictures in cards_in(path)]


def test_the_page_needs_no_torch_and_no_network_and_its_captions_are_wrapped_text(rows, tmp_path):
    sheet = tmp_path / "sheet.html"
    program = "import sys; sys.modules['torch'] = None; from vidprep.cli import main; main()"
    arguments = [sys.executable, "-c", program, "show", rows, "-o", sheet, "-j", "1"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == 1
    assert "shows 3 items, of which 1 cannot be read" in done.stderr
    assert numbers_on(sheet) == [[0, 6, 13, 19], [110, 113, 116, 119], []]
    with offline_page(sheet) as page:
        assert page.locator(".caption").all_inner_texts() == CAPTIONS
        assert page.locator(".label").all_inner_texts() == ["walk", "run", "walk"]
        assert page.locator(".title").all_inner_texts() == ["a.mp4", "b.mp4", "bad.mp4"]
        assert page.locator("figcaption").nth(4).inner_text() == "10 · 0.40 s"
        assert page.locator("article").nth(2).locator(".error").inner_text().startswith("Cannot be read")
        assert page.evaluate("[...document.images].map(each => each.naturalWidth)") == [160] * 8
        page.set_viewport_size({"width": 400, "height": 600})
        assert page.evaluate("document.documentElement.scrollWidth") == 400
        assert page.events == [sheet.as_uri()]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (
            "--pattern clip:3x2 --size 48 --scale 0.3,1 --flip --repeats 2 --seed 5",
            {"pattern": "clip:3x2", "size": 48, "scale": (0.3, 1), "flip": True, "repeats": 2, "seed": 5},
        ),
        (
            "--size 40,64 --crop 32 --eval --views 2",
            {"size": (40, 64), "crop": 32, "train": False, "views": 2},
        ),
        ("--max-pixels 5000 --multiple-of 16", {"max_pixels": 5000, "multiple_of": 16}),
        (
            "--buckets 32,48 --buckets 48,32 --frame-buckets 5,13",
            {"buckets": [(32, 48), (48, 32)], "frame_buckets": [5, 13]},
        ),
    ],
)
def test_samples_have_exactly_the_datasets_pixels(rows, tmp_path, flags, options):
    done = CliRunner().invoke(app, ["show", str(rows), "-o", str(tmp_path / "a.html"), *flags.split()])
    assert done.exit_code == 1, done.output
    dataset, (*cards, (failure, pictures)) = VideoDataset(rows, **options), cards_in(tmp_path / "a.html")
    assert len(cards) == 2
    for item, (text, shown) in enumerate(cards):
        sample = dataset[item]
        assert np.array_equal(shown, sample["video"].flatten(0, -4).permute(0, 2, 3, 1))
        assert f"{sample['label_name']} ({sample['label']})" in text
        assert CAPTIONS[item] in text
    assert "Cannot be read" in failure
    assert CAPTIONS[2] in failure
    assert not pictures


def test_the_png_has_the_samples_pixels(rows, tmp_path):
    options = {"pattern": "clip:2", "size": 48, "subset": "train"}
    api.show(rows, tmp_path / "a.png", **options)
    sheet = np.asarray(Image.open(tmp_path / "a.png"))
    for frame in VideoDataset(rows, **options)[0]["video"].permute(0, 2, 3, 1).numpy():
        corners = np.argwhere((sheet == frame[24, 24]).all(axis=2)) - 24
        assert any(np.array_equal(sheet[y : y + 48, x : x + 48], frame) for y, x in corners)


def test_the_png_wraps_text_and_says_which_characters_no_font_has(rows, tmp_path):
    lettering = Lettering("Дети $x^2$")
    assert not lettering.missing
    line, text = (lettering.draw("Дети $x^$ " * count, 200, 15, "black") for count in (2, 10))
    assert np.asarray(line)[..., 3].any()
    assert np.array_equal(text, np.concatenate([line] * 5))
    rare = "\U00016e40"  # Medefaidrin
    if not Lettering(rare).missing:
        pytest.skip("a font has even this script")
    (tmp_path / "rare.csv").write_text(f"path,caption\n{rows.parent}/a.mp4,{rare}\n", encoding="utf-8")
    with pytest.warns(VidprepWarning, match=f"no installed font has 1 character .* '{rare}'"):
        api.show(tmp_path / "rare.csv", tmp_path / "a.png", size=32)


def test_shards_in_a_store_lerobots_episodes_and_signed_urls(rows, tmp_path, bucket):
    api.pack(rows, tmp_path / "shards", jobs=1)
    for each in filter(Path.is_file, (tmp_path / "shards").iterdir()):
        bucket.put(f"shards/{each.name}", each)
    make_dataset(tmp_path / "robot", "v3.0")
    sheet, signed = tmp_path / "a.html", bucket.http("gone.mp4")
    results = api.show([signed, f"{bucket.url}/shards", tmp_path / "robot"], sheet, frames=2, jobs=1)
    assert [each.status for each in results] == ["failed", "ok", "ok", "ok", "ok"]
    first, second = LENGTHS
    assert sorted(numbers_on(sheet)[1:3]) == [[0, 19], [110, 119]]
    assert numbers_on(sheet)[3:] == [[0, first - 1], [first, first + second - 1]]
    assert "Signature" in signed
    assert "Signature" not in sheet.read_text(encoding="utf-8") + repr(results)
    api.show(tmp_path / "shards", sheet, subset="val", jobs=1)
    ((text, _),) = cards_in(sheet)
    assert CAPTIONS[1] in text


def test_a_long_manifest_gives_the_same_random_items_with_and_without_a_pattern(rows, tmp_path):
    lines = (f"{rows.parent}/b.mp4,{each % 30},{each % 30 + 1}\n" for each in range(5000))
    (long := tmp_path / "long.csv").write_text("path,start_frame,end_frame\n" + "".join(lines))
    plain = api.show(long, tmp_path / "a.html", count=5, jobs=1)
    assert api.show(long, tmp_path / "b.html", count=5, pattern="frame") == plain
    wanted = [[100 + each.item % 30] for each in plain]
    assert numbers_on(tmp_path / "a.html") == numbers_on(tmp_path / "b.html") == wanted
    assert "5 of 5,000 items" in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_every_item_is_as_likely_to_be_drawn():
    counts = Counter()
    for seed in range(600):
        drawn = Reservoir(3, seed)
        for count in (1, 7, 2):
            drawn.offer(count, int)
        counts.update(list(drawn.chosen()))
    assert len(counts) == 10
    assert all(140 < each < 220 for each in counts.values())


def test_only_its_own_files_are_replaced_and_bad_arguments_are_named(rows, tmp_path):
    Image.new("RGB", (4, 4)).save(theirs := tmp_path / "photo.png")
    with pytest.raises(OutputError, match="no report of vidprep's"):
        api.show(rows, theirs)
    for _ in range(2):
        api.show(rows.parent / "a.mp4", tmp_path / "ours.png", size=32)
    with pytest.raises(UsageError, match=r"ends with \.html or \.png"):
        api.show(rows, tmp_path / "a.jpg")
    with pytest.raises(UsageError, match="did you mean 'train'"):
        api.show(rows, tmp_path / "a.html", subset="trian")


def test_an_error_card_gives_the_same_advice_with_and_without_a_pattern(tmp_path):
    (broken := tmp_path / "a.mp4").write_text("no video")
    (plain,), (sampled,) = (api.show(broken, tmp_path / "a.html", pattern=each) for each in (None, "frame"))
    assert plain.error
    assert sampled.error == plain.error
