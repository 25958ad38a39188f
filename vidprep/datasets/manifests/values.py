"""The times, numbers and lists in cells. A cell that is none of what was asked for raises ValueError."""

import ast
import base64
import contextlib
import datetime
import json
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

from vidprep.datasets.manifests.columnar import types_in
from vidprep.datasets.manifests.names import VIDEO_NAME_END
from vidprep.datasets.manifests.nested import is_too_deep

_BLANKS = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "none", "null"})
_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,18}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][+-]?[0-9]{1,2})?")
_CLOCK = re.compile(r"(?:([0-9]{1,4}):(?=[0-5]?[0-9]:))?([0-9]{1,4}):([0-5]?[0-9](?:[.,][0-9]{1,9})?)")
_SECONDS_UNIT = re.compile(r"\s*(?:s|secs?|seconds?)$", re.IGNORECASE)
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,\s])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_PLAIN = re.compile(r"[0-9]{1,15}+(?:\.[0-9]{1,30}+)?+")
_PLAIN_LINES = re.compile(rf"(?:{_PLAIN.pattern}\n)*+")
_PLAIN_RANGE = (1e-4, 1e15)  # in which a float is spelt without an exponent
_LITERAL_ERRORS = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


class AmbiguousNumberError(ValueError):
    """`1,234`, where nothing else in the file tells which number that is."""


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in _BLANKS
    return value is None or (isinstance(value, float) and math.isnan(value))


def number(value: object, has_decimal_comma: bool = False) -> Fraction:
    """Exactly the decimal that was written: as a float, 0.04 would lie after the frame at 0.04 s."""
    if isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
        raise ValueError(value)
    text, has_decimal_comma = str(value).strip(), has_decimal_comma and isinstance(value, str)
    if ("." if has_decimal_comma else ",") in text and _MAYBE_THOUSANDS.fullmatch(text):
        raise AmbiguousNumberError(text)
    if (grouped := _GROUPED.fullmatch(text)) and not _MAYBE_THOUSANDS.fullmatch(text):
        text = text.replace(grouped[1], "")
    text = text.replace(",", ".")
    if not _NUMBER.fullmatch(text):
        raise ValueError(text)
    return Fraction(*Decimal(text).as_integer_ratio())


def has_decimal_comma(cells: Iterable[str], *, if_in_doubt: bool) -> bool:
    found = [match for each in cells if (match := re.fullmatch(r"\s*-?([0-9]+([.,])[0-9]+)\s*", each))]
    certain = {each[2] for each in found if not _MAYBE_THOUSANDS.fullmatch(each[1])}
    return certain == {","} if certain else if_in_doubt and any(each[2] == "," for each in found)


def ends_as_video(text: str) -> bool:
    return any(match.end() == len(text.rstrip()) for match in VIDEO_NAME_END.finditer(text))


def whole_number(value: object, has_decimal_comma: bool = False) -> Fraction:
    if (parsed := number(value, has_decimal_comma)).denominator != 1:
        raise ValueError(value)
    return parsed


def seconds(value: object, has_decimal_comma: bool = False) -> Fraction:
    if type(value) is float or (type(value) is str and not has_decimal_comma):
        whole, _, decimals = str(value).partition(".")
        if (digits := whole + decimals).isdecimal() and len(digits) < 19:  # the usual case, and faster
            return Fraction(int(digits), 10 ** len(decimals))
    if isinstance(value, datetime.timedelta):
        return Fraction(value // datetime.timedelta(microseconds=1), 10**6)
    if isinstance(value, datetime.time):
        value = value.isoformat()
    if isinstance(value, str):
        if ":" in value:
            return _clock_seconds(value)
        if value.rstrip()[-1:].isalpha():
            value = _SECONDS_UNIT.sub("", value.rstrip())
    return number(value, has_decimal_comma)


#: For the start, end and length of a span, by the role of its start.
EDGE_PARSERS: dict[str, Callable[[Any, bool], Fraction]] = {
    "start": seconds,
    "start_ms": lambda value, has_decimal_comma: number(value, has_decimal_comma) / 1000,
    "start_frame": whole_number,
}


def plain_floats(cells: Sequence[Any], has_decimal_comma: bool) -> list[Any]:
    """The float of each cell that is a plain number, as 16 and "16.3" are. The others give None."""
    if has_decimal_comma:
        return [None] * len(cells)
    if types_in(cells) == {str}:
        text = "\n".join(cells) + "\n"
        if _PLAIN_LINES.fullmatch(text) and text.count("\n") == len(cells):
            return list(map(float, cells))
        return [float(each) if _PLAIN.fullmatch(each) else None for each in cells]
    least, most = _PLAIN_RANGE
    return [float(e) if type(e) in (int, float) and (least <= e < most or e == 0) else None for e in cells]


def _clock_seconds(text: str) -> Fraction:
    if not (match := _CLOCK.fullmatch(text.strip())):
        raise ValueError(text)
    ticks, per_second = Decimal(match[3].replace(",", ".")).as_integer_ratio()
    return Fraction((int(match[1] or 0) * 3600 + int(match[2]) * 60) * per_second + ticks, per_second)


def clock_text(time_seconds: float) -> str:
    whole, microseconds = divmod(round(time_seconds * 10**6), 10**6)
    decimals = f"{microseconds:06}".removesuffix("000")
    return f"{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}.{decimals}"


def as_list(value: object) -> list[Any] | None:
    """The list that a cell is, or spells in JSON or as pandas writes one."""
    if isinstance(value, str):
        text = value.strip()
        if not (text.startswith("[") and text.endswith("]")):
            return None
        is_simple = '"' not in text and "\\" not in text  # then the far faster JSON parser will do
        try:
            value = json.loads(text.replace("'", '"') if is_simple else text)
        except (ValueError, RecursionError):
            # Python warns of odd escapes.
            with warnings.catch_warnings(action="ignore"), contextlib.suppress(*_LITERAL_ERRORS):
                value = ast.literal_eval(text)
        if isinstance(value, list) and len(text) > 200 and is_too_deep(value):
            return None
    return list(value) if isinstance(value, list | tuple) else None


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from leaves(each)
    else:
        yield value


def strict_json(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): strict_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(each) for each in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)
