"""Connections to one API server, through kubernetes_asyncio.

Requests enter the library below its generated models, which cost several times the request
itself. Proxy variables are resolved here once; aiohttp would do it in a thread for each request.
"""

import os
import ssl
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, cast

import aiohttp
from kubernetes_asyncio.client import ApiClient, Configuration
from multidict import CIMultiDict

from workers.kube.auth.contexts import KubeContext
from workers.kube.auth.credentials import Credentials
from workers.kube.auth.proxies import choose_proxy
from workers.kube.auth.tls import TlsMaterial
from workers.kube.errors import NoAnswer

NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
Socket = aiohttp.ClientWebSocketResponse
# The errors that OpenSSL gives only under X509_STRICT, such as 85, a missing authority key id.
_STRICT_ERRORS = range(78, 95)


@dataclass(frozen=True, repr=False)
class Request:
    method: str
    path: str
    query: list[tuple[str, str]]
    body: Any = None
    content_type: str = "application/json"


class Transport:
    """A pool of connections, replaced whenever the certificates change."""

    def __init__(self, context: KubeContext, *, strict_tls: bool) -> None:
        self._context = context
        self._strict_tls = strict_tls
        self._tls: TlsMaterial | None = None
        self._client: ApiClient | None = None
        self._users: Counter[ApiClient] = Counter()
        self._headers = [("Accept", "application/json, */*"), ("User-Agent", "kube-broker")]
        if context.cluster.disable_compression:
            self._headers.append(("Accept-Encoding", "identity"))

    @asynccontextmanager
    async def pool(self, tls: TlsMaterial) -> AsyncIterator[ApiClient]:
        """The pool for these certificates. An older one lasts until its last user is done."""
        if self._client is None or tls != self._tls:
            self._client, self._tls = self._connect(tls), tls
        client = self._client
        self._users[client] += 1
        try:
            yield client
        finally:
            self._users[client] -= 1
            if len(self._users) > 1:
                await self._close_retired()

    async def send(
        self, client: ApiClient, credentials: Credentials, request: Request
    ) -> aiohttp.ClientResponse:
        """Returns once the headers have come, whatever the status. There is no timeout."""
        # A multidict, because Impersonate-Group repeats.
        headers = CIMultiDict([*self._headers, *credentials.headers])
        headers["Content-Type"] = request.content_type
        rest: Any = client.rest_client
        response: aiohttp.ClientResponse = await rest.request(
            request.method,
            self._context.server + request.path,
            query_params=request.query,
            headers=headers,
            body=request.body,
            _preload_content=False,
        )
        return response

    async def upgrade(
        self,
        client: ApiClient,
        credentials: Credentials,
        request: Request,
        protocols: Sequence[str],
    ) -> Socket:
        """On the library's session. Its own WebSocket client ignores proxy and server name."""
        rest: Any = client.rest_client
        socket: Socket = await rest.pool_manager.ws_connect(
            self._context.server + request.path,
            params=request.query,
            headers=CIMultiDict([*self._headers, *credentials.headers]),
            protocols=protocols,
            proxy=rest.proxy,
            server_hostname=self._context.cluster.tls_server_name or None,
            timeout=aiohttp.ClientWSTimeout(ws_close=1),
        )
        return socket

    async def close(self) -> None:
        clients, self._client = list(self._users), None
        self._users.clear()
        for client in clients:
            await client.close()

    async def _close_retired(self) -> None:
        retired = [c for c, users in self._users.items() if users <= 0 and c is not self._client]
        for client in retired:
            del self._users[client]
        for client in retired:
            await client.close()

    def _connect(self, tls: TlsMaterial) -> ApiClient:
        context, cluster = self._context, self._context.cluster
        settings: Any = Configuration(host=context.server)
        settings.trust_env = False
        settings.proxy = choose_proxy(context.server, cluster.proxy_url, context.environ)
        settings.tls_server_name = cluster.tls_server_name or None
        settings.verify_ssl = not cluster.insecure_skip_tls_verify
        settings.disable_strict_ssl_verification = not self._strict_tls
        # No limit here: waiting for a connection would come between the guard and the send.
        settings.connection_pool_maxsize = 0
        with tls.as_files() as (settings.ssl_ca_cert, settings.cert_file):
            client: Any = ApiClient(settings)
        # As in kubectl, the authority may be an intermediate. Python allows that by default only
        # from 3.13, and the library has no setting for it.
        trust = getattr(client.rest_client.pool_manager.connector, "_ssl", None)
        if isinstance(trust, ssl.SSLContext):
            trust.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return cast(ApiClient, client)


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
