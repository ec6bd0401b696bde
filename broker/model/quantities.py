"""Parses and formats amounts of CPU, memory and time, without rounding errors."""

import re
from datetime import timedelta
from fractions import Fraction
from functools import lru_cache

NUMBER = r"(?:[0-9]{1,24}(?:\.[0-9]{0,24})?|\.[0-9]{1,24})"

_QUANTITY = re.compile(rf"([+-]?{NUMBER})(?:[eE]([+-]?[0-9]{{1,2}})|([KMGTPE]i|[numkMGTPE]))?")
_SUFFIXES = {
    **{unit: Fraction(1000) ** (n - 3) for n, unit in enumerate("num kMGTPE") if unit != " "},
    **{f"{unit}i": Fraction(1024) ** n for n, unit in enumerate("KMGTPE", 1)},
}
_SIZE = re.compile(rf"({NUMBER}) ?([kmgtp]?)(i?)(b?)", re.IGNORECASE)
_DURATION_PART = rf"({NUMBER}) ?([smhdw]) ?"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


@lru_cache(maxsize=4096)
def parse_quantity(text: str | int | float) -> Fraction:
    """A Kubernetes quantity, such as `500m`, `64Gi` or `4e9`."""
    match = _QUANTITY.fullmatch(str(text))
    if not match:
        raise ValueError("is not a quantity, such as 2, 500m or 64Gi")
    number, exponent, suffix = match.groups()
    return Fraction(number) * (_SUFFIXES[suffix] if suffix else Fraction(10) ** int(exponent or 0))


def size_as_quantity(text: str) -> str:
    """A size as people write it, as a Kubernetes quantity. A bare number is in GB."""
    if match := _SIZE.fullmatch(text):
        number, unit, binary, byte = match.groups()
        if unit == "m" and not binary and not byte:
            raise ValueError("a final m means thousandths of a byte; write M or Mi")
        if unit and binary:
            return f"{plain_number(number)}{unit.upper()}i"
        if unit:
            return plain_number(number) + unit.upper().replace("K", "k")
        if not binary and not byte:
            return f"{plain_number(number)}G"
    elif _QUANTITY.fullmatch(text) and "e" in text.lower():
        return text
    raise ValueError("is not a size, such as 64 (in GB), 512Mi or 1.5GB")


def plain_number(text: str) -> str:
    """One spelling for each decimal, so that `16` and `16.0` make the same job."""
    whole, _, fraction = text.partition(".")
    return f"{int(whole or 0)}.{fraction}".rstrip("0").rstrip(".")


def parse_duration(value: object) -> object:
    """Seconds, from a number of them, a timedelta, or text such as `90s`, `2h` or `1h30m`."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bool):
        raise ValueError("is not a duration, such as 90s, 2h or 1d")
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if re.fullmatch(f"-?{NUMBER}", text):
        return float(text)
    if not re.fullmatch(f"(?:{_DURATION_PART}){{1,5}}", text):
        raise ValueError("is not a duration, such as 90s, 2h or 1d")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, text))


def format_bytes(size: int) -> str:
    """In GB, the unit of a job's `memory`, unless that would round to nothing."""
    unit, scale = ("GB", 10**9) if size >= 10**9 or size == 0 else ("MB", 10**6)
    return f"{plain_number(f'{size / scale:.2f}')} {unit}"


def format_duration(seconds: float) -> str:
    """The two largest units, such as `2h5m`."""
    left = round(seconds)
    parts: list[str] = []
    for unit in "dhms":
        count, left = divmod(left, _SECONDS[unit])
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"
