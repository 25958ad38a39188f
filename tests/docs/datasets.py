"""The files that the manual's examples name."""

import shutil

from tests.cli_runs import script
from tests.clips import make_clip
from tests.commands.lerobot.datasets import make_dataset
from vidprep import api

_SIZE = (96, 64)
_COPIES = (
    *("videos/a.mp4", "videos/b.mp4", "downloaded/a.mp4", "films/a.mp4"),
    "k400/train/abcdefghijk_000010_000020.mp4",
)
_TEXTS = {
    "train.csv": "path,label\nvideos/a.mp4,cat\n",
    "val.csv": "path,label\nvideos/b.mp4,dog\n",
    "events.csv": "path,start,end\nfilms/a.mp4,0.2,0.8\n",
    "clips.tsv": "location\tlabel\nvideos/a.mp4\tcat\n",
    "k400/annotations/train.csv": "label,youtube_id,time_start,time_end,split\ncat,abcdefghijk,10,20,train\n",
    "my_module.py": "def augment(video):\n    return video.flip(-1)\n",
}


def make_datasets(folder):
    make_clip(folder / "clip.mp4", frames=201, rate=4, size=_SIZE)
    make_clip(folder / "footage/dog.mp4", frames=201, size=_SIZE)
    make_clip(folder / "talks/talk.mp4", "-f", "lavfi", "-i", "sine=d=5", frames=40, rate=8, size=_SIZE)
    short = make_clip(folder / "short.mp4", frames=36, size=_SIZE)
    for name in _COPIES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(short, folder / name)
    for name, text in _TEXTS.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    script(folder / "bin/my-program", "cat > /dev/null")
    make_dataset(folder / "my-dataset", "v2.1")

    lists = [folder / "train.csv", folder / "val.csv"]
    api.transcode(manifest=lists, output=folder / "prepared", jobs=1)
    api.extract(folder / "videos", folder / "frames", uniform=2, jobs=1)
    api.pack(folder / "prepared", folder / "shards", jobs=1)
    return folder
