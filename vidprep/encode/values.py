"""Reads a profile's values from the text that people type. Each raises `UsageError`."""

import re
from collections.abc import Callable, Mapping
from fractions import Fraction

from vidprep.errors import UsageError, suggest
from vidprep.text import read_rate

MAX_SIDE = 16384
_SI = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}


def word(value: object) -> str:
    """In lower case, and without spaces."""
    if isinstance(value, dict | list | tuple):
        raise UsageError("takes a single value")
    return "".join(str(value).lower().split())


def choice(*choices: object, aliases: Mapping[str, object] | None = None) -> Callable[[object], object]:
    """Ignores case and punctuation, so that H.264 is h264 and 4:2:0 is 420."""
    by_name = {str(each): each for each in choices}

    def read(value: object) -> object:
        name = re.sub(r"[.:_-]", "", word(value))
        found = by_name.get(name, (aliases or {}).get(name))
        if found is None:
            raise UsageError(f"'{value}' is not valid", suggest(name, by_name))
        return found

    return read


def whole_number(least: int, most: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        match = re.fullmatch(r"\+?([0-9]{1,12})(\.00?)?", word(value))
        if not match or not least <= int(match[1]) <= most:
            raise UsageError(f"'{value}' is not valid", f"give a whole number from {least} to {most}")
        return int(match[1])

    return read


def sample_rate(value: object) -> int:
    match = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]{1,3})?)(k?)(?:hz)?", word(value))
    rate = Fraction(match[1]) * _SI[match[2]] if match else Fraction(0)
    if rate.denominator != 1 or not 8000 <= rate <= 192_000:
        raise UsageError(f"'{value}' is not valid", "give a sample rate such as 16000 or 44.1kHz")
    return int(rate)


def number(value: object) -> int | float:
    if not re.fullmatch(r"-?[0-9]{1,6}(\.[0-9]+)?", word(value)):
        raise UsageError(f"'{value}' is not valid", "give a number such as 23 or 23.5")
    result = float(word(value))
    return int(result) if result.is_integer() else result


def switch(value: object) -> bool:
    if word(value) not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise UsageError(f"'{value}' is not valid", "give true or false")
    return word(value) in ("true", "yes", "on", "1")


def bits_per_second(value: object) -> int:
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?)([kmg]?)(?:bps|bit/s|b/s)?", word(value))
    rate = int(Fraction(match[1]) * _SI[match[2]]) if match else 0
    if not 10_000 <= rate <= 2 * 10**9:
        raise UsageError(f"'{value}' is not valid", "give bits a second from 10k to 2G, such as 800k or 2.5M")
    return rate


def frame_size(value: object) -> tuple[int, int]:
    """Width and height. A list is refused, since readers would put the height first."""
    text = "" if isinstance(value, list | tuple) else word(value)
    match = re.fullmatch(r"([0-9]{1,5})(?:[x*\u00d7]([0-9]{1,5}))?", text)
    size = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not 2 <= min(size) <= max(size) <= MAX_SIDE:
        raise UsageError(f"'{value}' is not valid", "give WIDTHxHEIGHT such as 640x360, or a square's side")
    return size


def frame_rate(value: object) -> Fraction:
    return read_rate(word(value))


def encoder_options(value: object) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise UsageError("takes lines of `name: value` below it, or --set options.NAME=VALUE")
    options = {}
    for name, each in value.items():
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", str(name)):
            raise UsageError(
                f"'{name}' is no option name", "write it as the encoder does, with no leading dash"
            )
        if isinstance(each, dict | list) or each in ("", None) or "\0" in str(each):
            raise UsageError(f"'{name}' takes a single value", "write 1 to switch it on")
        options[str(name)] = str(int(each) if isinstance(each, bool) else each)
    return options
