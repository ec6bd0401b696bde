"""A loop's copy of the waiting lines, of usage and of reservations, kept in step with Redis."""

import time
from collections.abc import Mapping

from workers.config.context import ContextConfig
from workers.ledger.contexts import ContextLedger
from workers.ledger.lines import LineLedger
from workers.queueing.fair_queue import LineHead
from workers.queueing.shares import CurrentUsage
from workers.scheduler.lines import Line
from workers.secrets.selection import SecretSelector


class LineCache:
    def __init__(self, config: ContextConfig, ledger: LineLedger, contexts: ContextLedger) -> None:
        self.lines: dict[str, Line] = {}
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
        self._contexts = contexts
        self._surveyed = 0
        self._secrets: dict[str, SecretSelector] = {}
        self._clock_offset = 0.0

    @property
    def owners(self) -> list[str]:
        """Those who had a line at the last survey."""
        return list(self._secrets)

    def redis_time(self, monotonic: float) -> float:
        return monotonic + self._clock_offset

    async def survey(self) -> None:
        self.outdated = False
        while True:
            survey = await self._ledger.survey(self._surveyed)
            self._clock_offset = survey.now - time.monotonic()
            # First, so that no line is ever judged without its secrets.
            arriving = {about["owner"] for _, about, _ in survey.changed}
            await self._read_secrets(arriving, survey.secrets_version)
            now = time.monotonic()
            for line_id, about, head in survey.changed:
                if line := self.lines.get(line_id) or Line.of(
                    line_id, about, self._config, self._secrets[about["owner"]], now
                ):
                    line.head, line.told = head, None
                    self.lines[line_id] = line
                    self.newest = max(self.newest, line.since)
            self._surveyed, self.drained = survey.reached, survey.drained
            self.update(survey.reserved_here, survey.usage)
            self.reserved_here = set(survey.reserved_here)
            self.reserved_elsewhere = survey.reserved_elsewhere
            if survey.complete:
                break

    def update(self, heads: Mapping[str, LineHead], usage: CurrentUsage) -> None:
        self.usage = usage
        for line_id, head in heads.items():
            if not head.sort_keys:
                self.lines.pop(line_id, None)
            elif line_id in self.lines:
                self.lines[line_id].head = head

    async def _read_secrets(self, arriving: set[str], version: str) -> None:
        known = self._secrets if version == self.secrets_version else {}
        self._secrets = {
            owner: known[owner] if owner in known else await self._contexts.secrets_of(owner)
            for owner in arriving | {line.owner for line in self.lines.values()}
        }
        if version != self.secrets_version:
            for line in self.lines.values():
                line.review_secrets(self._config, self._secrets[line.owner])
        self.secrets_version = version
