"""Who may open a tunnel, and how each one ends. No tunnel's failure goes further than this."""

import asyncio
import traceback
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial

import structlog
from pydantic import TypeAdapter, ValidationError

from broker.errors import BrokerError, NotFound, Refused
from broker.model.access import ExecRequest, LogRequest, PortRequest, Request
from broker.model.artifacts import Artifact
from broker.model.commands import Command, Download, OpenTunnel
from broker.store.address import Address
from broker.tunnel.cipher import answer_offer
from broker.tunnel.mux import TunnelMux
from broker.tunnel.stream import Kind, Tunnel, TunnelClosed
from broker.types import Json
from workers.artifacts.store import ArtifactStore
from workers.attempts.runner import AttemptRunner
from workers.config.context import ContextConfig
from workers.config.live import LiveSettings
from workers.intake.bodies import body_of
from workers.intake.dispatch import Handler, Reply
from workers.kube.api import Api
from workers.kube.errors import KubeError, NoAnswer
from workers.kube.pod_streams import PodStreams
from workers.logs.reading import PodLogs
from workers.remote.log_relay import LogRelay
from workers.remote.sessions import relay_command, relay_port

MAX_TUNNELS, MAX_TUNNELS_PER_OWNER = 512, 128

_Serve = Callable[[Tunnel], Awaitable[Json]]
_REQUEST: TypeAdapter[Request] = TypeAdapter(Request)
_log = structlog.get_logger()


class Gateway:
    """Handles `tunnel` and `download`: checks who is asking, and serves their request."""

    def __init__(
        self,
        address: Address,
        settings: LiveSettings,
        api: Api,
        config: ContextConfig,
        logs: PodLogs,
        artifacts: ArtifactStore,
        private_key: str,
        find: Callable[[str, int], AttemptRunner | None],
    ) -> None:
        self.handlers: dict[str, Handler] = {"tunnel": self._open, "download": self._download}
        self._mux = TunnelMux(address)
        self._settings = settings
        self._api = api
        self._config = config
        self._logs = logs
        self._artifacts = artifacts
        self._private_key = private_key
        self._find = find
        self._sessions: dict[asyncio.Task[None], str] = {}

    async def close(self) -> None:
        for session in self._sessions:
            session.cancel()
        await self._mux.close()

    async def _open(self, command: Command) -> Reply:
        body = body_of(command, OpenTunnel)
        if (attempt := self._find(body.job, body.attempt)) is None:
            return {}
        serve = partial(self._serve, attempt, command.owner)
        return await self._accept(body, command.owner, attempt.job.owner, serve)

    async def _download(self, command: Command) -> Reply:
        body = body_of(command, Download)
        if (artifact := await self._artifacts.find(body.job, body.name)) is None:
            raise NotFound(f"That output or log of job {body.job} is no longer kept.")
        serve = partial(self._send, artifact)
        return await self._accept(body, command.owner, artifact.owner, serve)

    async def _accept(
        self, body: OpenTunnel | Download, owner: str, jobs_owner: str, serve: _Serve
    ) -> Reply:
        if not self._settings.current.may_act_for(owner, jobs_owner):
            raise Refused(f"Job {body.job} does not belong to {owner}.")
        held = Counter(self._sessions.values())
        if held.total() >= MAX_TUNNELS or held[owner] >= MAX_TUNNELS_PER_OWNER:
            raise Refused(
                f"Too many tunnels are open. A context allows {MAX_TUNNELS}, and "
                f"{MAX_TUNNELS_PER_OWNER} for one owner."
            )
        key, cipher = answer_offer(body.key, self._private_key)
        address = await self._mux.new_address()
        tunnel = self._mux.connect(address, body.address, cipher)
        session = asyncio.create_task(self._run_session(tunnel, serve))
        self._sessions[session] = owner
        session.add_done_callback(self._sessions.pop)
        tunnel.closed.add_done_callback(lambda _: session.cancel())
        return {"key": key, "address": address}

    async def _run_session(self, tunnel: Tunnel, serve: _Serve) -> None:
        end: Json
        try:
            try:
                end = await serve(tunnel)
            except* Exception as errors:
                end = _failure(errors)
            with suppress(TunnelClosed):
                await tunnel.send_json(Kind.END, end)
        finally:
            tunnel.close()

    async def _send(self, artifact: Artifact, tunnel: Tunnel) -> Json:
        await tunnel.receive()  # The client listens once it has sent something.
        async with aclosing(self._artifacts.read(artifact)) as parts:
            async for part in parts:
                await tunnel.write(part)
        return {}

    async def _serve(self, attempt: AttemptRunner, owner: str, tunnel: Tunnel) -> Json:
        request = _REQUEST.validate_json((await tunnel.receive()).payload)
        _log.info("tunnel opened", job=attempt.job.id, owner=owner, purpose=request.purpose)
        ranks = request.ranks if isinstance(request, LogRequest) else [request.rank]
        if (beyond := max(ranks, default=0)) >= len(attempt.pods.names):
            raise Refused(
                f"The job has no rank {beyond}. Its last is {len(attempt.pods.names) - 1}."
            )
        if isinstance(request, LogRequest):
            await LogRelay(tunnel, self._logs, attempt, request).run()
            return {}
        streams = PodStreams(self._api, self._config.namespace, attempt.pods.names[request.rank])
        if isinstance(request, ExecRequest):
            has_shell = any(pod.scripted for pod in attempt.pods)
            code = await relay_command(tunnel, streams, request, has_shell=has_shell)
            return {"exit_code": code}
        if isinstance(request, PortRequest):
            await relay_port(tunnel, streams, request.port)
        return {}


def _failure(error: BaseException) -> Json:
    """`passing` says that it is worth asking again."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, KubeError):
        return {"error": f"Kubernetes: {error}", "passing": isinstance(error, NoAnswer)}
    if isinstance(error, BrokerError):
        return {"error": str(error)}
    if isinstance(error, ValidationError):
        return {"error": "The worker does not understand the request. Is it an older release?"}
    # The exception's text may quote what was sent, so only its place is told.
    where = "".join(traceback.format_tb(error.__traceback__))
    _log.error("a tunnel failed", error=type(error).__name__, traceback=where)
    return {"error": f"The worker failed with {type(error).__name__}."}
