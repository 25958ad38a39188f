"""The manual's pages, and the examples in them."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
TUTORIALS = sorted((CHECKOUT / "docs/tutorials").glob("*.md"))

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


def examples_in(path):
    found, counts = [], Counter()
    for marks, language, code in _BLOCK.findall(path.read_text()):
        exemptions = dict(_MARK.fullmatch(each).groups("") for each in marks.splitlines())
        assert all(text in code for text in exemptions), f"{path}: a mark fits no line"
        counts[language] += 1
        found.append(Example(f"{path.stem}-{counts[language]}", language, code, exemptions))
    return found


def examples(language):
    return [each for path in PAGES for each in examples_in(path) if each.language == language]


def languages():
    return {each.language for path in PAGES + TUTORIALS for each in examples_in(path)}
