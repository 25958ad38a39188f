"""Prepare video for machine-learning training, and read its frames exactly and fast.

The public names are `__version__` and those in `__all__` of `vidprep`, `vidprep.api`, `vidprep.torch` and
`vidprep.compat`, with the drop-ins `vidprep.compat.decord`, `.torchcodec` and `.lerobot`. Every other module,
and every name or argument that starts with `_`, is internal and may change in any release. The package ships
its type annotations. Importing it loads PyAV and NumPy only when they are first needed, and never PyTorch.
"""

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
    NoAudioError,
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
    from vidprep import compat as compat
    from vidprep import torch as torch
    from vidprep.device.opening import open_video as open
    from vidprep.read.plan import Cost
    from vidprep.read.video import Video

__version__ = "0.1.0"

__all__ = [
    "Cost",
    "CutOffError",
    "DamagedFrameError",
    "DeviceError",
    "EncodeError",
    "FrameRangeError",
    "IndexFormatError",
    "MissingObjectError",
    "ModelError",
    "NoAudioError",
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
    if name in ("Cost", "Video", "open"):
        from vidprep.device.opening import open_video
        from vidprep.read.plan import Cost
        from vidprep.read.video import Video

        globals().update(Cost=Cost, Video=Video, open=open_video)
        return globals()[name]
    raise AttributeError(f"module 'vidprep' has no attribute '{name}'")
