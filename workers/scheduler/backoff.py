"""Backing off from lines whose pods the cluster would not take."""

import heapq
import math
from collections.abc import Hashable
from dataclasses import dataclass

from broker.model.reasons import Reason
from workers.outcomes.outcome import TEMPORARY_REFUSALS, Outcome
from workers.placement.fit import FitResult
from workers.queueing.cycle import LinePermissions

_DRY_RUN_SECONDS = 2.0
_MAX_PAUSE = 300.0
# Long enough for another context to take the job.
_BACK_OFF_SECONDS = 15.0
_MAX_UNSCHEDULABLE_PINS = 2
_REMEMBERED_SECONDS = 3600.0
_MAX_MISSING_SECONDS = 60.0
# With this many of a group's lines waiting for a quota, its other lines do not try their luck.
_MAX_REFUSED_LINES = 8
_USUAL = {ask: LinePermissions(may_ask_autoscaler=ask) for ask in (False, True)}


@dataclass
class _Entry:
    result: FitResult
    until: float
    """Until then no job of the line starts here."""
    group: Hashable = None
    needs_dry_run: bool = False
    """After that, each needs a successful dry run first."""
    dry_run_passed: bool = False
    claimed_after_dry_run: bool = False
    refusals_after_dry_run: int = 0
    """How many in a row, as when only part of a gang fits a quota."""
    unschedulable_pins: int = 0


class LineBackoff:
    """The backoff of each line. It outlasts a line, which vanishes while its one job runs."""

    def __init__(self) -> None:
        self._by_line: dict[str, _Entry] = {}
        self._refused: dict[Hashable, dict[str, _Entry]] = {}  # those that need a dry run
        self._changes: list[float] = []  # a heap

    def __bool__(self) -> bool:
        return bool(self._by_line)

    def on_attempt_ended(
        self, line: str, outcome: Outcome, now: float, group: Hashable = None
    ) -> None:
        """`group` is the same for lines that are likely to meet the same quota."""
        earlier = self._by_line.get(line)
        result = FitResult("later", outcome.reason or "", outcome.message or "")
        pins = earlier.unschedulable_pins if earlier else 0
        if outcome.kind != "withdrawn" or outcome.reason in (Reason.DRAINED, Reason.RECLAIMED):
            self._on_pods_accepted(earlier, now)
        elif outcome.reason in TEMPORARY_REFUSALS:
            refusals = earlier.refusals_after_dry_run if earlier else 0
            if earlier and earlier.claimed_after_dry_run:
                refusals += 1
            until = now + min(_DRY_RUN_SECONDS * 2 ** min(refusals, 10), _MAX_PAUSE)
            entry = _Entry(
                result, until, group, needs_dry_run=True, refusals_after_dry_run=refusals
            )
            self._set(line, entry)
        elif outcome.reason == Reason.UNSCHEDULABLE:
            self._set(line, _Entry(result, now, unschedulable_pins=pins + 1))
        else:
            self._set(line, _Entry(result, now + _BACK_OFF_SECONDS, unschedulable_pins=pins))

    def blocking(self, line: str, now: float, group: Hashable = None) -> FitResult | None:
        if entry := self._by_line.get(line):
            waits = now < entry.until or (entry.needs_dry_run and not entry.dry_run_passed)
            return entry.result if waits else None
        # A line whose dry run is long overdue has run out, or has no room for another reason.
        refused = [
            each.result
            for each in self._refused.get(group, {}).values()
            if not each.dry_run_passed and now < each.until + _DRY_RUN_SECONDS
        ]
        return refused[0] if len(refused) >= _MAX_REFUSED_LINES else None

    def permissions(
        self, line: str, now: float, group: Hashable = None, *, may_ask_autoscaler: bool
    ) -> LinePermissions | None:
        if self._by_line and self.blocking(line, now, group):
            return None
        if (entry := self._by_line.get(line)) is None:
            return _USUAL[may_ask_autoscaler]
        # If kube-scheduler keeps turning down our choice, it knows something that we do not.
        may_pin = entry.unschedulable_pins < _MAX_UNSCHEDULABLE_PINS
        return LinePermissions(may_pin, may_ask_autoscaler, not entry.needs_dry_run)

    def due_for_dry_run(self, now: float) -> list[str]:
        return [
            line
            for group in self._refused.values()
            for line, each in group.items()
            if not each.dry_run_passed and each.until <= now
        ]

    def on_dry_run(self, line: str, refusal: Outcome | None, now: float) -> None:
        if not (entry := self._by_line.get(line)):
            return
        if refusal and refusal.reason in TEMPORARY_REFUSALS:
            # The last claim was not in vain: it is what fills the quota now.
            self._set(line, None)
            self.on_attempt_ended(line, refusal, now, entry.group)
        else:
            entry.dry_run_passed = True

    def on_claim(self, line: str) -> None:
        if entry := self._by_line.get(line):
            entry.claimed_after_dry_run, entry.dry_run_passed = entry.dry_run_passed, False

    def on_line_missing(self, line: str, now: float) -> None:
        """A dry run is due, but the line has no jobs. One may be on its way back."""
        if (entry := self._by_line.get(line)) and now > entry.until + _MAX_MISSING_SECONDS:
            self._set(line, None)

    def next_change(self, now: float) -> float:
        """Also forgets what is long past."""
        while self._by_line:  # The oldest entry is first.
            line, entry = next(iter(self._by_line.items()))
            if entry.until + _REMEMBERED_SECONDS > now:
                break
            self._set(line, None)
        while self._changes and self._changes[0] <= now:
            heapq.heappop(self._changes)
        return self._changes[0] if self._changes else math.inf

    def _set(self, line: str, entry: _Entry | None) -> None:
        if (old := self._by_line.pop(line, None)) and old.needs_dry_run:
            del self._refused[old.group][line]
            if not self._refused[old.group]:
                del self._refused[old.group]
        if entry:
            self._by_line[line] = entry
            heapq.heappush(self._changes, entry.until)
            if entry.needs_dry_run:
                self._refused.setdefault(entry.group, {})[line] = entry

    def _on_pods_accepted(self, own: _Entry | None, now: float) -> None:
        if own:
            own.refusals_after_dry_run = 0
            if own.unschedulable_pins < _MAX_UNSCHEDULABLE_PINS:
                own.unschedulable_pins = 0
        # An ended pod gives its quota back.
        for group in self._refused.values():
            for each in group.values():
                if not each.refusals_after_dry_run:
                    each.until = min(each.until, now)
