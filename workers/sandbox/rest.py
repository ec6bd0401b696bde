"""A small blocking client, for setting up a local control plane and looking into it."""

import http.client
import json
import select
import ssl
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode, urlsplit

from workers.sandbox.errors import SandboxError


class RestError(SandboxError):
    """The API server answered with an error status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Rest:
    """A client that takes URL paths and dictionaries. It is thread-safe, and uses no proxy."""

    def __init__(self, server: str, tls: ssl.SSLContext, token: str | None = None) -> None:
        self._address = urlsplit(server).netloc
        self._tls = tls
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        # A TLS handshake costs several times as much as a call.
        self._idle: list[http.client.HTTPSConnection] = []

    def get(self, path: str, **params: object) -> Any:
        return self._call("GET", path, params)

    def create(self, path: str, body: object) -> Any:
        return self._call("POST", path, {}, body)

    def patch(self, path: str, body: object) -> Any:
        return self._call("PATCH", path, {}, body, "application/merge-patch+json")

    def delete(self, path: str, **params: object) -> Any:
        return self._call("DELETE", path, params)

    def _call(
        self,
        method: str,
        path: str,
        params: dict[str, object],
        body: object = None,
        content_type: str = "application/json",
    ) -> Any:
        query = urlencode({name: value for name, value in params.items() if value is not None})
        connection = self._connection()
        try:
            connection.request(
                method,
                f"{path}?{query}" if query else path,
                None if body is None else json.dumps(body).encode(),
                {**self._headers, "Content-Type": content_type},
            )
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        if response.status >= 400:
            raise RestError(response.status, f"{method} {path}: {response.status} {text}")
        is_json = response.getheader("Content-Type", "").startswith("application/json")
        return json.loads(text) if is_json else text

    def _connection(self) -> http.client.HTTPSConnection:
        with suppress(IndexError):
            while not _is_open(connection := self._idle.pop()):
                connection.close()
            return connection
        return http.client.HTTPSConnection(self._address, context=self._tls, timeout=60)


def _is_open(idle: http.client.HTTPSConnection) -> bool:
    """An idle connection has nothing to read until the server closes it."""
    if idle.sock is None:
        return False
    poll = select.poll()
    poll.register(idle.sock, select.POLLIN)
    return not poll.poll(0)
