"""Whether Redis is set up as the broker's guarantees assume."""

from typing import NamedTuple

from redis.asyncio import Redis
from redis.exceptions import ResponseError


class Risk(NamedTuple):
    problem: str
    remedy: str


async def durability_risks(redis: Redis) -> list[Risk]:
    try:
        info = await redis.info()
    except ResponseError:
        return [Risk("this user may not read Redis's settings", "grant it +info")]
    risks = []
    if info.get("cluster_enabled"):
        risks.append(Risk("Redis Cluster is not supported", "use one primary, with Sentinel"))
    if (policy := info.get("maxmemory_policy")) != "noeviction":
        problem = f"maxmemory-policy is {policy}, so a full Redis drops keys"
        risks.append(Risk(problem, "set maxmemory-policy noeviction"))
    if not info.get("aof_enabled"):
        problem = "appendonly is off, so a restart loses jobs"
        risks.append(Risk(problem, "set appendonly yes and appendfsync always"))
    elif (fsync := await _fsync(redis)) not in ("always", None):
        problem = f"appendfsync is {fsync}, so a crash can lose the last writes"
        risks.append(Risk(problem, "set appendfsync always"))
    return risks


async def _fsync(redis: Redis) -> str | None:
    """None where CONFIG is closed, as on hosted Redis."""
    try:
        return dict(await redis.config_get("appendfsync")).get("appendfsync")
    except ResponseError:
        return None
