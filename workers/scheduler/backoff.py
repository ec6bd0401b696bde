"""Backing off from lines whose pods the cluster would not take."""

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
_USUAL = {ask: LinePermissions(may_ask_autoscaler=ask) for ask in (False, True)}


@dataclass
class _Entry:
    result: FitResult
    until: float
    """Until then no job of the line starts here."""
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

    def __bool__(self) -> bool:
        return bool(self._by_line)

    def on_attempt_ended(self, line: str, outcome: Outcome, now: float) -> None:
        earlier = self._by_line.get(line)
        result = FitResult("later", outcome.reason or "", outcome.message or "")
        pins = earlier.unschedulable_pins if earlier else 0
        if outcome.kind != "withdrawn" or outcome.reason == Reason.DRAINED:
            self._on_pods_accepted(earlier, now)
        elif outcome.reason in TEMPORARY_REFUSALS:
            refusals = earlier.refusals_after_dry_run if earlier else 0
            if earlier and earlier.claimed_after_dry_run:
                refusals += 1
            pause = min(_DRY_RUN_SECONDS * 2 ** min(refusals, 10), _MAX_PAUSE)
            self._by_line[line] = _Entry(
                result, now + pause, needs_dry_run=True, refusals_after_dry_run=refusals
            )
        elif outcome.reason == Reason.UNSCHEDULABLE:
            self._by_line[line] = _Entry(result, now, unschedulable_pins=pins + 1)
        else:
            self._by_line[line] = _Entry(result, now + _BACK_OFF_SECONDS, unschedulable_pins=pins)

    def blocking(self, line: str, now: float) -> FitResult | None:
        entry = self._by_line.get(line)
        if entry and (now < entry.until or (entry.needs_dry_run and not entry.dry_run_passed)):
            return entry.result
        return None

    def permissions(
        self, line: str, now: float, *, may_ask_autoscaler: bool
    ) -> LinePermissions | None:
        if (entry := self._by_line.get(line)) is None:
            return _USUAL[may_ask_autoscaler]
        if self.blocking(line, now):
            return None
        # If kube-scheduler keeps turning down our choice, it knows something that we do not.
        may_pin = entry.unschedulable_pins < _MAX_UNSCHEDULABLE_PINS
        return LinePermissions(may_pin, may_ask_autoscaler, not entry.needs_dry_run)

    def due_for_dry_run(self, now: float) -> list[str]:
        return [
            line
            for line, each in self._by_line.items()
            if each.needs_dry_run and not each.dry_run_passed and each.until <= now
        ]

    def on_dry_run(self, line: str, refusal: Outcome | None, now: float) -> None:
        if refusal and refusal.reason in TEMPORARY_REFUSALS:
            # The last claim was not in vain: it is what fills the quota now.
            self._by_line.pop(line, None)
            self.on_attempt_ended(line, refusal, now)
        elif entry := self._by_line.get(line):
            entry.dry_run_passed = True

    def on_claim(self, line: str) -> None:
        if entry := self._by_line.get(line):
            entry.claimed_after_dry_run, entry.dry_run_passed = entry.dry_run_passed, False

    def next_change(self, now: float) -> float | None:
        """Also forgets what is long past."""
        for line in [n for n, s in self._by_line.items() if s.until < now - _REMEMBERED_SECONDS]:
            del self._by_line[line]
        return min(
            (each.until for each in self._by_line.values() if each.until > now), default=None
        )

    def _on_pods_accepted(self, own: _Entry | None, now: float) -> None:
        if own:
            own.refusals_after_dry_run = 0
            if own.unschedulable_pins < _MAX_UNSCHEDULABLE_PINS:
                own.unschedulable_pins = 0
        # An ended pod gives its quota back.
        for each in self._by_line.values():
            if each.needs_dry_run and not each.refusals_after_dry_run:
                each.until = min(each.until, now)
