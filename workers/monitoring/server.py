"""The worker's HTTP port. It has a thread of its own, and asks the serving processes on demand."""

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
from workers.monitoring.snapshot import Readings, take_readings

_PATIENCE = 3.0


def bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InvalidInput(f"--listen: cannot use port {port} of {host}: {cause}.") from None


class Monitor:
    def __init__(self, address: Address, health_clients: Sequence[HealthClient]) -> None:
        self._health_clients = health_clients
        self._connection = Connection(address, _PATIENCE)

    def start(self, listener: socket.socket) -> None:
        """It serves until the process ends. No process may be forked after this."""
        threading.Thread(target=asyncio.run, args=[self._serve(listener)], daemon=True).start()

    async def _serve(self, listener: socket.socket) -> None:
        app = web.Application()
        app.router.add_get("/healthz", self._serve_healthz)
        app.router.add_get("/readyz", self._readiness)
        app.router.add_get("/metrics", self._metrics)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await asyncio.Event().wait()

    async def _serve_healthz(self, _: web.Request) -> web.Response:
        """Only what a restart could cure."""
        stuck = (await self._health())[1]
        return _verdict(not stuck, [f"{name}: stuck" for name in stuck])

    async def _readiness(self, _: web.Request) -> web.Response:
        (health, stuck), redis = await asyncio.gather(self._health(), self._redis_answers())
        lines = [
            *([] if redis else ["Redis does not answer"]),
            *(f"{name}: stuck" for name in stuck),
            *(_standing(each) for each in health),
        ]
        return _verdict(redis and not stuck and all(each.ready for each in health), lines)

    async def _metrics(self, request: web.Request) -> web.Response:
        (health, _), readings = await asyncio.gather(self._health(), self._readings())
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        body = encode(Scrape(health, readings))
        return web.Response(body=body, headers={"Content-Type": content_type})

    async def _readings(self) -> Readings | None:
        try:
            async with asyncio.timeout(_PATIENCE):
                return await take_readings(self._connection)
        except (BrokerError, RedisError, OSError):
            return None

    async def _health(self) -> tuple[list[Health], list[str]]:
        """Also the contexts whose process did not answer."""
        answers = await asyncio.gather(*(each.ask(_PATIENCE) for each in self._health_clients))
        silent = [
            who for who, said in zip(self._health_clients, answers, strict=True) if said is None
        ]
        return (
            [each for said in answers for each in said or ()],
            [name for who in silent for name in who.contexts],
        )

    async def _redis_answers(self) -> bool:
        try:
            async with asyncio.timeout(_PATIENCE):
                return bool(await self._connection.redis.ping())
        except (RedisError, OSError):
            return False


def _standing(health: Health) -> str:
    blind = health.role in ("active", "standby") and not health.current
    return f"{health.context}: {health.role}{', with no current view' if blind else ''}"


def _verdict(good: bool, details: list[str]) -> web.Response:
    text = "\n".join(["ok" if good else "not ok", *details, ""])
    return web.Response(status=200 if good else 503, text=text)
