"""Taking secrets out of what other programs say, before it reaches an error or a log."""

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


def plain_words(text: bytes, secrets: Collection[str] = ()) -> str:
    """The end of `text` on one line, less everything that is not an ordinary word.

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


def without_echo(answer: Any, body: Any) -> Any:
    """`answer`, a Status or part of one, less what it repeats of the request's body."""
    if isinstance(answer, dict):
        return {key: without_echo(value, body) for key, value in answer.items()}
    if isinstance(answer, list):
        return [without_echo(value, body) for value in answer]
    if not isinstance(answer, str):
        return answer
    answer = _QUOTED_OBJECT.sub(_OMITTED, answer)
    for value in _secret_values(body):
        # Shorter ones would match inside the server's own words.
        if len(value) >= 6:
            answer = answer.replace(value, _OMITTED)
    return answer


def _secret_values(body: Any) -> Iterator[str]:
    """As sent, and decoded, which is how an admission webhook may quote them."""
    for field in ("data", "stringData"):
        values = body.get(field) if isinstance(body, dict) else None
        for value in map(str, values.values()) if isinstance(values, dict) else ():
            yield value
            with suppress(ValueError):
                yield base64.b64decode(value, validate=True).decode().strip()
