"""The scheduler's copy of the waiting lines, which follows only what changes in Redis."""

import asyncio
import heapq
from collections.abc import Mapping
from contextlib import suppress

import orjson

from broker.model.reasons import Reason
from workers.clock import Clock
from workers.cluster.cache import ClusterCache
from workers.cluster.facts_cache import MAX_FACTS_AGE, FactsCache
from workers.config.context import ContextConfig
from workers.ledger.lines import LineChanges, LineLedger
from workers.queueing.owner_queue import LineHead, SortKey
from workers.scheduler.lines import Line, compile_line
from workers.secrets.selection import SecretSelector
from workers.time_slices import take_turn
from workers.wakeups import Signal

_LINES_AT_ONCE = 32
# How long a cycle waits for new lines, so that those which came together are judged together.
_PATIENCE_SECONDS = 0.2
_FIRST_PATIENCE_SECONDS = 1.0


class _Owner:
    """One owner's lines. Those that are not compiled yet are compiled in the owner's own order."""

    def __init__(self, secrets: SecretSelector) -> None:
        self.lines: dict[str, Line] = {}
        self.uncompiled: dict[str, LineHead] = {}
        self.secrets = secrets
        self.needs_review = True
        self.compiling = False
        self._order: list[tuple[SortKey, str]] = []

    def add_uncompiled(self, line_id: str, head: LineHead) -> None:
        self.uncompiled[line_id] = head
        heapq.heappush(self._order, (head.sort_keys[0], line_id))

    def next_batch(self) -> dict[str, LineHead]:
        batch: dict[str, LineHead] = {}
        while self._order and len(batch) < _LINES_AT_ONCE:
            if (line_id := heapq.heappop(self._order)[1]) in self.uncompiled:
                batch[line_id] = self.uncompiled[line_id]
        return batch


