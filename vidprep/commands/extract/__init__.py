"""`extract`: frames as images in folders, or as raw pixels in a pipe."""

from vidprep.commands.extract.command import extract
from vidprep.commands.extract.request import ExtractResult

__all__ = ["ExtractResult", "extract"]
