"""Prepare video for machine-learning training, and read its frames exactly and fast."""

import importlib
from typing import TYPE_CHECKING

from vidprep.errors import (
    CutOffError,
    DamagedFrameError,
    DeviceError,
    EncodeError,
    FrameRangeError,
    IndexFormatError,
    MissingObjectError,
    ModelError,
    OutputError,
    ProfileError,
    StaleIndexError,
    StorageError,
    UnreadableVideoError,
    UsageError,
    VidprepError,
    VidprepWarning,
)

if TYPE_CHECKING:
    from vidprep import api
    from vidprep.device.opening import open_video as open
    from vidprep.read.video import Video

__version__ = "0.1.0"

__all__ = [
    "CutOffError",
    "DamagedFrameError",
    "DeviceError",
    "EncodeError",
    "FrameRangeError",
    "IndexFormatError",
    "MissingObjectError",
    "ModelError",
    "OutputError",
    "ProfileError",
    "StaleIndexError",
    "StorageError",
    "UnreadableVideoError",
    "UsageError",
    "Video",
    "VidprepError",
    "VidprepWarning",
    "api",
    "open",
]


def __getattr__(name: str) -> object:
    # PyAV and NumPy take longer to import than all the rest of `vidprep --help`.
    if name in ("api", "compat", "torch"):
        return importlib.import_module(f"vidprep.{name}")
    if name in ("Video", "open"):
        opening = importlib.import_module("vidprep.device.opening")
        globals().update(Video=opening.Video, open=opening.open_video)
        return globals()[name]
    raise AttributeError(f"module 'vidprep' has no attribute '{name}'")
