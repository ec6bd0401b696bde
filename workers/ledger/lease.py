"""The lease that makes one worker the leader of a context."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress

from redis.asyncio import Redis
from redis.exceptions import RedisError

from broker.errors import Refused
from broker.store.connection import check_format
from broker.store.keys import FORMAT
from workers.ledger.memory import report_if_full
from workers.ledger.scripts import LeaseLost, Scripts


class IdentityClash(Refused):
    """A context's name and its cluster do not belong together."""

    @classmethod
    def other_cluster(cls, context: str) -> "IdentityClash":
        return cls(
            f"The context name {context!r} is bound to the identity of another cluster or "
            "namespace. Give this one its own name (for the in-cluster context, set "
            "BROKER_IN_CLUSTER_CONTEXT_NAME). If the old cluster is gone for good, run "
            f"`broker contexts forget {context}`."
        )

    @classmethod
    def no_key(cls, context: str, secret: str) -> "IdentityClash":
        return cls(
            f"The Secret {secret} is missing, so either it was deleted, or the context name "
            f"{context!r} is bound to the identity of another cluster or namespace. If this is "
            "another cluster, give it a name of its own. Otherwise restore the Secret, or run "
            f"`broker contexts forget {context}` and then create your secrets again."
        )

    @classmethod
    def other_name(cls, context: str, other: str) -> "IdentityClash":
        return cls(
            f"Context {context!r} has the identity of context {other!r}: they are the same cluster "
            "and namespace. Allow only one of them, or give this one a namespace of its own."
        )


async def register(redis: Redis, prefix: str, contexts: Sequence[str]) -> None:
    check_format(
        await Scripts(redis, prefix).run("contexts_register", contexts=contexts, format=FORMAT)
    )


class Lease:
    """One period of leadership. Once it has ended, `scripts` fails with `LeaseLost`."""

    def __init__(
        self, redis: Redis, prefix: str, context: str, worker: str, seconds: float
    ) -> None:
        token = f"{worker}:{secrets.token_hex(4)}"
        self.scripts = Scripts(redis, prefix, context, token)
        # Apart, so that a renewal never waits behind other work.
        self._own = Scripts(redis, prefix, context, token)
        self._worker = worker
        self._seconds = seconds
        self._safe_until = 0.0
        self.paused = False
        """Whether the last `acquire` failed because the installation is paused."""

    async def acquire(self, identity: str, namespace: str) -> bool:
        asked = time.monotonic()
        context = self._own.context
        answer, *other = await self._own.run(
            "lease_acquire",
            identity=identity,
            namespace=namespace,
            worker=self._worker,
            millis=round(self._seconds * 1000),
        )
        if answer == "other cluster":
            raise IdentityClash.other_cluster(context)
        if answer == "other name":
            raise IdentityClash.other_name(context, other[0])
        self.paused = answer == "paused"
        if answer == "acquired":
            self._trust_from(asked)
        return bool(answer == "acquired")

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(self._seconds / 4)
            asked = time.monotonic()
            try:
                async with asyncio.timeout(self._seconds):
                    await self._own.run("lease_renew", millis=round(self._seconds * 1000))
            except TimeoutError:
                raise LeaseLost from None
            self._trust_from(asked)

    def check(self) -> None:
        """Redis cannot fence Kubernetes, so this runs just before each create is sent."""
        if time.monotonic() >= self._safe_until:
            raise LeaseLost

    async def release(self) -> None:
        self._safe_until = 0.0
        with suppress(LeaseLost, RedisError, OSError):
            async with asyncio.timeout(2):
                # First, or for a moment it would seem that no worker is running.
                await report_if_full(self._own.redis, self._own.keys, self._own.context)
                await self._own.run("lease_release")

    def _trust_from(self, asked: float) -> None:
        # Redis counts from a later moment. The margin covers clocks that run at different rates.
        self._safe_until = asked + self._seconds * 0.9
