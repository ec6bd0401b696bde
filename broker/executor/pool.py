"""The executor, whose futures are jobs."""

import concurrent.futures
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

from broker.client import Client
from broker.errors import BrokerError, Timeout, Unreachable
from broker.executor.packing import CallPacker, value_of
from broker.model.records import Job

_P = ParamSpec("_P")
_T = TypeVar("_T")

# Jobs that are submitted meanwhile are noticed after this long.
_WAIT_SECONDS = 1.0


class _JobFuture(concurrent.futures.Future[_T]):
    """It stays pending until its job ends, because a running job can be cancelled too."""

    def __init__(self, client: Client, job_id: str) -> None:
        super().__init__()
        self.job_id = job_id
        self._client = client

    def cancel(self) -> bool:
        if not self.done():
            self._client.cancel(self.job_id)
        return super().cancel()

    def running(self) -> bool:
        return not self.done() and self._client.status(self.job_id).state == "running"

    def settle(self, job: Job) -> None:
        if job.state == "cancelled":
            super().cancel()
        if self.set_running_or_notify_cancel():
            try:
                self.set_result(value_of(self._client, job))
            except BaseException as error:
                self.set_exception(error)


class Executor(concurrent.futures.Executor):
    """Runs each call as a job. The keywords are fields of those jobs, such as `resources`.

    Without a `client`, it makes one from the environment. Each future has a `job_id`.
    """

    def __init__(self, client: Client | None = None, **fields: Any) -> None:
        self._packer = CallPacker({"group": f"executor-{os.urandom(4).hex()}"} | fields)
        self._client, self._owns_client = client or Client(), client is None
        self._futures: dict[str, _JobFuture[Any]] = {}
        self._changed = threading.Condition()
        self._is_shut_down = False
        self._thread = threading.Thread(target=self._follow, name="broker-executor", daemon=True)
        self._thread.start()

    def submit(
        self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs
    ) -> concurrent.futures.Future[_T]:
        with self._changed:
            if self._is_shut_down:
                raise RuntimeError("cannot schedule new futures after shutdown")
            job_id = self._packer.submit(self._client, fn, args, kwargs)
            future = self._futures[job_id] = _JobFuture[_T](self._client, job_id)
            self._changed.notify()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """With `cancel_futures`, the jobs that have not started are cancelled."""
        with self._changed:
            self._is_shut_down = True
            futures = list(self._futures.values())
            self._changed.notify()
        for future in futures if cancel_futures else ():
            if not future.running():
                future.cancel()
        if wait:
            self._thread.join()

    def _follow(self) -> None:
        while ids := self._pending():
            try:
                for job in self._client.as_completed(ids, _WAIT_SECONDS):
                    self._take(job.id).settle(job)
            except (Timeout, Unreachable):
                pass
            except BrokerError:
                self._fail_those_refused()
        self._packer.close()
        if self._owns_client:
            self._client.close()

    def _pending(self) -> list[str]:
        """Empty once there will be no more."""
        with self._changed:
            self._changed.wait_for(lambda: self._futures or self._is_shut_down)
            return list(self._futures)

    def _take(self, job_id: str) -> _JobFuture[Any]:
        with self._changed:
            return self._futures.pop(job_id)

    def _fail_those_refused(self) -> None:
        for job_id in self._pending():
            try:
                with suppress(Unreachable):
                    self._client.status(job_id)
            except BrokerError as error:
                if (future := self._take(job_id)).set_running_or_notify_cancel():
                    future.set_exception(error)
