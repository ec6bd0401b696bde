"""Checks who may see the dashboard: its token, and the host name of a request."""

import hashlib
import hmac
import ipaddress
import re
from base64 import b64decode

from broker.errors import InvalidInput

TOKEN_VARIABLE = "BROKER_DASHBOARD_TOKEN"

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+))(?::[0-9]{1,5})?", re.IGNORECASE)
_MAKE_ONE = "`openssl rand -hex 16` makes one."


def checked_token(token: str, host: str) -> str | None:
    """The token that guards a dashboard on `host`. Only one on loopback may do without."""
    token = token.strip()
    if not token and not _is_loopback(host):
        raise InvalidInput(
            f"{host} is not a loopback address, so the dashboard needs a token in "
            f"{TOKEN_VARIABLE}. {_MAKE_ONE}"
        )
    if token and not re.fullmatch(r"[!-~]{16,1000}", token):
        raise InvalidInput(
            f"{TOKEN_VARIABLE} must be 16 to 1,000 ASCII characters, with no spaces. {_MAKE_ONE}"
        )
    return token or None


def is_loopback_host(host_header: str) -> bool:
    """Any site can point a name of its own at 127.0.0.1. The port is free, for `ssh -L`."""
    match = _HOST.fullmatch(host_header)
    return match is not None and _is_loopback(match[1] or match[2])


def has_token(authorization: str, token: str) -> bool:
    """Whether the header has it: as a bearer token, or as any user's password, for browsers."""
    scheme, _, given = authorization.partition(" ")
    try:
        offered = given.strip().encode("ascii")
        if scheme.lower() == "basic":
            offered = b64decode(offered, validate=True).partition(b":")[2]
        elif scheme.lower() != "bearer":
            return False
    except ValueError:
        return False
    # Digests, so that the time taken does not tell the token's length either.
    return hmac.compare_digest(_digest(offered), _digest(token.encode()))


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
