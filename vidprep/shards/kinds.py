"""The kinds of value that decide a label column's type. A shard table stores these words."""

import re
from typing import Any

MISSING = "missing"

_PLAIN_NUMBER = re.compile("0|[1-9][0-9]{0,14}")
_MOST_EXACT_IN_A_FLOAT = 2**53


def is_plain_number(label: Any) -> bool:
    return _PLAIN_NUMBER.fullmatch(str(label)) is not None


def kind_of(value: Any) -> str:
    if value is None:
        return MISSING
    if is_whole(value):
        return "whole" if abs(value) <= _MOST_EXACT_IN_A_FLOAT else "long"
    if isinstance(value, list) and all(map(is_number, value)):
        return f"{'wholes' if all(map(is_whole, value)) else 'numbers'}:{len(value)}"
    return {float: "float", bool: "bool", str: "text"}.get(type(value), "other")


def is_whole(value: Any) -> bool:
    return type(value) is int and abs(value) < 2**63


def is_number(value: Any) -> bool:
    return type(value) is float or is_whole(value)
