"""The manual's pages, and the examples in them."""

import re
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]

_BLOCK = re.compile(r"^((?:<!-- not run.*-->\n)*)```(\w*)\n((?s:.*?))^```$", re.MULTILINE)
_MARK = re.compile(r'<!-- not run(?: "(.+)")?: (.+) -->')


class Example(NamedTuple):
    name: str
    language: str
    code: str
    #: Why the lines that hold a text are not run. The empty text stands for the whole block.
    exemptions: dict[str, str]


def page(name):
    return (CHECKOUT / "docs" / name).read_text()


def prose(path):
    return _BLOCK.sub("", path.read_text())


def examples(language):
    found = []
    for path in PAGES:
        blocks = [each for each in _BLOCK.finditer(path.read_text()) if each[2] == language]
        for number, block in enumerate(blocks, 1):
            exemptions = dict(_MARK.fullmatch(each).groups("") for each in block[1].splitlines())
            assert all(text in block[3] for text in exemptions), f"{path}: a mark fits no line"
            found.append(Example(f"{path.stem}-{number}", language, block[3], exemptions))
    return found


def languages():
    return {each[2] for path in PAGES for each in _BLOCK.finditer(path.read_text())}
