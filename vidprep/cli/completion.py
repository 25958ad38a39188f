"""What a shell offers for an option's value. Where nothing here fits, it offers paths.

Each source is imported only when Tab is pressed on its option.
"""

import contextlib
import importlib
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator

from vidprep.read.patterns import EXAMPLES

Completer = Callable[[str], list[str]]


@contextlib.contextmanager
def joined_values() -> Iterator[None]:
    """Adapts Typer's completion to words such as `--pattern=clip:8`, which each shell splits differently."""
    shell = os.environ.get("_VIDPREP_COMPLETE", "").removeprefix("complete_")
    if shell not in ("bash", "zsh", "fish"):
        yield
        return
    word = _rejoin_bash_words() if shell == "bash" else os.environ["_TYPER_COMPLETE_ARGS"].rpartition(" ")[2]
    flag = "".join(re.findall(r"^--[\w-]+=", word))
    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            yield
    finally:
        lines = [each for each in printed.getvalue().splitlines() if each]
        if shell == "bash":  # it replaces only what follows the last = or :
            lines = [each[word.removeprefix(flag).rfind(":") + 1 :] for each in lines]
        elif shell == "fish":  # it replaces the whole word
            lines = [flag + each for each in lines]
        elif flag:
            lines.insert(0, f"compset -P {flag};")
        sys.stdout.write("".join(f"{each}\n" for each in lines))


def _rejoin_bash_words() -> str:
    """Bash makes a word of each = and :, and its script sends one word a line. Returns the last word."""
    count = int(os.environ["COMP_CWORD"]) + 1
    typed = "\n".join([*os.environ["COMP_WORDS"].split("\n"), ""][:count])
    whole = re.sub(r"\n([=:]+)(\n(?=.)|$)", r"\1", typed).split("\n")
    os.environ.update(COMP_WORDS="\n".join(whole), COMP_CWORD=str(len(whole) - 1))
    return whole[-1]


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
