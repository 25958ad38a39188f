"""What a shell offers for an option's value. Where nothing here fits, it offers paths.

Each source is imported only when Tab is pressed on its option.
"""

import importlib
from collections.abc import Callable, Iterable

from vidprep.read.patterns import EXAMPLES

Completer = Callable[[str], list[str]]


def _from(source: Callable[[], Iterable[str]]) -> Completer:
    def complete(incomplete: str) -> list[str]:
        return [each for each in source() if each.startswith(incomplete)]

    return complete


def words(*choices: str) -> Completer:
    return _from(lambda: choices)


def _table(module: str, name: str) -> Completer:
    return _from(lambda: getattr(importlib.import_module(module), name))


def _profile_names() -> list[str]:
    from vidprep.encode.library import builtin_names

    return builtin_names()


def gpus(incomplete: str) -> list[str]:
    """Names are matched whatever their case and spacing, so they are spelt to need no quotes."""
    from vidprep.hardware import known_gpus

    names = ["auto", "none", *(gpu.name.replace(" ", "-") for gpu in known_gpus())]
    spelt = [each.lower() for each in names] if incomplete.islower() else names
    return [each for each in spelt if each.startswith(incomplete)]


profiles = _from(_profile_names)
patterns = words(*EXAMPLES)
readers = _table("vidprep.hardware", "READERS")
codecs = words("h264", "hevc", "av1")
exports = _table("vidprep.index.exports", "EXPORTS")
findings = _table("vidprep.commands.check.findings", "KINDS")
manifest_formats = _table("vidprep.datasets.manifests.formats", "FORMAT_NAMES")
shard_formats = _table("vidprep.shards.writers", "WRITERS")
