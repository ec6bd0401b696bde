"""Storing content in Redis so that only a job's owner and the admins read it."""

from base64 import b64decode, b64encode
from collections.abc import Collection

import orjson
from nacl.public import SealedBox
from nacl.secret import SecretBox
from nacl.signing import SigningKey
from nacl.utils import random

from broker.errors import Refused
from broker.model.signing import public_key_of, verify_key_of

Readers = tuple[Collection[str], Collection[str] | None]
"""Their names, and their public keys if keys are in force."""


def for_readers(
    content: bytes, readers: Collection[str], public_keys: Collection[str] | None
) -> str:
    """With `public_keys`, only those open it. Without, `readers` is advice to the client."""
    if public_keys is None:
        return orjson.dumps({"readers": sorted(readers), "content": _text(content)}).decode()
    key = random(SecretBox.KEY_SIZE)
    keys = {
        each: _text(SealedBox(theirs.to_curve25519_public_key()).encrypt(key))
        for each in public_keys
        if (theirs := verify_key_of(each))
    }
    content = SecretBox(key).encrypt(content)
    return orjson.dumps({"keys": keys, "content": _text(content)}).decode()


def open_as(stored: str, reader: str, signing_key: SigningKey | None) -> bytes:
    record = orjson.loads(stored)
    content = b64decode(record["content"])
    if "keys" not in record:
        if not {reader, "*"} & set(record["readers"]):
            raise Refused(f"The job does not belong to {reader}.")
        return content
    sealed = signing_key and record["keys"].get(public_key_of(signing_key))
    if not (signing_key and sealed):
        raise Refused(
            "Only the job's owner and admins may read its log and outputs, with the key that "
            "they had when it ended. Check BROKER_SIGNING_KEY."
        )
    key = SealedBox(signing_key.to_curve25519_private_key()).decrypt(b64decode(sealed))
    return SecretBox(key).decrypt(content)


def _text(content: bytes) -> str:
    return b64encode(content).decode()