class LineCache:
    """Reads the lines that have changed, and compiles each owner's new lines in a task of its own.

    `compiled` is handed from one lease to the next, so that the work is not done again.
    """

    def __init__(
        self,
        config: ContextConfig,
        facts: FactsCache,
        cache: ClusterCache,
        ledger: LineLedger,
        clock: Clock,
        tasks: asyncio.TaskGroup,
        compiled: dict[str, Line],
    ) -> None:
        self.by_id: dict[str, Line] = {}
        self.reviewing: set[str] = set()
        """The owners whose lines may not yet reflect their secrets or the cluster's facts."""
        self.outdated = True
        self.changes_read = Signal[[LineChanges]]()
        self.line_changed = Signal[[Line]]()
        self.line_removed = Signal[[Line]]()
        self.reviewed = Signal[[]]()
        self._config = config
        self._facts = facts
        self._cache = cache
        self._ledger = ledger
        self._now = clock.monotonic
        self._tasks = tasks
        self._compiled = compiled
        self._owners: dict[str, _Owner] = {}
        self._owner_of: dict[str, str] = {}
        self._is_first_read = True
        self._want_fast_network: set[str] = set()
        self._same_networks: set[Line] = set()

    @property
    def has_several_owners(self) -> bool:
        return len(self._owners) > 1

    async def refresh(self) -> None:
        self.outdated, touched = False, set[str]()
        while True:
            changes = await self._ledger.changes()
            touched |= self._apply(changes)
            if changes.complete:
                break
        first_batches = [self._start_compiling(name) for name in touched & self._owners.keys()]
        patience = _FIRST_PATIENCE_SECONDS if self._is_first_read else _PATIENCE_SECONDS
        if self._is_first_read:
            self._is_first_read = False
            for line_id in self._compiled.keys() - self._owner_of.keys():
                del self._compiled[line_id]
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                for first_batch in filter(None, first_batches):
                    await first_batch.wait()

    def review_all(self) -> None:
        """For when the facts about the cluster have changed."""
        for name in self._owners:
            self._request_review(name)
            self._start_compiling(name)

    def on_nodes_changed(self) -> None:
        """The owners' other jobs go on starting, or a busy autoscaler would hold them up."""
        self._same_networks.clear()
        for name in self._want_fast_network:
            self._owners[name].needs_review = True
            self._start_compiling(name)

    def has_same_networks(self, line: Line) -> bool:
        """Whether the nodes still offer the fast networks that the line was compiled for."""
        if line.shape.network_searches and line not in self._same_networks:
            if not line.shape.has_same_networks(self._config, self._cache.state):
                return False
            self._same_networks.add(line)
        return True

    def update(self, heads: Mapping[str, LineHead]) -> None:
        for line_id, head in heads.items():
            if not head.sort_keys:
                self.remove(line_id)
            elif (line := self.by_id.get(line_id)) and line.head != head:
                line.head = head
                self.line_changed(line)

    def remove(self, line_id: str) -> None:
        """For a line that has run out."""
        if name := self._owner_of.pop(line_id, None):
            self._compiled.pop(line_id, None)
            self._withdraw(line_id)
            self._owners[name].uncompiled.pop(line_id, None)
            self._forget_if_idle(name)

    def _apply(self, changes: LineChanges) -> set[str]:
        """Returns the owners for whom there is something to compile or review."""
        touched = set(self._owners if changes.new_secrets is None else changes.new_secrets)
        for name in touched & self._owners.keys():
            self._request_review(name)
        for line_id in changes.emptied:
            self.remove(line_id)
        for line_id, name, head in changes.changed:
            if line := self.by_id.get(line_id):
                line.head = head
                self.line_changed(line)
                continue
            if name not in self._owners:
                self._owners[name] = _Owner(SecretSelector([], self._config.context))
            self._owners[name].add_uncompiled(line_id, head)
            self._owner_of[line_id] = name
            touched.add(name)
        self.update(changes.reserved_here)
        self.changes_read(changes)
        return touched

    def _request_review(self, name: str) -> None:
        self._owners[name].needs_review = True
        self.reviewing.add(name)

    def _start_compiling(self, name: str) -> asyncio.Event | None:
        """Returns an event that is set after the first batch, unless the work is under way."""
        if (owner := self._owners[name]).compiling:
            return None
        owner.compiling, first_batch = True, asyncio.Event()
        self._tasks.create_task(self._compile_all(name, first_batch))
        return first_batch

    async def _compile_all(self, name: str, first_batch: asyncio.Event) -> None:
        owner = self._owners[name]
        while owner.needs_review or owner.uncompiled:
            batch, review, owner.needs_review = owner.next_batch(), owner.needs_review, False
            texts, secrets = await self._ledger.describe(list(batch), name if review else None)
            if review:
                owner.secrets = SecretSelector(secrets, self._config.context)
                await self._review(name)
            for line_id, text in zip(batch, texts, strict=False):
                # A line that was found empty may have gained a job since.
                if text or owner.uncompiled.get(line_id) is batch[line_id]:
                    await self._compile(name, line_id, text)
            for line_id in batch.keys() & owner.uncompiled.keys():
                owner.add_uncompiled(line_id, owner.uncompiled[line_id])
            first_batch.set()
        owner.compiling = False
        first_batch.set()
        self._forget_if_idle(name)

    async def _compile(self, name: str, line_id: str, text: str) -> None:
        owner, line = self._owners[name], self._compiled.get(line_id) if text else None
        if text and not (line and self._follow(line)):
            line = await self._compile_afresh(name, line_id, text)
        if line and (head := owner.uncompiled.pop(line_id, None)):
            line.head, line.since, line.may_return = head, self._now(), False
            self.by_id[line_id] = owner.lines[line_id] = self._compiled[line_id] = line
            if line.shape.network_searches:
                self._want_fast_network.add(name)
            self.line_changed(line)
        else:
            self.remove(line_id)

    async def _compile_afresh(self, name: str, line_id: str, text: str) -> Line | None:
        while True:
            await take_turn(name)
            secrets, facts = self._owners[name].secrets, self._facts.current
            description, cluster = orjson.loads(text), self._cache.state
            line = await compile_line(line_id, description, self._config, secrets, facts, cluster)
            refusal = line.shape.refusal if line else None
            if refusal and refusal.reason == Reason.NAMESPACE_REFUSED:
                # A job is not rejected for a rule that may have been lifted unannounced.
                await self._facts.refresh(MAX_FACTS_AGE)
            if facts is self._facts.current and (not line or self.has_same_networks(line)):
                return line

    def _follow(self, line: Line) -> bool:
        """False if the line must be compiled again."""
        secrets = self._owners[line.owner].secrets
        return line.follow(secrets, self._facts.current) and self.has_same_networks(line)

    async def _review(self, name: str) -> None:
        owner = self._owners[name]
        for line in list(owner.lines.values()):
            await take_turn(name)
            if line.id in owner.lines:
                missing = line.missing_secrets
                if not self._follow(line):
                    self._withdraw(line.id)
                    owner.add_uncompiled(line.id, line.head)
                elif line.missing_secrets != missing:
                    self.line_changed(line)
        if name in self.reviewing and not owner.needs_review:
            self.reviewing.remove(name)
            self.reviewed()

    def _withdraw(self, line_id: str) -> None:
        if line := self.by_id.pop(line_id, None):
            del self._owners[line.owner].lines[line_id]
            self._same_networks.discard(line)
            self.line_removed(line)

    def _forget_if_idle(self, name: str) -> None:
        owner = self._owners[name]
        if not (owner.lines or owner.uncompiled or owner.compiling):
            del self._owners[name]
            self.reviewing.discard(name)
            self._want_fast_network.discard(name)
