"""Turns videos and their rows into shards (docs/packing.md)."""

from vidprep.prepare.pack.dataset import pack
from vidprep.prepare.pack.model import PackResult

__all__ = ["PackResult", "pack"]
