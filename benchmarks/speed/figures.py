"""A measurement, and whether it meets its target."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Figure:
    measure: str
    value: float
    unit: str
    target: tuple[Literal["at least", "at most"], float] | None = None
    detail: str = ""

    @property
    def met(self) -> bool:
        if self.target is None:
            return True
        bound, limit = self.target
        return self.value >= limit if bound == "at least" else self.value <= limit

    def __str__(self) -> str:
        target = f"{self.target[0]} {self.target[1]:g}" if self.target else ""
        verdict = "" if self.met else "MISSED"
        value = f"{self.value:,.{0 if self.value >= 100 else 2}f} {self.unit}"
        return f"{self.measure:<58}{value:>12}  {target:<14}{verdict:<8}{self.detail}"


def percentile(samples: Sequence[float], percent: float) -> float:
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


def wait_for(condition: Callable[[], object], seconds: float = 600, step: float = 0.02) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"the benchmark's condition did not hold within {seconds:g} s")
        time.sleep(step)
