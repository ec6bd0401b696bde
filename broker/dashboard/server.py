"""The dashboard's HTTP server: access checks, static files, starting and stopping."""

import asyncio
import logging
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler, Middleware

from broker.dashboard.auth import TOKEN_VARIABLE, has_token, is_loopback_host
from broker.dashboard.log_feed import LogFeed
from broker.dashboard.routes import Routes
from broker.errors import BrokerError, InvalidInput, NotFound, Unreachable
from broker.query.jobs import JobReader
from broker.store.address import Address, owner_of
from broker.store.connection import Connection

# Short, so that the page soon says that Redis is away. The page does the retrying.
_REDIS_TIMEOUT = 3.0
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_STATUSES = {InvalidInput: 400, NotFound: 404, Unreachable: 503}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Server": "kube-broker",
}


async def serve(
    address: Address, host: str, port: int, token: str | None, say: Callable[[str], None]
) -> None:
    """Until SIGINT or SIGTERM. Redis need not be up."""
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    async with AsyncExitStack() as stack:
        connection = Connection(address, _REDIS_TIMEOUT)
        stack.push_async_callback(connection.close)
        reader = JobReader(connection)
        logs = LogFeed(connection, reader, owner_of(None), has_token=token is not None)
        stack.push_async_callback(logs.close)
        runner = _runner(Routes(connection, reader, logs), token)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        shown = f"[{host}]" if ":" in host else host
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise BrokerError(f"Cannot listen on {shown}:{port}: {error.strerror}.") from None
        say(f"The dashboard is at http://{shown}:{runner.addresses[0][1]}/")
        if token:
            say(f"Sign in with any user name, and {TOKEN_VARIABLE} as the password.")
        if logs.hidden:
            say(f"Logs are hidden, as you have a signing key. Set {TOKEN_VARIABLE} to see them.")
        else:
            say(f"Anyone who opens the dashboard sees the logs that {logs.owner} may read.")
        await stopped.wait()


def _runner(routes: Routes, token: str | None) -> web.AppRunner:
    app = web.Application(middlewares=[_auth_middleware(token), _error_middleware])
    app.on_response_prepare.append(_add_headers)
    app.add_routes(routes.table())
    app.add_routes(map(_file, Path(__file__).with_name("static").glob("*.*")))
    logger = logging.getLogger(__name__)
    logger.addFilter(_quotes_no_request)
    return web.AppRunner(
        app, access_log=None, logger=logger, handler_cancellation=True, shutdown_timeout=0.2
    )


def _auth_middleware(token: str | None) -> Middleware:
    @web.middleware
    async def authorize(request: web.Request, handler: Handler) -> web.StreamResponse:
        header = request.headers.get
        if token is None and not is_loopback_host(header("Host", "")):
            why = f"Open the dashboard as localhost. Any other name needs {TOKEN_VARIABLE}."
            return web.Response(status=403, text=why)
        if token is not None and not has_token(header("Authorization", ""), token):
            return web.Response(
                status=401,
                text="Sign in with any user name, and the dashboard's token as the password.",
                headers={"WWW-Authenticate": 'Basic realm="kube-broker"'},
            )
        # Another site could not read the answers, but could time them, or open logs.
        if request.path != "/" and header("Sec-Fetch-Site") in ("cross-site", "same-site"):
            return web.Response(status=403, text="Other sites may only link to the dashboard.")
        return await handler(request)

    return authorize


@web.middleware
async def _error_middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except BrokerError as error:
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 409)
        return web.json_response({"error": str(error)}, status=status)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _file(path: Path) -> web.RouteDef:
    content, kind = path.read_bytes(), _TYPES.get(path.suffix, "text/plain")

    async def send(_: web.Request) -> web.Response:
        return web.Response(body=content, content_type=kind, charset="utf-8")

    return web.get("/" if path.name == "index.html" else f"/static/{path.name}", send)


def _quotes_no_request(record: logging.LogRecord) -> bool:
    """aiohttp would log the line of a request that it cannot parse, which may hold the token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
