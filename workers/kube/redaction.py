"""Redacting secrets from what other programs print, before it reaches an error or a log."""

import base64
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

_OMITTED = "[omitted]"
_PUNCTUATION = ".,:;!?()[]'\"`"
_WORD = re.compile(
    r"[A-Za-z][a-z']{0,15}"  # expired
    r"|[A-Z]{2,5}"  # SSO
    r"|(?:[A-Z][a-z]{2,12}){2,4}"  # AccessDenied
    r"|--[a-z-]{1,20}"  # --profile
    r"|\d{0,3}"  # 502
)
# How the API server quotes a whole object or patch that it could not apply.
_QUOTED_OBJECT = re.compile(r'"(?:\{|\[\{|map\[)(?:[^"\\]|\\.)*"')


def redact_output(text: bytes, secrets: Collection[str] = ()) -> str:
    """The end of `text` on one line, without anything that is not an ordinary word.

    Credentials have no common form, so this lists what may stay rather than what must go.
    """
    kept: list[str] = []
    for word in text.decode(errors="replace").split()[-60:]:
        bare = word.strip(_PUNCTUATION)
        if _WORD.fullmatch(bare) and bare not in secrets:
            kept.append(word)
        elif kept[-1:] != [_OMITTED]:
            kept.append(_OMITTED)
    return " ".join(kept)


def redact_status(status: Any, body: Any) -> Any:
    """`status`, a Status or part of one, without what it repeats of the request's body."""
    if isinstance(status, dict):
        return {key: redact_status(value, body) for key, value in status.items()}
    if isinstance(status, list):
        return [redact_status(value, body) for value in status]
    if not isinstance(status, str):
        return status
    status = _QUOTED_OBJECT.sub(_OMITTED, status)
    for value in _secret_values(body):
        # Shorter ones would match inside the server's own words.
        if len(value) >= 6:
            status = status.replace(value, _OMITTED)
    return status


def _secret_values(body: Any) -> Iterator[str]:
    """As sent, and decoded, which is how an admission webhook may quote them."""
    for field in ("data", "stringData"):
        values = body.get(field) if isinstance(body, dict) else None
        for value in map(str, values.values()) if isinstance(values, dict) else ():
            yield value
            with suppress(ValueError):
                yield base64.b64decode(value, validate=True).decode().strip()
