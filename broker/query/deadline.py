"""The end of a wait's timeout, which also bounds the reading of a large selection."""

import time

from broker.errors import Timeout

MAX_LATE_READS = 5000
"""The jobs that are still read once the time is up, so that a timeout of 0 can poll."""


class Deadline:
    """Starts when it is made. With a timeout of None it never passes."""

    def __init__(self, timeout: float | None) -> None:
        self._end = None if timeout is None else time.monotonic() + timeout
        self._late_reads = 0

    @property
    def remaining(self) -> float | None:
        return None if self._end is None else max(0, self._end - time.monotonic())

    def overrun_by(self, reads: int) -> bool:
        """Counts jobs that were read. True once: when they reach the limit of late reads."""
        before = self._late_reads
        if self.remaining == 0:
            self._late_reads += reads
        return before < MAX_LATE_READS <= self._late_reads


def timed_out(which: str) -> Timeout:
    return Timeout(f"{which} not ended within the timeout. Nothing was cancelled.")
