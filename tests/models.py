"""Models for measuring drift: a real one from the hub, and quick ones."""

import os
import subprocess
import sys

import pytest
import torch


def fetched(name):
    """The folder of a model of the hub. Only this child process is allowed online."""
    program = (
        "import sys, huggingface_hub as hub;"
        "print(hub.snapshot_download(sys.argv[1], allow_patterns=['*.json', '*.safetensors']))"
    )
    environment = {**os.environ, "HF_HUB_OFFLINE": "0"}
    done = subprocess.run(
        [sys.executable, "-c", program, name], env=environment, capture_output=True, text=True
    )
    if done.returncode:
        pytest.skip(f"{name} cannot be fetched: {done.stderr.strip().splitlines()[-1]}")
    return done.stdout.strip()


def tiny_dinov2(folder):
    """A real architecture with random weights, saved as a user saves one. It takes frames of 56."""
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.Dinov2Model(transformers.Dinov2Config(image_size=56, **sizes)).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"crop_size": {"height": 56, "width": 56}}')
    return folder


def patches(frames):
    """Each 8x8 patch's samples about mid-grey, so that drift grows with the squared error."""
    return torch.nn.functional.pixel_unshuffle(frames - 0.5, 8)
