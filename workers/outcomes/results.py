"""A job's result, which reaches the worker as its container's termination message."""

import math
import re
from typing import Any

import orjson

# A kubelet keeps so much of one container's message, and shares so much among a pod's containers.
_MAX_MESSAGE_BYTES, _MAX_POD_MESSAGE_BYTES = 4096, 12288
# Readers' JSON parsers have limits, and one event that they cannot read would stop them all.
_MAX_DEPTH = 64
# Strings are matched too, so that what is inside them is passed over.
_STRING_OR_NUMBER = re.compile(
    r'"(?:[^"\\]|\\.)*"?|([-+]?(?:nan|inf(?:inity)?|\d+(?:\.\d+)?(?:e[-+]?\d+)?))',
    re.IGNORECASE | re.ASCII,
)
# As templates/process-1.sh writes it.
_PEAK_MEMORY = re.compile(r"\r(\t[ \t]{0,30})\r\Z")
_DROPPED = "$BROKER_RESULT was dropped"


def containers_in(status: dict[str, Any]) -> int:
    kinds = ("containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses")
    return sum(len(status.get(kind) or ()) for kind in kinds)


def max_result_bytes(containers: int) -> int:
    return min(_MAX_MESSAGE_BYTES, _MAX_POD_MESSAGE_BYTES // max(containers, 1))


def result_of(ended: dict[str, Any] | None, containers: int = 1) -> tuple[str | None, str | None]:
    """What the job wrote to $BROKER_RESULT, as one line of JSON, and any problem about it."""
    message = (ended or {}).get("message") or ""
    written = _PEAK_MEMORY.sub("", message).removeprefix("\ufeff")
    if not written.strip():
        return None, None
    text = _STRING_OR_NUMBER.sub(_finite, written)
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        limit = max_result_bytes(containers)
        if len(message.encode()) < limit:
            return None, f"{_DROPPED}: it is not JSON: {error.msg}, on line {error.lineno}"
        why = f" in a pod of {containers} containers" if limit < _MAX_MESSAGE_BYTES else ""
        return None, f"{_DROPPED}: Kubernetes cut it to {limit} bytes, which is the limit{why}"
    if _deeper_than(_MAX_DEPTH, value):
        return None, f"{_DROPPED}: it is nested over {_MAX_DEPTH} deep"
    if value is None and text != written:
        return None, f"{_DROPPED}: it is NaN or Infinity, which JSON cannot hold"
    changed = None if text == written else "NaN or Infinity in $BROKER_RESULT became null"
    # Kept as written, so that no number is rounded. Line breaks can only be between tokens.
    return text.strip().replace("\r", " ").replace("\n", " "), changed


def peak_memory_of(ended: dict[str, Any] | None) -> int | None:
    """In bytes, if the container's cgroup told it."""
    found = _PEAK_MEMORY.search((ended or {}).get("message") or "")
    return int(found[1].replace("\t", "1").replace(" ", "0"), 2) * 2**20 if found else None


def _finite(token: re.Match[str]) -> str:
    return "null" if token[1] and not math.isfinite(float(token[1])) else token[0]


def _deeper_than(levels: int, value: object) -> bool:
    if not isinstance(value, list | dict):
        return False
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_deeper_than(levels - 1, child) for child in children)
