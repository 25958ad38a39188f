"""Keys and shard names that WebDataset, Hugging Face datasets, shells and stores all take as they are."""

import os
import re
from collections.abc import Sequence

from vidprep.storage.fingerprint import json_digest

_MAX_KEY_CHARACTERS = 200  # LMDB's keys end at 511 bytes, and a file's name at 255
_MAX_WORD_CHARACTERS = 40
_MAX_GROUP_CHARACTERS = 160
_OTHER_MEMBERS = ("json", "vpidx")
#: Hugging Face datasets takes a file with one of these words in its name for a part of that split.
_SPLIT_WORD = re.compile(
    r"(?<![a-zA-Z=])(training|train|validation|valid|val|dev|testing|test|evaluation|eval)(?![a-zA-Z=])"
)


def key_of(name: str, *, is_images: bool) -> str:
    """The name without its extension. Loaders end a key at its first dot, and skip names that start `__`."""
    stem = name if is_images else os.path.splitext(name)[0]
    parts = (re.sub(r"[^A-Za-z0-9_-]", "_", each).lstrip("_-") or "x" for each in stem.split("/"))
    key = "/".join(parts)
    if stem.isascii() and len(key) <= _MAX_KEY_CHARACTERS:
        return key
    return f"{key[:_MAX_KEY_CHARACTERS].rstrip('/')}-{json_digest(name)[:8]}"


def extension_of(name: str) -> str:
    extension = os.path.splitext(name)[1][1:].lower()
    is_usable = re.fullmatch("[a-z0-9]{1,8}", extension) and extension not in _OTHER_MEMBERS
    return extension if is_usable else "video"


def group_name(subset: str | None, buckets: Sequence[tuple[str, str]]) -> str:
    """Such as `train-duration=2to4`. Two groups can get the same."""
    words = "".join(f"-{_word(column)}={_word(value)}" for column, value in buckets)
    words = _SPLIT_WORD.sub(lambda found: found[0].capitalize(), words[:_MAX_GROUP_CHARACTERS])
    return ("shard" if subset is None else _word(subset)) + words


def _word(text: str) -> str:
    text = re.sub(r"(?<=[0-9])\.(?=[0-9])", "p", text)
    return re.sub("[^A-Za-z0-9]+", "_", text.replace("-", "m", text.startswith("-")))[:_MAX_WORD_CHARACTERS]
