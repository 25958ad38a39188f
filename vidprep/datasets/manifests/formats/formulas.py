"""Keeps a spreadsheet from running text as a formula, in a way that reading undoes."""

import re

_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
_NUMBER = re.compile(r"\s*[+-](?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?\s*")


def guarded(text: str) -> str:
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and guarded(text[1:]) == text else text


def guarded_path(path: str) -> str:
    """An apostrophe would break the path for other programs. Readers also mind a leading space or `#`."""
    return "./" + path if _FORMULA.match(path) or re.match(r"[\s#~\"\[{]", path) else path
