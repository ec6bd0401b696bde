"""Checking that Redis answers, is supported, and is set up as the guarantees assume."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import NoPermissionError, RedisError, ResponseError

from broker.errors import BrokerError, Refused
from broker.store.address import Address
from broker.store.connection import check_format, explained
from broker.store.keys import ARQ_PAYLOAD, Keys
from workers.admin.check_workers import policy_findings
from workers.admin.report import Finding, Report
from workers.config.policy import Policy
from workers.ledger.memory import is_full
from workers.ledger.roster import running_workers
from workers.ledger.scripts import Scripts

MIN_VERSIONS = {"Redis": (7, 0), "Valkey": (7, 2)}
# Older ones replay a script's writes with the default user's rights, and drop what it may not do.
# So does every Valkey that has been tried, up to 9.1.
_MIN_SAFE_REPLAY_VERSIONS = {"Redis": (8, 6)}
_SHIPPED_WORKER = "broker-worker"
_DEFAULT_USER_RULE = "user default off ~* &* +@all"


@dataclass(frozen=True)
class RedisInfo:
    """What INFO says of a Redis or a Valkey."""

    info: Mapping[str, Any]

    @property
    def product(self) -> str:
        return "Valkey" if "valkey_version" in self.info else "Redis"

    @property
    def version(self) -> str:
        return str(self.info.get(f"{self.product.lower()}_version", ""))

    def __str__(self) -> str:
        return f"{self.product} {self.version}"

    def is_before(self, versions: Mapping[str, tuple[int, int]]) -> bool:
        """True also if `versions` has none of this product."""
        numbers = tuple(map(int, re.findall("[0-9]+", self.version)))
        return self.product not in versions or () < numbers < versions[self.product]

    def unsupported(self) -> Finding | None:
        mode = self.info.get("redis_mode") or self.info.get("server_mode")
        if mode == "cluster" or self.info.get("cluster_enabled"):
            problem = f"Redis Cluster is not supported, and this is {self} in cluster mode"
            return Finding(problem, "use one primary with cluster mode off, and Sentinel if needed")
        if mode == "sentinel":
            remedy = "name the Sentinels as redis+sentinel://HOST:PORT,HOST:PORT/SERVICE"
            return Finding(f"this is a Sentinel of {self}, which stores no data", remedy)
        if self.is_before(MIN_VERSIONS):
            oldest = " or ".join(f"{name} {a}.{b}" for name, (a, b) in MIN_VERSIONS.items())
            return Finding(f"{self} is not supported", f"use {oldest}, or a later version")
        return None


async def check_redis(
    address: Address, policy: Policy | None = None
) -> tuple[Report, dict[str, str]]:
    """Also returns the public key that each context is bound to. Workers should have `policy`."""
    report, keys = Report("redis", str(address)), Keys(address.prefix)
    identities: dict[str, str] = {}
    async with address.connect(timeout=5) as redis:
        read = redis.execute_command
        try:
            server = await _read_info(redis)
            report.reachable = True
            report.facts["version"] = server and str(server)
            if server and (finding := server.unsupported()):
                report.findings.append(finding)
                return report, identities
            check_format(await read("HGET", keys.meta, "format"))  # type: ignore[no-untyped-call]
            report.findings += await durability_risks(redis, keys)
            if server and await is_full(redis):
                report.findings.append(_full(server))
            workers = await running_workers(Scripts(redis, address.prefix))
            report.findings += policy_findings(workers, policy)
            for name in await read("SMEMBERS", keys.contexts):  # type: ignore[no-untyped-call]
                if identity := await read("HGET", keys.context(name), "identity"):  # type: ignore[no-untyped-call]
                    identities[name] = identity
        except BrokerError as error:
            report.findings.append(Finding(str(error), "use a newer release"))
        except (RedisError, OSError) as error:
            report.reachable &= isinstance(error, ResponseError)
            remedy = "check BROKER_REDIS_URL, and that Redis is running and admits this user"
            report.findings.append(Finding(str(explained(error, address)), remedy))
    return report, identities


async def require_supported(redis: Redis) -> None:
    if (server := await _read_info(redis)) and (finding := server.unsupported()):
        raise Refused(
            f"The worker cannot use this Redis: {finding.problem}. To fix it, {finding.remedy}."
        )


async def durability_risks(redis: Redis, keys: Keys) -> list[Finding]:
    """The ways in which this Redis could lose jobs."""
    if not (server := await _read_info(redis)):
        return [Finding("this user may not read Redis's settings", "grant it +info", "warning")]
    if server.info.get("aof_enabled"):
        risks = [await _replay_risk(redis, server, keys), await _fsync_risk(redis)]
    else:
        risks = [await _persistence_risk(redis, server)]
    return [each for each in (_eviction_risk(server), *risks) if each]


async def _read_info(redis: Redis) -> RedisInfo | None:
    """None if this user may not ask."""
    try:
        return RedisInfo(await redis.info())
    except ResponseError:
        return None


def _full(server: RedisInfo) -> Finding:
    used, limit = server.info.get("used_memory_human"), server.info.get("maxmemory_human")
    problem = f"Redis is full: it uses {used}, and its maxmemory is {limit}"
    return Finding(problem, "raise `maxmemory`. The workers then carry on by themselves")


def _eviction_risk(server: RedisInfo) -> Finding | None:
    policy = server.info.get("maxmemory_policy")
    if policy is None:
        remedy = "make sure that it is `noeviction` in your provider's settings"
        return Finding("maxmemory-policy cannot be read", remedy, "warning")
    if policy != "noeviction":
        problem = f"maxmemory-policy is {policy}, so a full Redis drops jobs"
        return Finding(problem, "set `maxmemory-policy noeviction`")
    return None


async def _persistence_risk(redis: Redis, server: RedisInfo) -> Finding:
    problem = "appendonly is off, so a restart loses jobs"
    remedy = "set `appendonly yes` and `appendfsync always`"
    managed = "turn on your provider's persistence, or add a replica with automatic failover"
    try:
        if await redis.config_get("appendonly"):
            return Finding(problem, remedy)
    except NoPermissionError:
        return Finding(problem, f"{remedy}. If a managed Redis has no such settings, {managed}")
    except ResponseError:
        pass  # Managed services remove CONFIG, or leave this setting out of it.
    hidden = "this Redis hides `appendonly`, as managed services do"
    if server.info.get("connected_slaves"):
        problem = f"{hidden}. Jobs depend on its replica, and a failover can lose the last writes"
        return Finding(
            problem, "keep automatic failover and backups on at your provider", "warning"
        )
    if "aof_enabled" not in server.info:
        return Finding(f"{hidden}, so a restart may lose jobs", managed, "warning")
    return Finding(
        f"{hidden}. It has no append-only file or replica, so a restart loses jobs", managed
    )


async def _fsync_risk(redis: Redis) -> Finding | None:
    try:
        fsync = (await redis.config_get("appendfsync")).get("appendfsync")
    except ResponseError:
        fsync = None
    if fsync is None:
        remedy = "make sure that it is `always`, in redis.conf or in your provider's settings"
        return Finding("appendfsync cannot be read", remedy, "warning")
    if fsync != "always":
        problem = f"appendfsync is {fsync}, so a crash can lose the last writes"
        return Finding(problem, "set `appendfsync always`")
    return None


async def _replay_risk(redis: Redis, server: RedisInfo, keys: Keys) -> Finding | None:
    user = redis.connection_pool.connection_kwargs.get("username") or "default"
    if user == "default" or not server.is_before(_MIN_SAFE_REPLAY_VERSIONS):
        return None
    loss = f"{server} loses jobs when it restarts"
    remedy = f"put `{_DEFAULT_USER_RULE}` in Redis's users file before you restart Redis"
    try:
        if await _default_user_may_write(redis, keys):
            return None
    except NoPermissionError:
        # No command that is open to this user shows another's rights. But the users.conf that
        # gives the default user its rights also lets the worker ask, so this is the older one.
        if user == _SHIPPED_WORKER:
            return Finding(
                f"Redis has release 1's users.conf, with which {loss}",
                "replace it with this release's deploy/redis/users.conf before you restart Redis. "
                "The rules of both `default` and `broker-worker` have changed",
            )
        problem = f"the default user's rights cannot be read. If it may not write, {loss}"
        return Finding(problem, "grant this user +acl|dryrun, and check again", "warning")
    except ResponseError:
        return None  # A managed service, whose users are not Redis's own.
    return Finding(f"the default user may not write, so {loss}", remedy)


async def _default_user_may_write(redis: Redis, keys: Keys) -> bool:
    writes = [
        ("SET", ARQ_PAYLOAD + keys.arq_id("x"), "x"),
        ("HSET", keys.meta, "x", "x"),
        ("ZADD", keys.commands, 1, "x"),
        ("SADD", keys.owners, "x"),
        ("XADD", keys.events, "*", "x", "x"),
        ("DEL", keys.inbox),
    ]
    for write in writes:
        if await redis.execute_command("ACL", "DRYRUN", "default", *write) != "OK":  # type: ignore[no-untyped-call]
            return False
    return True
