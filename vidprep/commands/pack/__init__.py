"""Turns videos and their rows into shards."""

from vidprep.commands.pack.command import pack
from vidprep.commands.pack.work import PackResult

__all__ = ["PackResult", "pack"]
