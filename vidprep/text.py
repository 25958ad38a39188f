"""Sizes, durations, rates and names, as people write and read them."""

import re
from fractions import Fraction

from vidprep.errors import UsageError

_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_SECONDS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_MAX_FPS = 1000
_NTSC_RATES = {"23.976": 24, "23.98": 24, "29.97": 30, "59.94": 60, "119.88": 120}
_NUMBER = r"([0-9]{1,18}(?:\.[0-9]+)?|\.[0-9]+)"


def parse_seconds(value: str | float, option: str) -> float:
    match = re.fullmatch(_NUMBER + r"([a-z]*)", "".join(str(value).lower().split()))
    if not match or match[2] not in _SECONDS or not float(match[1]):
        raise UsageError(f"{option}: '{value}' is no duration", "write it like 90s, 5m or 1h")
    return float(match[1]) * _SECONDS[match[2]]


def parse_bytes(value: str | int, option: str) -> int:
    match = re.fullmatch(_NUMBER + r"(?:([kmgtp])(i?))?b?", "".join(str(value).lower().split()))
    if not match or not float(match[1]):
        raise UsageError(f"{option}: '{value}' is no size", "write it like 500MB, 2TB or 64GiB")
    unit: int = (1024 if match[3] else 1000) ** " kmgtp".index(match[2] or " ")
    return round(float(match[1]) * unit)


def read_rate(value: object) -> Fraction:
    """Frames a second. Its error does not say what the rate was for."""
    text = "".join(str(value).lower().split()).removesuffix("fps")
    if text in _NTSC_RATES:
        return Fraction(_NTSC_RATES[text] * 1000, 1001)
    is_number = re.fullmatch(r"[0-9]{0,6}\.?[0-9]{1,20}|[0-9]{1,9}/[1-9][0-9]{0,8}", text)
    rate = Fraction(text).limit_denominator(100_000) if is_number else Fraction(0)
    if not 0 < rate <= _MAX_FPS:
        raise UsageError(
            f"'{value}' is not valid", f"give a rate up to {_MAX_FPS}, such as 10, 0.5 or 30000/1001"
        )
    return rate


def parse_rate(value: object, option: str) -> Fraction:
    try:
        return read_rate(value)
    except UsageError as error:
        raise error.replace(f"{option}: {error.cause}") from None


def size_text(size_bytes: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size_bytes < 999.5:
            return f"{size_bytes:.3g} {unit}"
        size_bytes /= 1000
    return f"{size_bytes:.3g} PB"


def duration_text(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{number_text(seconds / length)} {unit}"
    return f"{number_text(seconds)} s"


def number_text(value: float) -> str:
    """Two or three digits, and never an exponent."""
    return f"{value:,.0f}" if value >= 99.5 else f"{value:.1f}" if value >= 0.995 else f"{value:.2f}"


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def list_text(texts: list[str], most: int) -> str:
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def printable(text: str) -> str:
    """Escapes what a terminal would obey or choke on, as file names can hold."""
    return _UNPRINTABLE.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", text)
