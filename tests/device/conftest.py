"""These tests run on the GPU where there is one, and otherwise on a stand-in."""

import pytest
import torch

from tests.device.stand_in import CpuEngines, build_library
from vidprep.device import engines
from vidprep.device import video as tensor_video


@pytest.fixture(scope="session")
def own_engines(tmp_path_factory):
    if torch.cuda.is_available():
        return engines.engines_of("cuda")
    return CpuEngines(build_library(tmp_path_factory.mktemp("kernel")))


@pytest.fixture(autouse=True)
def gpu(own_engines, monkeypatch):
    monkeypatch.setattr(tensor_video, "_warned_of", set())
    monkeypatch.setattr(own_engines, "refusals", {})
    monkeypatch.setattr(engines, "engines_of", lambda device: own_engines)
    return own_engines
