"""One run: feed jobs, inject faults as they go, let all settle, and gather the evidence."""

import random
import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from redis import Redis, RedisError

from benchmarks.chaos.audit import History
from benchmarks.chaos.evidence import Evidence, read_events, read_ledger
from benchmarks.chaos.faults import KINDS, Scene, schedule
from benchmarks.chaos.leaks import holds_a_secret, saved_logs
from benchmarks.chaos.stage import CONTEXTS, FENCE, MIN_RUNTIME, PODS, Stage, stage
from benchmarks.chaos.workload import ADMIN, RIVAL, Submitter
from broker import Client
from workers.sandbox.rest import RestError

_SECRETS = "/api/v1/namespaces/default/secrets"
_BATCH = 20
_BACKLOG = 120
_TRIES = 5
_STUCK_SECONDS = 90
_SWEEP_SECONDS = 20


@dataclass(frozen=True)
class Plan:
    """More than `jobs` are sent if faults remain, so that every fault meets work in hand."""

    seed: int
    jobs: int
    faults: int
    kinds: Sequence[str] = tuple(KINDS)
    without: str | None = None


@dataclass(frozen=True)
class Result:
    evidence: Evidence
    faults: Counter[str]
    """Those that hit something."""
    seconds: float


def run(plan: Plan, say: Callable[[str], None] = print, logs: Path | None = None) -> Result:
    with (
        stage(plan.without) as staged,
        Client(staged.redis.url, owner=ADMIN, prefix="broker", timeout=10) as client,
        Client(staged.redis.url, owner=RIVAL, prefix="broker", timeout=10) as rival,
        Redis.from_url(staged.redis.url, decode_responses=True, socket_timeout=30) as redis,
    ):
        try:
            staged.all_seats()[0].process.wait_until(
                lambda: sum(each.ready for each in client.contexts()) == len(CONTEXTS), "A worker"
            )
            clients = {ADMIN: client, RIVAL: rival}
            submitter = Submitter(clients, plan.seed, staged.folder / "uploads")
            submitter.replace_secret(random.Random(plan.seed))
            began = time.monotonic()
            storm = _Storm(plan, staged, submitter, redis, say)
            faults = storm.run()
            seconds = time.monotonic() - began
            evidence = _gather(staged, submitter, redis)
            evidence.crashes += storm.mishaps
            return Result(evidence, faults, seconds)
        finally:
            if logs:
                _keep_logs(staged, logs)


class _Storm:
    def __init__(
        self,
        plan: Plan,
        staged: Stage,
        submitter: Submitter,
        redis: Redis,
        say: Callable[[str], None],
    ) -> None:
        self.mishaps: list[str] = []
        """Errors in the faults themselves. They fail the run, without costing its evidence."""
        self._plan = plan
        self._stage = staged
        self._submitter = submitter
        self._redis = redis
        self._say = say
        self._locks: dict[tuple[str, str], threading.Lock] = {}
        self._ended = 0
        self._last_ending = time.monotonic()

    def run(self) -> Counter[str]:
        """Returns once every job has ended, or none has for a long time."""
        plan, faults = self._plan, schedule(self._plan.seed, self._plan.faults, self._plan.kinds)
        begun: list[Future[str | None]] = []
        with ThreadPoolExecutor(8) as threads:
            while time.monotonic() - self._last_ending < _STUCK_SECONDS:
                self._stage.revive()
                self._count_endings()
                while len(begun) < plan.faults * min((self._ended - _BATCH) / plan.jobs / 0.9, 1):
                    begun.append(threads.submit(self._inject, len(begun), *faults[len(begun)]))
                sent = len(self._submitter.specs)
                calm = len(begun) == plan.faults and all(each.done() for each in begun)
                if calm and self._ended >= sent >= plan.jobs:
                    break
                if sent - self._ended < _BACKLOG and (sent < plan.jobs or not calm):
                    self._submitter.submit(_BATCH)
                else:
                    time.sleep(0.1)
        self.mishaps = [f"a fault: {each.exception()!r}" for each in begun if each.exception()]
        return Counter(kind for each in begun if not each.exception() and (kind := each.result()))

    def _count_endings(self) -> None:
        with suppress(RedisError):
            ended = self._redis.zcard("broker:ended:keyed")
            if ended // 500 > self._ended // 500:
                self._say(f"{ended} jobs have ended")
            if ended > self._ended:
                self._ended, self._last_ending = ended, time.monotonic()

    def _inject(self, number: int, name: str, context: str) -> str | None:
        kind, dice = KINDS[name], random.Random(f"{self._plan.seed}/fault/{number}")
        target = (kind.target, "" if kind.target in ("redis", "secret") else context)
        with self._locks.setdefault(target, threading.Lock()):
            for _ in range(_TRIES):
                try:
                    if kind.inject(Scene(self._stage, self._submitter, context, dice)):
                        return name
                except RestError as error:
                    # The pod went first, or the server has only just started.
                    if error.status not in (404, 409, 429):
                        raise
                time.sleep(0.3)
        return None


def _gather(staged: Stage, submitter: Submitter, redis: Redis) -> Evidence:
    submitter.delete_secret()
    deadline = time.monotonic() + FENCE + _SWEEP_SECONDS
    while (leftovers := _leftovers(staged)) and time.monotonic() < deadline:
        staged.revive()
        time.sleep(0.2)
    history = History()
    for name, cluster in staged.clusters.items():
        with cluster.audit_log.open() as lines:
            history.read(name, lines)
    tails = saved_logs(redis)
    files = [seat.log for seat in staged.all_seats()]
    files += [cluster.audit_log for cluster in staged.clusters.values()]
    # The append-only file has all that was ever written, events included.
    files += staged.redis.folder.rglob("*.aof")
    return Evidence(
        submitter.specs,
        submitter.ids,
        submitter.cancelled,
        read_ledger(redis),
        read_events(redis),
        history,
        leftovers,
        [crash for seat in staged.all_seats() for crash in seat.crashes],
        submitter.given,
        [name for name, text in tails.items() if holds_a_secret(text)]
        + [path.name for path in files if holds_a_secret(path.read_bytes())],
        sum(b"***" in text for text in tails.values()),
        MIN_RUNTIME,
    )


def _leftovers(staged: Stage) -> list[str]:
    return [
        f"{name}/{each['metadata']['name']}"
        for name, cluster in staged.clusters.items()
        for path in (PODS, _SECRETS)
        for each in cluster.plane.rest.get(path)["items"]
        if not each["metadata"]["name"].startswith("broker-identity.")
    ]


def _keep_logs(staged: Stage, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for seat in staged.all_seats():
        shutil.copy(seat.log, folder)
    for name, cluster in staged.clusters.items():
        shutil.copy(cluster.audit_log, folder / f"audit-{name}.log")
        shutil.copy(cluster.plane.folder / "kube-apiserver.log", folder / f"server-{name}.log")
