"""Backing off from lines whose pods the cluster would not take."""

from dataclasses import dataclass

from broker.model.reasons import Reason
from workers.outcomes.outcome import BLOCKING, Outcome
from workers.placement.fit import FitResult
from workers.queueing.cycle import LinePermissions

_DRY_RUN_SECONDS = 2.0
_MAX_PAUSE = 300.0
# Long enough for another context to take the job.
_BACK_OFF_SECONDS = 15.0
_MAX_REFUSED_PINS = 2
_REMEMBERED_SECONDS = 3600.0
_USUAL = {grow: LinePermissions(grow=grow) for grow in (False, True)}


@dataclass
class _Entry:
    result: FitResult
    until: float
    """Until then no job of the line starts here."""
    dry_run: bool = False
    """After that, each needs a successful dry run first."""
    cleared: bool = False
    tried: bool = False
    refused_pins: int = 0
    false_passes: int = 0
    """Claims in a row that a dry run cleared in vain, as when only part of a gang fits a quota."""


class LineBackoff:
    """The backoff of each line. It outlasts a line, which vanishes while its one job runs."""

    def __init__(self) -> None:
        self._by_line: dict[str, _Entry] = {}

    def __bool__(self) -> bool:
        return bool(self._by_line)

    def on_attempt_ended(self, line: str, outcome: Outcome, now: float) -> None:
        earlier = self._by_line.get(line)
        result = FitResult("later", outcome.reason or "", outcome.message or "")
        if outcome.kind != "withdrawn":
            # An ended pod gives its quota back.
            if earlier:
                earlier.false_passes = 0
            for each in self._by_line.values():
                if each.dry_run and not each.false_passes:
                    each.until = min(each.until, now)
            return
        if outcome.reason in BLOCKING:
            false_passes = earlier.false_passes + earlier.tried if earlier else 0
            pause = min(_DRY_RUN_SECONDS * 2 ** min(false_passes, 10), _MAX_PAUSE)
            self._by_line[line] = _Entry(
                result, now + pause, dry_run=True, false_passes=false_passes
            )
        elif outcome.reason == Reason.UNSCHEDULABLE:
            refused = (earlier.refused_pins if earlier else 0) + 1
            self._by_line[line] = _Entry(result, now, refused_pins=refused)
        else:
            refused = earlier.refused_pins if earlier else 0
            self._by_line[line] = _Entry(result, now + _BACK_OFF_SECONDS, refused_pins=refused)

    def blocking(self, line: str, now: float) -> FitResult | None:
        entry = self._by_line.get(line)
        held = entry and (now < entry.until or (entry.dry_run and not entry.cleared))
        return entry.result if entry and held else None

    def permissions(self, line: str, now: float, *, grow: bool) -> LinePermissions | None:
        if (entry := self._by_line.get(line)) is None:
            return _USUAL[grow]
        if self.blocking(line, now):
            return None
        # A scheduler that keeps refusing our choice knows something that the cache does not.
        return LinePermissions(
            entry.refused_pins < _MAX_REFUSED_PINS, grow, several=not entry.dry_run
        )

    def due_for_dry_run(self, now: float) -> list[str]:
        return [
            line
            for line, each in self._by_line.items()
            if each.dry_run and not each.cleared and each.until <= now
        ]

    def on_dry_run(self, line: str, refusal: Outcome | None, now: float) -> None:
        if refusal and refusal.reason in BLOCKING:
            # The last claim was not in vain: it is what fills the quota now.
            self._by_line.pop(line, None)
            self.on_attempt_ended(line, refusal, now)
        elif entry := self._by_line.get(line):
            entry.cleared = True

    def on_claim(self, line: str) -> None:
        if entry := self._by_line.get(line):
            entry.cleared, entry.tried = False, entry.cleared

    def next_change(self, now: float) -> float | None:
        """Also forgets what is long past."""
        for line in [n for n, s in self._by_line.items() if s.until < now - _REMEMBERED_SECONDS]:
            del self._by_line[line]
        return min(
            (each.until for each in self._by_line.values() if each.until > now), default=None
        )
