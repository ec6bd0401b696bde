"""Derives a job's id from its owner and key, and the digest by which specs are compared."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

import orjson

ID_LENGTH = 24
MIN_ID_PREFIX = 4


def keyed_id(owner: str, key: str, params: Mapping[str, str]) -> str:
    pairs = [part for pair in sorted(params.items()) for part in pair]
    return _hash("\0".join(["key", owner, key, *pairs]).encode())


def retry_key(job_id: str) -> str:
    """It names the original, so a job has one retry however often that is asked for."""
    return f"retry:{job_id}"


def retry_id(owner: str, job_id: str, params: Mapping[str, str]) -> str:
    return keyed_id(owner, retry_key(job_id), params)


def unkeyed_id(owner: str, nonce: str) -> str:
    return _hash(f"nonce\0{owner}\0{nonce}".encode())


def is_job_id(text: str) -> bool:
    return re.fullmatch(f"[0-9a-f]{{{ID_LENGTH}}}", text) is not None


def digest(value: Any) -> str:
    """Names a JSON value by its content, whatever the order of its keys."""
    return _hash(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:ID_LENGTH]
