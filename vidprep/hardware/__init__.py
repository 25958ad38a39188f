"""What each GPU and each reader decodes."""

from vidprep.hardware.detect import Targets, detect_gpus, resolve_gpus
from vidprep.hardware.gpu import CODEC_TITLES, NO_GPU, Decoder, Fact, Gpu, Size, join_names
from vidprep.hardware.lookup import find_gpu
from vidprep.hardware.readers import READERS, Reader, find_reader
from vidprep.hardware.table import known_gpus

__all__ = [
    "CODEC_TITLES",
    "NO_GPU",
    "READERS",
    "Decoder",
    "Fact",
    "Gpu",
    "Reader",
    "Size",
    "Targets",
    "detect_gpus",
    "find_gpu",
    "find_reader",
    "join_names",
    "known_gpus",
    "resolve_gpus",
]
