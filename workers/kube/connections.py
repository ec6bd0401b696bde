"""kubernetes_asyncio's `ApiClient` for one API server, and its network errors in our own words."""

import os
import resource
import ssl
from asyncio.sslproto import SSLProtocol
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

import aiohttp
from kubernetes_asyncio.client import ApiClient, Configuration
from multidict import CIMultiDict

from broker.types import Json
from workers.kube.auth.contexts import KubeContext
from workers.kube.auth.credentials import Credentials
from workers.kube.auth.proxies import choose_proxy
from workers.kube.auth.tls import TlsMaterial
from workers.kube.errors import NoAnswer

NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
Socket = aiohttp.ClientWebSocketResponse
# The errors that OpenSSL gives only under X509_STRICT, such as 85, a missing authority key id.
_STRICT_ERRORS = range(78, 95)
MINIMAL_ANSWER = {"Prefer": "return=minimal"}
"""A request with this header is answered with metadata alone, as every patch and delete is."""
_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
_TLS_BUFFER_BYTES = 64 * 1024


def allow_many_connections() -> None:
    """For the whole process. Following a gang's logs takes a connection for each rank."""
    # asyncio gives each 256 KiB, and has no setting for that. A test holds this attribute.
    SSLProtocol.max_size = _TLS_BUFFER_BYTES
    # The soft limit on open files is often 1,024. macOS refuses an unlimited one.
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


class KubeClient(ApiClient):
    """The library's client for one set of certificates. Each request also gets `auth_headers`.

    `rest_client` and its connector's `_ssl` are private. pyproject.toml bounds their libraries.
    """

    def __init__(self, context: KubeContext, tls: TlsMaterial, strict_tls: bool) -> None:
        cluster = context.cluster
        settings: Any = Configuration(host=context.server)
        # The proxy is chosen here once. aiohttp would do it in a thread for each request.
        settings.trust_env = False
        settings.proxy = choose_proxy(context.server, cluster.proxy_url, context.environ)
        settings.tls_server_name = cluster.tls_server_name or None
        settings.verify_ssl = not cluster.insecure_skip_tls_verify
        settings.disable_strict_ssl_verification = not strict_tls
        # No limit here: waiting for a connection would come between the guard and the send.
        settings.connection_pool_maxsize = 0
        with tls.as_files() as (settings.ssl_ca_cert, settings.cert_file):
            super().__init__(settings)
        self.tls = tls
        self.auth_headers: Sequence[tuple[str, str]] = ()
        self.user_agent = "kube-broker"
        if cluster.disable_compression:
            self.set_default_header("Accept-Encoding", "identity")
        # As in kubectl, the authority may be an intermediate. Python allows that by default only
        # from 3.13, and the library has no setting for it.
        connector = cast(Any, self.rest_client.pool_manager.connector)
        connector._ssl.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN

    def sanitize_for_serialization(self, obj: Any) -> Any:
        """We send no models, so the library need not copy each manifest in search of them."""
        return obj

    def request(self, method: str, url: str, query_params: Any, headers: Json, **rest: Any) -> Any:  # type: ignore[override]
        # Encoding a whole pod costs both sides dearly, and the library sets Accept by itself.
        if method in ("PATCH", "DELETE") or headers.items() >= MINIMAL_ANSWER.items():
            headers["Accept"] = _METADATA_ONLY
        return super().request(method, url, _query(query_params), self._headers(headers), **rest)

    async def open_socket(self, path: str, params: Json, protocols: Sequence[str]) -> Socket | int:
        """Or a refusal's status. The library's WebSocket client ignores proxy and server name."""
        try:
            return await self.rest_client.pool_manager.ws_connect(
                f"{self.configuration.host}{path}",
                params=_query(params.items()),
                headers=self._headers(self.default_headers),
                protocols=protocols,
                proxy=self.configuration.proxy,
                server_hostname=self.configuration.tls_server_name,
                timeout=aiohttp.ClientWSTimeout(ws_close=1),
            )
        except aiohttp.WSServerHandshakeError as error:
            return error.status

    def _headers(self, others: Json) -> Any:
        # A multidict, because Impersonate-Group repeats.
        return CIMultiDict([*others.items(), *self.auth_headers])


class ClientPool:
    """Lends a `KubeClient`, and makes a new one whenever the certificates change."""

    def __init__(self, context: KubeContext, strict_tls: bool) -> None:
        self._context = context
        self._strict_tls = strict_tls
        self._client: KubeClient | None = None
        self._users: Counter[KubeClient] = Counter()

    @asynccontextmanager
    async def client(self, credentials: Credentials) -> AsyncIterator[KubeClient]:
        """A client with older certificates stays open until its last user is done."""
        if self._client is None or self._client.tls != credentials.tls:
            self._client = KubeClient(self._context, credentials.tls, self._strict_tls)
        client = self._client
        client.auth_headers = credentials.headers
        self._users[client] += 1
        try:
            yield client
        finally:
            self._users[client] -= 1
            if len(self._users) > 1:
                await self._close(c for c, n in self._users.items() if n <= 0 and c != self._client)

    async def close(self) -> None:
        self._client = None
        await self._close(self._users)

    async def _close(self, clients: Iterable[KubeClient]) -> None:
        closing = list(clients)
        for client in closing:
            del self._users[client]
        for client in closing:
            await client.close()


def _query(params: Iterable[tuple[str, Any]] | None) -> list[tuple[str, str]]:
    """The library would send `True` with a capital, and a list as one value."""
    return [
        (name, str(value).lower() if isinstance(value, bool) else str(value))
        for name, given in params or ()
        for value in (given if isinstance(given, list) else (given,))
        if value is not None
    ]


def no_answer(server: str, error: BaseException) -> NoAnswer:
    """Describes a network error in our own words: aiohttp's can quote headers and passwords."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = getattr(error.certificate_error, "verify_message", "verification failed")
        strict = getattr(error.certificate_error, "verify_code", None) in _STRICT_ERRORS
        remedy = (
            "Remove `strict_tls: true` from the worker config."
            if strict
            else "Check certificate-authority and tls-server-name in the kubeconfig."
        )
        refusal = f"the certificate of {server} was not accepted: {why.rstrip('.')}. {remedy}"
        return NoAnswer(refusal, tls=True, strict=strict)
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error.__cause__
    if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError):
        reason = str(getattr(cause, "reason", None) or "handshake failed")
        return NoAnswer(
            f"TLS with {server} failed: {reason}. Check the URL and the client certificate.",
            tls="CERTIFICATE" in reason or "UNKNOWN_CA" in reason,
        )
    if isinstance(error, aiohttp.ClientHttpProxyError):
        why = f"the proxy answered {error.status}"
    elif isinstance(error, TimeoutError):
        why = "timed out"
    elif isinstance(error, aiohttp.ClientConnectorDNSError):
        why = f"cannot resolve {error.host}"
    elif isinstance(error, OSError) and error.errno and error.errno > 0:
        why = os.strerror(error.errno).lower()
    else:
        why = f"the connection broke ({type(error).__name__})"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        why += " at the proxy"
    return NoAnswer(f"no answer from {server}: {why}")
