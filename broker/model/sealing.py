"""Encrypts secrets so that only one context's worker can read them, in libsodium sealed boxes.

A box holds its own binding. Copied into another owner's command, or sent again under a newer
revision, it does not open.
"""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import asdict, dataclass

import orjson
from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, PublicKey, SealedBox

from broker.errors import InvalidInput


@dataclass(frozen=True)
class SecretBinding:
    """The owner, secret, context and revision that a sealed box is valid for."""

    owner: str
    name: str
    kind: str
    context: str
    revision: int


def new_private_key() -> str:
    return _text(bytes(PrivateKey.generate()))


def public_key_of(private_key: str) -> str:
    return _text(bytes(PrivateKey(b64decode(private_key)).public_key))


def seal(values: Mapping[str, bytes], binding: SecretBinding, public_key: str) -> str:
    content = asdict(binding) | {"values": {key: _text(value) for key, value in values.items()}}
    return _text(SealedBox(PublicKey(b64decode(public_key))).encrypt(orjson.dumps(content)))


def unseal(sealed: str, binding: SecretBinding, private_key: str) -> dict[str, bytes]:
    try:
        box = SealedBox(PrivateKey(b64decode(private_key)))
        content = orjson.loads(box.decrypt(b64decode(sealed, validate=True)))
        values = {key: b64decode(text, validate=True) for key, text in content["values"].items()}
    except (CryptoError, ValueError, TypeError, KeyError, AttributeError):
        raise InvalidInput("the sealed text does not open with this context's key") from None
    if any(content.get(name) != value for name, value in asdict(binding).items()):
        raise InvalidInput("the sealed text is for another owner, name, kind, context or revision")
    return values


def _text(content: bytes) -> str:
    return b64encode(content).decode()
