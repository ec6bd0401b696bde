"""Parses a request for accelerators, such as `L4:2`, in each form that job files use."""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from broker.model.base import as_text
from broker.model.quantities import NUMBER

MAX_PER_NODE = 1024

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,99}")
_BY_MEMORY = re.compile(r"(?:([A-Za-z]+):)?([0-9]{1,5})GB(\+?)(?::(.+))?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Accelerator:
    """A request for a model by `name`, or for any card with `memory_gb` of memory."""

    name: str | None
    count: int = 1
    memory_gb: int | None = None
    at_least: bool = False
    vendor: str | None = None

    def __str__(self) -> str:
        if self.name is not None:
            return f"{self.name}:{self.count}"
        vendor = f"{self.vendor}:" if self.vendor else ""
        return f"{vendor}{self.memory_gb}GB{'+' if self.at_least else ''}:{self.count}"


@lru_cache(maxsize=1024)
def parse_accelerator(text: str) -> Accelerator:
    text = ":".join(part.strip() for part in text.split(":"))
    if match := _BY_MEMORY.fullmatch(text):
        vendor, memory, plus, count = match.groups()
        return Accelerator(None, _count(count), int(memory), bool(plus), vendor and vendor.lower())
    name, colon, count = text.partition(":")
    if not _NAME.fullmatch(name):
        raise ValueError("write a model and a count, such as L4:2")
    # A longer number can be a model, as 4090 is.
    if name.isdigit() and len(name) <= 2:
        raise ValueError(f"name a model too, such as L4:{name}, or write GPU:{name} for any model")
    return Accelerator(name, _count(count if colon else None))


def normalize_accelerators(value: object) -> tuple[str, ...]:
    """Each choice as `NAME:COUNT`, from a string, a map, a set, or a list of those."""
    if value is None:
        return ()
    if isinstance(value, str):
        return (str(parse_accelerator(value)),)
    if isinstance(value, dict):
        value = [name if n is None else f"{name}:{as_text(n)}" for name, n in value.items()]
    elif isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if not isinstance(value, list | tuple) or not all(isinstance(v, str | dict) for v in value):
        raise ValueError("write a model and a count, such as L4:2, or a list of them")
    return tuple(dict.fromkeys(each for item in value for each in normalize_accelerators(item)))


def _count(text: str | None) -> int:
    if text is None:
        return 1
    if not re.fullmatch(NUMBER, text):
        raise ValueError("the count after the colon must be a number, as in L4:2")
    count = Fraction(text)
    if count.denominator != 1:
        raise ValueError(
            "Kubernetes hands out whole GPUs only. Ask for 1, or for a MIG or shared slice by the "
            "name that `broker gpus` shows"
        )
    if not 1 <= count <= MAX_PER_NODE:
        raise ValueError(
            f"the count must be from 1 to {MAX_PER_NODE}. For no GPU, leave the field out"
        )
    return int(count)
