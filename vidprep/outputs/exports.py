"""Small files for other tools, such as a keyframe table. They have no room for an ownership marker."""

from collections.abc import Collection

from vidprep.storage import files


def holds_something_else(location: str, ours: Collection[bytes]) -> bool:
    """Whether writing here would destroy anything but a file with one of these contents."""
    if entry := files.stat(location):
        return all(entry.size_bytes != len(each) for each in ours) or files.read_bytes(location) not in ours
    return files.is_occupied(location)
