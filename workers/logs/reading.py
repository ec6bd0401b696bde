"""Reading one pod's log. Nothing leaves here unmasked."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager

from broker.model.logs import Cursor, Line, Resumption
from workers.config.context import ContextConfig
from workers.fair_slots import FairSlots
from workers.kube.api import Api
from workers.kube.errors import NoAnswer
from workers.kube.pod_streams import PodStreams
from workers.logs.lines import LineSplitter, whole_second
from workers.outcomes.pod_status import PodView
from workers.secrets.value_cache import LogSource, SecretValueCache
from workers.time_slices import take_turn

_CHUNK, _SMALL = 64 * 1024, 8 * 1024
# A log that is followed needs a new connection, and each TLS handshake costs milliseconds.
_OPENING_AT_ONCE = 16
_OPENING_SECONDS = 1.0


class PodLogs:
    """Reads pods' logs from their kubelets, as masked lines."""

    def __init__(self, api: Api, config: ContextConfig, secret_values: SecretValueCache) -> None:
        self._api = api
        self._config = config
        self._secret_values = secret_values
        self._openings = FairSlots(_OPENING_AT_ONCE)

    async def read(
        self,
        source: LogSource,
        pod: PodView,
        *,
        final: bool,
        follow: bool = False,
        tail: int | None = None,
        after: Cursor | None = None,
        timeout: float | None = None,
        opened: Callable[[], object] = lambda: None,
        withheld: Callable[[list[Line]], object] = lambda _: None,
        on_bar: Callable[[str], Awaitable[None]] | None = None,
    ) -> AsyncGenerator[list[Line], None]:
        """`timeout` is how long the kubelet may be silent before `TimeoutError`.

        `final` says that the log ends with this stream, so a line with no break is complete.
        Otherwise `withheld` gets what is left of such a line. It may end in part of a secret.
        `opened` is called once the kubelet has answered, or has taken too long to wait for.
        `on_bar` gets the state of a progress bar whose line has not ended.
        """
        resuming = after is not None and after.time > 0
        resumption, splitter = Resumption(after or Cursor()), LineSplitter()
        async with AsyncExitStack() as cleanup:
            self._secret_values.register(source)
            cleanup.callback(self._secret_values.unregister, source)
            stream = PodStreams(self._api, self._config.namespace, pod.name).log(
                container=pod.log_container,
                timestamps=True,
                follow=follow,
                tailLines=None if resuming else tail,
                # Early, because lines can be a little out of order.
                sinceTime=whole_second(after.time - 10**9) if after and resuming else None,
            )
            async with self._opening(source.owner, opened):
                receive = await cleanup.enter_async_context(stream)
            while True:
                async with asyncio.timeout(timeout):
                    data = await receive()
                # The empty piece is the end of the log.
                for start in range(0, len(data) or 1, _CHUNK):
                    mask = await self._secret_values.mask(source)
                    lines = splitter.feed(data[start : start + _CHUNK], mask)
                    if final and not data:
                        lines += splitter.finish(mask)
                    if lines and not splitter.stamped:
                        raise NoAnswer("the node no longer has it")
                    if unseen := resumption.unseen(lines):
                        yield list(unseen)
                    await (take_turn(source.owner) if len(data) > _SMALL else asyncio.sleep(0))
                if on_bar and data and not final and (state := splitter.bar(mask)):
                    await on_bar(state)
                if not data:
                    if rest := resumption.unseen(splitter.finish(mask)):
                        withheld(list(rest))
                    return

    @asynccontextmanager
    async def _opening(self, owner: str, opened: Callable[[], object]) -> AsyncIterator[None]:
        """Holds one of the slots for opening a log. A kubelet that hangs does not keep it."""
        await self._openings.acquire(owner)
        with ExitStack() as held:
            held.callback(self._openings.release)
            held.callback(opened)
            overdue = asyncio.get_running_loop().call_later(_OPENING_SECONDS, held.close)
            held.callback(overdue.cancel)
            yield
