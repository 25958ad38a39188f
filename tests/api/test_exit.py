"""Nothing that is left open prints when Python exits."""

import subprocess
import sys

import pytest

from tests.clips import make_clip
from tests.web import serving

# A hook keeps the program's globals alive until after vidprep's modules have been cleared.
PROGRAM = """
import sys, warnings, vidprep
left_open = []
{}
warnings.showwarning = lambda *details: print(*details, file=sys.stderr)
"""
VIDEOS = """
from vidprep.compat import decord
for source in ("a.mp4", "b.ts", open("a.mp4", "rb"), open("a.mp4", "rb").read(), sys.argv[1] + "/a.mp4"):
    video = vidprep.open(source)
    left_open += [video, video[0], video[1], iter(video), video.stream()]
    next(left_open[-1]), next(left_open[-2])
left_open += [decord.VideoReader("a.mp4")]
"""
TRAINING = """
from vidprep.torch import VideoDataset, loader, monitor
dataset = VideoDataset(["a.mp4", "b.ts", sys.argv[1] + "/a.mp4"], "clip:2", cache="1MB")
left_open += [dataset, dataset[2], iter(loader(dataset, num_workers=0))]
left_open += [iter(monitor(loader(dataset, num_workers=1)))]
next(left_open[-1]), next(left_open[-2])
"""


@pytest.mark.parametrize("code", [VIDEOS, TRAINING], ids=["videos", "training"])
def test_what_is_left_open_is_quiet(code, tmp_path):
    for name in ("a.mp4", "b.ts"):
        make_clip(tmp_path / name, frames=100, size=(64, 48))
    with serving(tmp_path) as url:
        command = [sys.executable, "-c", PROGRAM.format(code), url]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
