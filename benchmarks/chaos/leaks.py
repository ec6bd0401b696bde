"""Searching for the values of the jobs' secrets where they must never be."""

import json
import zlib
from base64 import b64decode, b64encode

from redis import Redis

SECRET_MARK = "a-chaos-secret-value-"
"""How every value starts."""

_MARK = SECRET_MARK.encode()
# In base64, text looks different at each of three offsets.
_FORMS = [_MARK, *(b64encode(_MARK[start : start + 18]) for start in range(3))]


def holds_a_secret(text: bytes) -> bool:
    return any(form in text for form in _FORMS)


def saved_logs(redis: Redis) -> dict[str, bytes]:
    """Each unpacked, since Redis holds them compressed."""
    return {
        f"{name} {field}": zlib.decompress(b64decode(json.loads(tail)["content"]))
        for name in redis.scan_iter("broker:logs:*", count=1000)
        for field, tail in redis.hgetall(name).items()
        if tail.startswith("{")
    }
