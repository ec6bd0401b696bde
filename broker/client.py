"""The blocking client: an `AsyncClient` on an event loop in a thread of its own.

So it also works where a loop is already running, as in a notebook, from several threads, and after
a fork.
"""

import asyncio
import os
import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import CancelledError
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar, cast

from broker.async_client import AsyncClient
from broker.errors import BrokerError
from broker.model.records import SubmittedJob
from broker.paging import Paged
from broker.store.connection import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from broker.submit.submission import JobLike

_P = ParamSpec("_P")
_T = TypeVar("_T")

_CLOSED = "This client has been closed."


def _blocking(
    method: Callable[Concatenate[AsyncClient, _P], Coroutine[Any, Any, _T]],
) -> Callable[Concatenate["Client", _P], _T]:
    @wraps(method)
    def call(client: "Client", /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        given: Any = [_drained(each) for each in args]
        named: Any = {name: _drained(each) for name, each in kwargs.items()}
        return client._run(lambda: method(client._async, *given, **named))

    return call


def _drained(argument: object) -> object:
    """In the caller's thread: an iterator may use this client, or something of that thread's."""
    return list(argument) if isinstance(argument, Iterator) else argument


def _iterating(
    method: Callable[Concatenate[AsyncClient, _P], AsyncIterator[_T]],
) -> Callable[Concatenate["Client", _P], Iterator[_T]]:
    @wraps(method)
    def call(client: "Client", /, *args: _P.args, **kwargs: _P.kwargs) -> Iterator[_T]:
        return client._iterate(method(client._async, *args, **kwargs))

    return call


class Client:
    """Submits and follows jobs. It has the methods of `AsyncClient`, without `await`."""

    def __init__(
        self,
        url: str | None = None,
        *,
        owner: str | None = None,
        prefix: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        signing_key: str | os.PathLike[str] | None = None,
    ) -> None:
        self._async = AsyncClient(
            url, owner=owner, prefix=prefix, timeout=timeout, signing_key=signing_key
        )
        self.owner = self._async.owner
        self._thread = _LoopThread(self._async)
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self._thread.close()

    submit = _blocking(AsyncClient.submit)
    fit = _blocking(AsyncClient.fit)
    fit_many = _blocking(AsyncClient.fit_many)
    render = _blocking(AsyncClient.render)
    render_many = _blocking(AsyncClient.render_many)
    find = _blocking(AsyncClient.find)
    status = _blocking(AsyncClient.status)
    logs = _iterating(AsyncClient.logs)
    download = _blocking(AsyncClient.download)
    exec = _blocking(AsyncClient.exec)
    jobs = _iterating(AsyncClient.jobs)
    wait = _blocking(AsyncClient.wait)
    wait_many = _blocking(AsyncClient.wait_many)
    as_completed = _iterating(AsyncClient.as_completed)
    watch = _iterating(AsyncClient.watch)
    cancel = _blocking(AsyncClient.cancel)
    cancel_many = _blocking(AsyncClient.cancel_many)
    retry = _blocking(AsyncClient.retry)
    retry_many = _blocking(AsyncClient.retry_many)
    latest_retries = _blocking(AsyncClient.latest_retries)
    reprioritize = _blocking(AsyncClient.reprioritize)
    reprioritize_many = _blocking(AsyncClient.reprioritize_many)
    hold = _blocking(AsyncClient.hold)
    hold_many = _blocking(AsyncClient.hold_many)
    release = _blocking(AsyncClient.release)
    release_many = _blocking(AsyncClient.release_many)
    set_max_parallel = _blocking(AsyncClient.set_max_parallel)
    requeue = _blocking(AsyncClient.requeue)
    requeue_many = _blocking(AsyncClient.requeue_many)
    drain_context = _blocking(AsyncClient.drain_context)
    resume_context = _blocking(AsyncClient.resume_context)
    forget_context = _blocking(AsyncClient.forget_context)
    events = _iterating(AsyncClient.events)
    consume = _iterating(AsyncClient.consume)
    ack = _blocking(AsyncClient.ack)
    contexts = _blocking(AsyncClient.contexts)
    gpus = _blocking(AsyncClient.gpus)
    nodes = _blocking(AsyncClient.nodes)
    usage = _blocking(AsyncClient.usage)
    usage_by_team = _blocking(AsyncClient.usage_by_team)
    teams = _blocking(AsyncClient.teams)
    create_secret = _blocking(AsyncClient.create_secret)
    secrets = _blocking(AsyncClient.secrets)
    delete_secret = _blocking(AsyncClient.delete_secret)

    def submit_many(
        self, jobs: Iterable["JobLike"], *, owner: str | None = None, confirm: bool = False
    ) -> list[SubmittedJob]:
        """If any job is invalid, or its key belongs to another spec, none is sent."""
        sent = list(self.submit_iter(jobs, owner=owner))
        return self._run(lambda: self._async._admitted(sent)) if confirm else sent

    def submit_iter(
        self, jobs: Iterable["JobLike"], *, owner: str | None = None
    ) -> Iterator[SubmittedJob]:
        """As `submit_many`, in bounded memory. Jobs are sent as the result is consumed."""
        from broker.submit.submission import Submission

        # Read in the caller's thread: the iterator may use this client, or thread-local data.
        submission = Submission(self._async._owner_or_own(owner)).prepare(jobs)
        yield from self._iterate(self._async.submit_iter(submission, owner=owner))

    def _run(self, work: Callable[[], Awaitable[_T]]) -> _T:
        return self._own_thread().run(work)

    def _iterate(self, results: AsyncIterator[_T]) -> Iterator[_T]:
        thread, paged = self._own_thread(), cast(Paged[_T], results)
        # An abandoned generator is closed by the loop's own finaliser.
        while (page := thread.run(lambda: anext(paged.pages, None))) is not None:
            yield from page

    def _own_thread(self) -> "_LoopThread":
        """Threads do not survive a fork, so a child process starts another."""
        if self._closed:
            raise BrokerError(_CLOSED)
        if self._thread.inherited:
            self._thread = _LoopThread(self._async)
        return self._thread


class _LoopThread:
    """An event loop on a thread. It stops when this object is dropped, and closes the client."""

    def __init__(self, client: AsyncClient) -> None:
        self._process = os.getpid()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=_serve, args=(self._loop, client), name="broker-client", daemon=True
        )
        self._thread.start()
        self._stop = weakref.finalize(self, self._loop.call_soon_threadsafe, self._loop.stop)
        self._stop.atexit = False

    @property
    def inherited(self) -> bool:
        """After a fork, the loop and its sockets are still the parent's, and must be left alone."""
        return self._process != os.getpid()

    def close(self) -> None:
        if not self.inherited:
            self._stop()
            self._thread.join()

    def run(self, work: Callable[[], Awaitable[_T]]) -> _T:
        if not self._stop.alive:
            raise BrokerError(_CLOSED)
        if self.inherited:
            raise BrokerError("This iteration began before a fork. Start it again in this process.")

        async def run() -> _T:
            return await work()

        future = asyncio.run_coroutine_threadsafe(run(), self._loop)
        try:
            return future.result()
        except CancelledError:
            raise BrokerError(_CLOSED) from None
        finally:
            future.cancel()


def _serve(loop: asyncio.AbstractEventLoop, client: AsyncClient) -> None:
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.get_loop().run_forever()
        runner.run(client.close())
