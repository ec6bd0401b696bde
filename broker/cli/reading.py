"""Runs the queries that only the command line needs, and that the clients do not offer."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from broker.query.jobs import JobReader
from broker.store.address import Address, owner_of
from broker.store.connection import DEFAULT_TIMEOUT, Connection

_T = TypeVar("_T")


def run_with_reader(
    redis_url: str | None, work: Callable[[Connection, JobReader], Awaitable[_T]]
) -> _T:
    connection = Connection(Address.resolve(redis_url), DEFAULT_TIMEOUT)

    async def run() -> _T:
        try:
            return await work(connection, JobReader(connection, owner_of(None)))
        finally:
            await connection.close()

    return asyncio.run(run())
