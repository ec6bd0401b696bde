"""A job's result, which reaches the worker as its container's termination message."""

from typing import Any

import orjson

_MOST_RESULT_BYTES = 4096
# Readers' JSON parsers have limits, and one event that they cannot read would stop them all.
_MOST_RESULT_DEPTH = 64


def result_of(ended: dict[str, Any] | None) -> tuple[str | None, str | None]:
    """What the job wrote to $BROKER_RESULT, as one line of JSON, or a complaint about it."""
    text = ((ended or {}).get("message") or "").removeprefix("\ufeff")
    if not text.strip():
        return None, None
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return (
            None,
            f"$BROKER_RESULT was dropped: it is not JSON of up to {_MOST_RESULT_BYTES} bytes",
        )
    if _deeper_than(_MOST_RESULT_DEPTH, value):
        return None, f"$BROKER_RESULT was dropped: it is nested over {_MOST_RESULT_DEPTH} deep"
    # Kept as written, so that no number is rounded. Line breaks can only be between tokens.
    return text.strip().replace("\r", " ").replace("\n", " "), None


def _deeper_than(levels: int, value: object) -> bool:
    if not isinstance(value, list | dict):
        return False
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_deeper_than(levels - 1, child) for child in children)
