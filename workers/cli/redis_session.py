"""Running one of the administrator's commands straight against Redis."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from typing import TypeVar

from redis.exceptions import NoPermissionError, RedisError, ResponseError

from broker.errors import Refused
from broker.store.address import Address, owner_of
from broker.store.connection import check_format, explained
from workers.ledger.scripts import Scripts

_T = TypeVar("_T")


def author() -> str:
    return f"{owner_of(None)}@{socket.gethostname()}"


def in_redis(url: str | None, work: Callable[[Scripts], Awaitable[_T]]) -> _T:
    address = Address.resolve(url)

    async def run() -> _T:
        async with address.connect(timeout=10) as redis:
            scripts = Scripts(redis, address.prefix)
            check_format(await scripts.read("HGET", scripts.keys.meta, "format"))
            return await work(scripts)

    try:
        return asyncio.run(run())
    except (RedisError, OSError) as error:
        if _lacks_rights(error):
            raise Refused(
                f"This Redis user lacks the right to do that under the prefix {address.prefix}. "
                "Nothing was changed. Connect as broker-worker or broker-operator."
            ) from None
        raise explained(error, address) from None


def _lacks_rights(error: Exception) -> bool:
    """Within a script, a lack of rights is an ordinary error, whose words vary with the version."""
    words = ("ACL failure", "no permissions", "can't access", "can't run")
    in_script = isinstance(error, ResponseError) and any(each in str(error) for each in words)
    return in_script or isinstance(error, NoPermissionError)
