"""Each runs in a process of its own, since `install` cannot be undone."""

import importlib.util
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


def printed(code, *arguments):
    command = [sys.executable, "-c", "import sys\n" + textwrap.dedent(code), *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_libraries_find_and_import_the_stand_ins(hard_input):
    code = """
        import importlib.metadata, importlib.util, vidprep.compat
        vidprep.compat.install()
        vidprep.compat.install()
        assert importlib.util.find_spec("decord") and importlib.util.find_spec("torchcodec")
        assert importlib.metadata.version("decord") and importlib.metadata.version("torchcodec")
        from decord import AudioReader, DECORDError, VideoReader, cpu
        from decord._ffi import base
        from decord.bridge import set_bridge
        from torchcodec.decoders import AudioDecoder, VideoDecoder
        from torchcodec.transforms import Resize
        assert base.DECORDError is DECORDError
        for each in (VideoReader(sys.argv[1], cpu()), VideoDecoder(sys.argv[1])):
            print(type(each).__module__.partition(".")[0], len(each))
    """
    assert printed(code, hard_input("ts_starts_mid_gop.ts")) == ["vidprep", "88"] * 2


def test_the_real_libraries_work_where_there_is_no_real_reader():
    command = [sys.executable, "-m", "tests.compat.without_torchcodec", "-q", "tests/compat/libraries.py"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stdout + done.stderr
    assert ("skipped" in done.stdout) == (importlib.util.find_spec("torchvision") is None), done.stdout


def test_a_torchcodec_that_found_no_ffmpeg_is_replaced_whole(tmp_path):
    (tmp_path / "torchcodec.py").write_text(
        "ffmpeg_major_version = None\nclass decoders:\n  class VideoDecoder: ..."
    )
    code = """
        sys.path.insert(0, sys.argv[1])
        import vidprep.compat
        vidprep.compat.install("torchcodec")
        import torchcodec.samplers
        print(torchcodec.ffmpeg_major_version >= 7)
    """
    assert printed(code, tmp_path) == ["True"]


def test_a_module_that_imported_decord_before_is_changed_too(hard_input):
    pytest.importorskip("decord")
    code = """
        import torch, decord, vidprep.compat
        from decord import VideoReader, cpu
        decord.bridge.set_bridge("torch")
        vidprep.compat.install("decord")
        print(type(VideoReader(sys.argv[1], cpu(0))[0]).__name__, decord.__name__)
    """
    # The real one cannot open AV1.
    assert printed(code, hard_input("av1.mp4")) == ["Tensor", "vidprep.compat.decord"]


@pytest.mark.parametrize("backend", ["decord", "torchcodec"])
def test_qwen_vl_utils_gets_the_same_video(hard_input, monkeypatch, backend):
    pytest.importorskip("qwen_vl_utils"), pytest.importorskip(backend)
    monkeypatch.setenv("FORCE_QWENVL_VIDEO_READER", backend)
    code = """
        from qwen_vl_utils import fetch_video
        import vidprep.compat, vidprep.read.video as reader
        asked = {"video": sys.argv[1], "fps": 2, "video_start": 0.5}
        theirs, their_facts = fetch_video(dict(asked), return_video_metadata=True)
        vidprep.compat.install()
        reads, get_batch = [], reader.Video.get_batch
        reader.Video.get_batch = lambda *arguments: reads.append(1) or get_batch(*arguments)
        ours, our_facts = fetch_video(dict(asked), return_video_metadata=True)
        error = (ours - theirs).abs().mean().item()
        print(len(reads), our_facts["video_backend"], our_facts == their_facts, error < 1.5)
    """
    assert printed(code, hard_input("baseline_cfr.mp4")) == ["1", backend, "True", "True"]
