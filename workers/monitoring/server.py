"""The worker's HTTP server for probes and metrics, which runs in a thread of its own."""

import asyncio
import socket
import threading
from collections.abc import Sequence

from aiohttp import web
from prometheus_client.exposition import choose_encoder
from redis.exceptions import RedisError

from broker.errors import BrokerError, InvalidInput
from broker.store.address import Address
from broker.store.connection import Connection
from workers.monitoring.health import Health, HealthClient
from workers.monitoring.metrics import Scrape
from workers.monitoring.snapshot import RedisSnapshot, read_snapshot

_TIMEOUT = 3.0


def bind(host: str, port: int) -> socket.socket:
    """`::` is every address, of whichever families the machine has."""
    try:
        if host == "::" and socket.has_dualstack_ipv6():
            return socket.create_server((host, port), family=socket.AF_INET6, dualstack_ipv6=True)
        if host == "::":
            return socket.create_server(("", port))
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InvalidInput(f"--listen: cannot use port {port} of {host}: {cause}.") from None


class Monitor:
    """Serves /healthz, /readyz and /metrics. It asks Redis and each process on every request."""

    def __init__(self, address: Address, health_clients: Sequence[HealthClient]) -> None:
        self._health_clients = health_clients
        self._connection = Connection(address, _TIMEOUT)

    def start(self, listener: socket.socket) -> None:
        """It serves until the process ends. No process may be forked after this."""
        threading.Thread(target=asyncio.run, args=[self._serve(listener)], daemon=True).start()

    async def _serve(self, listener: socket.socket) -> None:
        app = web.Application()
        app.router.add_get("/healthz", self._serve_healthz)
        app.router.add_get("/readyz", self._serve_readyz)
        app.router.add_get("/metrics", self._serve_metrics)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await asyncio.Event().wait()

    async def _serve_healthz(self, _: web.Request) -> web.Response:
        """Fails only for what a restart could fix."""
        stuck = (await self._health())[1]
        return _probe_response(not stuck, [f"{name}: stuck" for name in stuck])

    async def _serve_readyz(self, _: web.Request) -> web.Response:
        (health, stuck), redis = await asyncio.gather(self._health(), self._redis_answers())
        lines = [
            *([] if redis else ["Redis does not answer"]),
            *(f"{name}: stuck" for name in stuck),
            *(_describe(each) for each in health),
        ]
        return _probe_response(redis and not stuck and all(each.ready for each in health), lines)

    async def _serve_metrics(self, request: web.Request) -> web.Response:
        (health, _), snapshot = await asyncio.gather(self._health(), self._snapshot())
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        body = encode(Scrape(health, snapshot))
        return web.Response(body=body, headers={"Content-Type": content_type})

    async def _snapshot(self) -> RedisSnapshot | None:
        try:
            async with asyncio.timeout(_TIMEOUT):
                return await read_snapshot(self._connection)
        except (BrokerError, RedisError, OSError):
            return None

    async def _health(self) -> tuple[list[Health], list[str]]:
        """Each context's health, and the names of those whose process did not answer."""
        answers = await asyncio.gather(*(each.ask(_TIMEOUT) for each in self._health_clients))
        pairs = zip(self._health_clients, answers, strict=True)
        return (
            [each for answer in answers for each in answer or ()],
            [name for client, answer in pairs if answer is None for name in client.contexts],
        )

    async def _redis_answers(self) -> bool:
        try:
            async with asyncio.timeout(_TIMEOUT):
                return bool(await self._connection.redis.ping())
        except (RedisError, OSError):
            return False


def _describe(health: Health) -> str:
    stale = health.role in ("active", "standby") and not health.current
    return f"{health.context}: {health.role}{', with no current view' if stale else ''}"


def _probe_response(good: bool, details: list[str]) -> web.Response:
    text = "\n".join(["ok" if good else "not ok", *details, ""])
    return web.Response(status=200 if good else 503, text=text)
