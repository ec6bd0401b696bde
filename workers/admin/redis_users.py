"""A Redis user for each person, kept in Redis's own ACL file."""

import re
import secrets

from redis.asyncio import Redis
from redis.exceptions import NoPermissionError, ResponseError

from broker.errors import InvalidInput, NotFound, Refused

_SHIPPED = re.compile(r"default|broker-.*")
# Such a name needs no quoting in a URL or in the ACL file.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
_MANUAL = 'See "A Redis user for each person" in the manual.'


async def list_users(redis: Redis) -> list[str]:
    return sorted(name for name in await _rules(redis) if not _SHIPPED.fullmatch(name))


async def add_user(redis: Redis, name: str, role: str) -> str:
    """Returns the password of the new user, who has the rights of `broker-ROLE`."""
    _require_personal(name)
    rules = await _rules(redis)
    if name in rules:
        raise Refused(f"Redis already has the user {name}. For a new password, revoke it first.")
    if (rule := rules.get(f"broker-{role}")) is None:
        raise NotFound(f"Redis has no user broker-{role} to copy the rights from. {_MANUAL}")
    await _save(redis, "No user was added")
    rights = [each for each in rule if each[0] != "#" and each not in ("on", "off", "nopass")]
    password = secrets.token_hex(24)
    await _acl(redis, "SETUSER", name, "reset", "on", f">{password}", *rights)
    await _save(redis, f"The user {name} would be lost in a restart. Revoke it")
    return password


async def revoke_user(redis: Redis, name: str) -> None:
    """Redis also closes the user's connections."""
    _require_personal(name)
    await _rules(redis)
    existed = await _acl(redis, "DELUSER", name)
    # Even if there is no such user, since an earlier try may have failed just here.
    await _save(redis, f"{name} cannot log in now, but may be back after a restart")
    if not existed:
        raise NotFound(f"Redis has no user {name}.")


def _require_personal(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InvalidInput("A Redis user's name has up to 63 letters, digits, _, . and -.")
    if _SHIPPED.fullmatch(name):
        raise InvalidInput(f"The name {name} is kept for the installation's own Redis users.")


async def _rules(redis: Redis) -> dict[str, list[str]]:
    """Each user's rule, in words. A selector in brackets is one word."""
    try:
        lines = await redis.acl_list()
    except NoPermissionError:
        raise Refused(
            f"This Redis user lacks the right +acl. Connect as broker-operator. {_MANUAL}"
        ) from None
    parsed = (re.findall(r"\([^)]*\)|\S+", line) for line in lines)
    return {name: rule for _, name, *rule in parsed}


async def _save(redis: Redis, consequence: str) -> None:
    try:
        await _acl(redis, "SAVE")
    except ResponseError:
        raise Refused(
            f"Redis cannot save its users, because it has no `aclfile` that it may write. "
            f"{consequence}. {_MANUAL}"
        ) from None


async def _acl(redis: Redis, *words: str) -> object:
    return await redis.execute_command("ACL", *words)  # type: ignore[no-untyped-call]
