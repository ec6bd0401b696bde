"""Leaving a line's jobs to another context for a moment, because it may suit them better."""

from typing import NamedTuple

from workers.scheduler.lines import Line

RETRY_SECONDS = 0.1
# The other context's worker may be stuck, or too old to judge the line.
_MAX_SECONDS = 3.0


class _Deferral(NamedTuple):
    first_job: int
    since: float
    until: float


class Deferrals:
    """The lines whose last claim yielded to another context."""

    def __init__(self) -> None:
        self._by_line: dict[str, _Deferral] = {}

    def add(self, line: Line, now: float) -> None:
        known = self._current(line)
        first_job = line.head.sort_keys[0].order
        self._by_line[line.id] = _Deferral(
            first_job, known.since if known else now, now + RETRY_SECONDS
        )

    def forget(self, line: Line) -> None:
        self._by_line.pop(line.id, None)

    def waits(self, line_id: str, now: float) -> bool:
        return line_id in self._by_line and now < self._by_line[line_id].until

    def has_waited_enough(self, line: Line, now: float) -> bool:
        """Whether the other context has left the same job waiting for too long."""
        return bool((known := self._current(line)) and now >= known.since + _MAX_SECONDS)

    def _current(self, line: Line) -> _Deferral | None:
        known = self._by_line.get(line.id)
        return known if known and known.first_job == line.head.sort_keys[0].order else None
