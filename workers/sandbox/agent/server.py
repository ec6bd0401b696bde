"""The kubelet's port, to which the API server passes on `pods/log`, `exec` and `portforward`."""

import ssl
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from datetime import datetime
from pathlib import Path

from aiohttp import web

from workers.sandbox.agent import channels
from workers.sandbox.agent.containers import LocalProcess, SimulatedContainer
from workers.sandbox.agent.lifecycle import PodLifecycle
from workers.sandbox.agent.logs import LogOptions
from workers.sandbox.ports import LOOPBACK

_MAX_URL = 2**20  # it holds an exec's command

FindPod = Callable[[str, str], PodLifecycle | None]


@asynccontextmanager
async def listening(port: int, keys: Path, find: FindPod) -> AsyncIterator[None]:
    """`keys` is the control plane's folder. `find` takes a pod's namespace and name."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(keys / "kubelet.crt", keys / "kubelet.key")
    # That authority has signed one certificate, the API server's.
    tls.load_verify_locations(keys / "kubelet-client-ca.crt")
    tls.verify_mode = ssl.CERT_REQUIRED

    routes, application = _Routes(find), web.Application()
    application.router.add_get("/containerLogs/{namespace}/{pod}/{container}", routes.log)
    application.router.add_route("*", "/exec/{namespace}/{pod}/{container}", routes.execute)
    application.router.add_route("*", "/portForward/{namespace}/{pod}", routes.forward)
    application.router.add_route("*", "/{other:.*}", _refuse)
    runner = web.AppRunner(
        application, access_log=None, handler_cancellation=True, max_line_size=_MAX_URL
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, LOOPBACK, port, ssl_context=tls, reuse_address=True).start()
        yield
    finally:
        await runner.cleanup()


class _Routes:
    def __init__(self, find: FindPod) -> None:
        self._find = find

    async def log(self, request: web.Request) -> web.StreamResponse:
        pod, name = self._pod(request), request.match_info["container"]
        options = _log_options(request.query)
        if (output := pod.output(name)) is None and pod.yet_to_start(name):
            waiting = f'container "{name}" in pod "{request.match_info["pod"]}" is waiting to start'
            raise web.HTTPBadRequest(text=waiting)
        if output is None and not options.follow:
            return web.Response()
        response = web.StreamResponse()
        with suppress(ConnectionError):
            await response.prepare(request)
            if output is None:
                await pod.until_ended(name)
                return response
            async with aclosing(output.read(options)) as pieces:
                async for data in pieces:
                    await response.write(data)
        return response

    async def execute(self, request: web.Request) -> web.StreamResponse:
        pod, name = self._pod(request), request.match_info["container"]
        container = pod.started.get(name)
        if isinstance(container, SimulatedContainer):
            return await channels.refuse_command(request, "A simulated job has no process to join.")
        if not isinstance(container, LocalProcess) or container.exit_code.done():
            return await channels.refuse_command(request, f'container not found ("{name}")')
        return await channels.run_command(request, container)

    async def forward(self, request: web.Request) -> web.StreamResponse:
        self._pod(request)
        return await channels.forward_port(request)

    def _pod(self, request: web.Request) -> PodLifecycle:
        name = request.match_info["pod"]
        if (pod := self._find(request.match_info["namespace"], name)) is None:
            raise web.HTTPNotFound(text=f'pod "{name}" does not exist')
        return pod


async def _refuse(_: web.Request) -> web.StreamResponse:
    raise web.HTTPBadRequest(text="The sandbox does not do this.")


def _log_options(query: Mapping[str, str]) -> LogOptions:
    """The API server has checked the values."""
    if "limitBytes" in query:
        raise web.HTTPBadRequest(text="The sandbox does not do limitBytes.")
    if query.get("previous") == "true":
        raise web.HTTPBadRequest(text="The sandbox does not restart containers.")
    since = 0.0
    if "sinceTime" in query:
        since = datetime.fromisoformat(query["sinceTime"]).timestamp()
    elif "sinceSeconds" in query:
        since = time.time() - int(query["sinceSeconds"])
    return LogOptions(
        follow=query.get("follow") == "true",
        timestamps=query.get("timestamps") == "true",
        tail=int(query["tailLines"]) if "tailLines" in query else None,
        since=max(int(since * 10**6) * 1000, 0),
    )
