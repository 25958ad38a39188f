"""With the real LeRobot, which `scripts/test-peers` installs."""

import os
import subprocess
import sys

import pytest

from tests.docs.pages import CHECKOUT, examples_in

# A policy that is small and downloads no weights.
_CHEAP = (
    "--policy.device=cpu --policy.pretrained_backbone_weights=null --policy.dim_model=32"
    " --policy.dim_feedforward=32 --batch_size=2 --num_workers=0"
)


def test_every_block_works(tmp_path, monkeypatch):
    pytest.importorskip("lerobot")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    printed = ""
    for example in examples_in(CHECKOUT / "docs/tutorials/lerobot.md"):
        if not example.code.startswith("pip "):
            code = example.code.replace("--steps=2", f"--steps=2 {_CHEAP}")
            program = [sys.executable, "-c"] if example.language == "python" else ["bash", "-ec"]
            done = subprocess.run([*program, code], cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr[-3000:]
            printed += done.stdout
    assert "torch.Size([8, 2, 3, 120, 160])\n0 observation.images.front\n" in printed
    assert list(tmp_path.rglob("model.safetensors"))
    assert list(tmp_path.glob("merged/videos/**/*.vpidx"))
