"""Finds the Redis URL, the key prefix and the owner, and builds connection pools from them."""

import getpass
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from redis.asyncio import ConnectionPool, Redis
from redis.asyncio.connection import SSLConnection, parse_url
from redis.asyncio.sentinel import Sentinel

from broker.errors import InvalidInput
from broker.store.pools import (
    DirectPool,
    FailoverConnection,
    SentinelPool,
    adapt_connections,
    with_mixin,
)

DEFAULT_URL = "redis://localhost:6379/0"

IN_PROCESS: dict[str, Callable[[bool], ConnectionPool]] = {}
"""By URL, the pools of each running `FakeBroker`. The argument says whether they decode."""

_FORMS = (
    "redis://[USER:PASSWORD@]HOST[:PORT][/DB], rediss://..., unix:///PATH or "
    "redis+sentinel://[USER:PASSWORD@]HOST:PORT,HOST:PORT/SERVICE[/DB]"
)
# These decide the shapes of replies, so a URL that other programs share may not change them.
_REPLY_OPTIONS = ("protocol", "legacy_responses", "decode_responses")


@dataclass(frozen=True)
class Address:
    """Where an installation is: a Redis URL and a key prefix."""

    url: str = field(repr=False)
    prefix: str

    @classmethod
    def resolve(cls, url: str | None = None, prefix: str | None = None) -> "Address":
        """What is not given comes from the environment."""
        prefix = prefix or os.environ.get("BROKER_PREFIX") or "broker"
        if not re.fullmatch(r"[A-Za-z0-9_.:-]{1,100}", prefix):
            raise InvalidInput("BROKER_PREFIX must be up to 100 letters, digits, -, _, . and :")
        return cls((url or os.environ.get("BROKER_REDIS_URL") or DEFAULT_URL).strip(), prefix)

    def __str__(self) -> str:
        """Without credentials, which can also hide in the query."""
        scheme, _, rest = self.url.partition("://")
        return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"

    def pool(self, *, timeout: float, decode: bool = True) -> ConnectionPool:
        """Connects on first use. `timeout` bounds each exchange."""
        options: dict[str, Any] = {
            "protocol": 2,  # redis-py 8 would choose 3
            "decode_responses": decode,
            "encoding_errors": "replace",
            "socket_timeout": timeout,
            "socket_connect_timeout": min(timeout, 5),
        }
        if make_pool := IN_PROCESS.get(self.url):
            return make_pool(decode)
        try:
            if "+sentinel://" in self.url:
                pool = _sentinel_pool(self.url, options)
            else:
                limits = {"max_connections": 64, "timeout": None}
                pool = DirectPool(**(limits | options | _options(self.url)))
            # Options from the query are only checked when a connection is built.
            pool.connection_class(**pool.connection_kwargs)
        except (ValueError, TypeError):
            # The parser's own words can quote a password.
            raise InvalidInput(
                f"The Redis URL is not valid. Write {_FORMS}, and percent-encode any "
                "special characters in the password."
            ) from None
        adapt_connections(pool)
        return pool

    def connect(self, *, timeout: float) -> Redis:
        return Redis.from_pool(self.pool(timeout=timeout))


def _options(url: str) -> dict[str, Any]:
    if re.search(r"#|\?.*@", url):
        raise ValueError("part of a password would be taken for the host, and shown in errors")
    options = {name: value for name, value in parse_url(url).items() if name not in _REPLY_OPTIONS}
    if url.startswith("unix://"):
        if "path" not in options:
            raise ValueError("no socket is named")
        return options
    parts = urlsplit(url)
    if not parts.hostname or not re.fullmatch(r"/?[0-9]*/?", parts.path):
        raise ValueError("redis-py would fall back to localhost, or to database 0")
    if url.startswith("rediss://"):
        options.setdefault("ssl_check_hostname", True)
    return options


def _sentinel_pool(url: str, options: dict[str, Any]) -> ConnectionPool:
    match = re.fullmatch(r"(rediss?)\+sentinel://(.*@)?([^/@]+)/([^/?]+)(/[0-9]*)?(\?.*)?", url)
    if not match:
        raise ValueError("not a Sentinel URL")
    scheme, credentials, hosts, service, database, query = match.groups("")
    own = _options(f"{scheme}://{credentials}master{database}{query}")
    del own["host"]
    tls = {"ssl": True} if own.pop("connection_class", None) else {}
    sentinel_options = {
        "username": own.pop("sentinel_username", None),
        "password": own.pop("sentinel_password", None),
        "protocol": 2,
        "socket_timeout": 2,
        **tls,
        **{name: value for name, value in own.items() if name.startswith("ssl_")},
    }
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    sentinel = Sentinel(  # type: ignore[no-untyped-call]
        [(address.hostname, address.port or 26379) for address in addresses],
        sentinel_kwargs=sentinel_options,
    )
    for each in sentinel.sentinels:
        adapt_connections(each.connection_pool)
    kind = with_mixin(FailoverConnection, SSLConnection) if tls else FailoverConnection
    return SentinelPool(service, sentinel, connection_class=kind, **(options | own))


def owner_of(given: str | None) -> str:
    """What is not given comes from the environment."""
    try:
        owner = given or os.environ.get("BROKER_USER") or getpass.getuser()
    except (KeyError, OSError):
        raise InvalidInput("This process has no login name. Set BROKER_USER.") from None
    return checked_owner(owner)


def checked_owner(owner: object) -> str:
    if not (
        isinstance(owner, str) and re.fullmatch(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,253}", owner)
    ):
        raise InvalidInput(
            "An owner's name (BROKER_USER) must be one line of up to 253 characters."
        )
    return owner
