"""The scheduler's copy of the waiting lines, usage and reservations."""

from collections.abc import Mapping

from workers.clock import Clock
from workers.config.context import ContextConfig
from workers.ledger.lines import LineLedger
from workers.queueing.fair_queue import LineHead
from workers.queueing.shares import CurrentUsage
from workers.scheduler.lines import Line
from workers.secrets.records import SecretRecords
from workers.secrets.selection import SecretSelector


class LineCache:
    """Keeps that copy in step with Redis, by reading only the lines that have changed."""

    def __init__(
        self, config: ContextConfig, ledger: LineLedger, secrets: SecretRecords, clock: Clock
    ) -> None:
        self.by_id: dict[str, Line] = {}
        self.usage = CurrentUsage()
        self.reserved_here: set[str] = set()
        self.reserved_elsewhere: set[str] = set()
        self.secrets_version = ""
        self.newest = 0.0
        """When the latest line was first seen."""
        self.outdated = True
        self.drained = False
        self._config = config
        self._ledger = ledger
        self._secret_records = secrets
        self._now = clock.monotonic
        self._reached = 0
        self._secrets: dict[str, SecretSelector] = {}
        self._clock_offset = 0.0

    @property
    def owners(self) -> list[str]:
        """Those who had a line at the last refresh."""
        return list(self._secrets)

    def redis_time(self, monotonic: float) -> float:
        return monotonic + self._clock_offset

    async def refresh(self) -> None:
        self.outdated = False
        while True:
            changes = await self._ledger.changes(self._reached)
            self._clock_offset = changes.now - self._now()
            # First, so that no line is ever judged without its secrets.
            arriving = {about["owner"] for _, about, _ in changes.changed}
            await self._read_secrets(arriving, changes.secrets_version)
            now = self._now()
            for line_id, about, head in changes.changed:
                if line := self.by_id.get(line_id) or Line.of(
                    line_id, about, self._config, self._secrets[about["owner"]], now
                ):
                    line.head, line.verdict = head, None
                    self.by_id[line_id] = line
                    self.newest = max(self.newest, line.since)
            self._reached, self.drained = changes.reached, changes.drained
            self.update(changes.reserved_here, changes.usage)
            self.reserved_here = set(changes.reserved_here)
            self.reserved_elsewhere = changes.reserved_elsewhere
            if changes.complete:
                break

    def update(self, heads: Mapping[str, LineHead], usage: CurrentUsage) -> None:
        self.usage = usage
        for line_id, head in heads.items():
            if not head.sort_keys:
                self.by_id.pop(line_id, None)
            elif line_id in self.by_id:
                self.by_id[line_id].head = head

    async def _read_secrets(self, arriving: set[str], version: str) -> None:
        known = self._secrets if version == self.secrets_version else {}
        self._secrets = {
            owner: known[owner] if owner in known else await self._secret_records.secrets_of(owner)
            for owner in arriving | {line.owner for line in self.by_id.values()}
        }
        if version != self.secrets_version:
            for line in self.by_id.values():
                line.review_secrets(self._config, self._secrets[line.owner])
        self.secrets_version = version
