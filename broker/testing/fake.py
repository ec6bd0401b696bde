"""The test's handle on a worker that runs in a thread, and whose jobs do as the test says."""

import asyncio
import secrets
import threading
from collections.abc import Coroutine, Mapping
from typing import Any, Self, TypeVar

import fakeredis
import orjson
from redis.asyncio import ConnectionPool

from broker.async_client import AsyncClient
from broker.client import Client
from broker.model.reasons import Reason
from broker.model.records import Job
from broker.store.address import IN_PROCESS, Address
from broker.testing.worker import FakeWorker
from workers.config.settings import Settings
from workers.outcomes.outcome import Outcome

_T = TypeVar("_T")


class FakeBroker:
    """Admits jobs with the worker's own code, and runs none. It has one context, `fake`.

    `settings` is a worker config, as a dictionary. With the `url` of a real Redis, it uses that.
    """

    def __init__(
        self,
        settings: Mapping[str, Any] | None = None,
        *,
        url: str | None = None,
        prefix: str = "broker",
    ) -> None:
        checked = Settings.model_validate(settings or {})
        self.url, self.prefix = url or f"fake://{secrets.token_hex(8)}", prefix
        if url is None:
            self._server = fakeredis.FakeServer(version=(7,))
            IN_PROCESS[self.url] = self._pool
        self._clients: list[Client] = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._worker = FakeWorker(Address(self.url, prefix), checked)
        self._run(self._worker.open())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._loop.is_closed():
            return
        for client in self._clients:
            client.close()
        try:
            self._run(self._worker.close())
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            IN_PROCESS.pop(self.url, None)

    def client(self, owner: str | None = None) -> Client:
        self._clients.append(Client(self.url, owner=owner, prefix=self.prefix))
        return self._clients[-1]

    def async_client(self, owner: str | None = None) -> AsyncClient:
        return AsyncClient(self.url, owner=owner, prefix=self.prefix)

    def start(self, job_id: str) -> Job:
        """Makes a waiting job `running`. Any backoff is skipped."""
        return self._run(self._worker.start(job_id))

    def finish(self, job_id: str, result: object = None, *, log: str = "") -> Job:
        """Lets the job succeed. If it waits, it is started first."""
        outcome = Outcome("succeeded", exit_code=0, result=_as_json(result))
        return self._run(self._worker.end(job_id, outcome, log))

    def fail(self, job_id: str, exit_code: int = 1, *, result: object = None, log: str = "") -> Job:
        """Lets the job's attempt fail. A job with `retries` left is queued again."""
        message = f"exited with code {exit_code}"
        outcome = Outcome("failed", Reason.ERROR, message, exit_code, _as_json(result))
        return self._run(self._worker.end(job_id, outcome, log))

    def evict(self, job_id: str) -> Job:
        """Interrupts the job's attempt, which counts against its `infra_retries`."""
        outcome = Outcome("interrupted", Reason.EVICTED, "the pod was evicted")
        return self._run(self._worker.end(job_id, outcome, ""))

    def _run(self, work: Coroutine[None, None, _T]) -> _T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _pool(self, decode: bool) -> ConnectionPool:
        redis = fakeredis.FakeAsyncRedis(server=self._server, decode_responses=decode, protocol=2)
        return redis.connection_pool


def _as_json(result: object) -> str | None:
    return None if result is None else orjson.dumps(result).decode()
