"""Whether Redis answers, and is set up as the broker's guarantees assume."""

from redis.asyncio import Redis
from redis.exceptions import RedisError, ResponseError

from broker.errors import BrokerError
from broker.store.address import Address
from broker.store.connection import check_format, explained
from broker.store.keys import Keys
from workers.checking.report import Finding, Report


async def check_redis(address: Address) -> tuple[Report, dict[str, str]]:
    """Also returns the public key that each context is bound to."""
    report, keys = Report("redis", str(address)), Keys(address.prefix)
    identities = {}
    async with address.connect(timeout=5) as redis:
        read = redis.execute_command
        try:
            stored_format = await read("HGET", keys.meta, "format")  # type: ignore[no-untyped-call]
            report.reachable = True
            check_format(stored_format)
            report.findings += await durability_risks(redis)
            for name in await read("SMEMBERS", keys.contexts):  # type: ignore[no-untyped-call]
                if identity := await read("HGET", keys.context(name), "identity"):  # type: ignore[no-untyped-call]
                    identities[name] = identity
        except BrokerError as error:
            report.findings.append(Finding(str(error), "use a newer release"))
        except (RedisError, OSError) as error:
            remedy = "check BROKER_REDIS_URL, and that Redis is running and admits this user"
            report.findings.append(Finding(str(explained(error, address)), remedy))
    return report, identities


async def durability_risks(redis: Redis) -> list[Finding]:
    try:
        info = await redis.info()
    except ResponseError:
        return [Finding("this user may not read Redis's settings", "grant it +info", "warning")]
    risks = []
    if info.get("cluster_enabled"):
        risks.append(Finding("Redis Cluster is not supported", "use one primary, with Sentinel"))
    if (policy := info.get("maxmemory_policy")) != "noeviction":
        problem = f"maxmemory-policy is {policy}, so a full Redis drops jobs"
        risks.append(Finding(problem, "set `maxmemory-policy noeviction`"))
    if not info.get("aof_enabled"):
        problem = "appendonly is off, so a restart loses jobs"
        return [*risks, Finding(problem, "set `appendonly yes` and `appendfsync always`")]
    try:
        fsync = (await redis.config_get("appendfsync")).get("appendfsync")
    except ResponseError:
        fsync = None
    if fsync is None:
        remedy = "make sure that it is `always`, or grant this user +config|get"
        risks.append(Finding("appendfsync cannot be read", remedy, "warning"))
    elif fsync != "always":
        problem = f"appendfsync is {fsync}, so a crash can lose the last writes"
        risks.append(Finding(problem, "set `appendfsync always`"))
    return risks
