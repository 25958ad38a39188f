"""Small files for other tools, such as a keyframe table. They have no room for an ownership marker."""

from collections.abc import Collection, Iterable

from vidprep.errors import OutputError
from vidprep.storage import files
from vidprep.storage.locations import StrPath, location_of, resolved


def holds_something_else(location: str, ours: Collection[bytes]) -> bool:
    """Whether writing here would destroy anything but a file with one of these contents."""
    if entry := files.stat(location):
        return all(entry.size_bytes != len(each) for each in ours) or files.read_bytes(location) not in ours
    return files.is_occupied(location)


def refuse_input(output: str, inputs: Iterable[StrPath]) -> None:
    if resolved(output) in (resolved(location_of(each)) for each in inputs):
        raise OutputError(
            "it is an input, and those are never overwritten", "give -o another name", path=output
        )
