"""The clock that the scheduling loop and attempts are given, so that tests can supply their own."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Clock:
    """`monotonic` must agree with the event loop's clock, by which all waiting is done."""

    monotonic: Callable[[], float] = time.monotonic
    unix: Callable[[], float] = time.time
