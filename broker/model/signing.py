"""Signs and verifies commands with Ed25519, as docs/protocol.md describes."""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey

from broker.model.base import matching
from broker.model.commands import Command

_PUBLIC = "ed25519:"

PublicKey = Annotated[
    str,
    matching(
        rf"^{_PUBLIC}[A-Za-z0-9+/]{{43}}=$",
        f"a public key is {_PUBLIC} and 44 characters of base64, as `broker keygen` prints it",
    ),
]


def public_key_of(key: SigningKey) -> str:
    return _PUBLIC + b64encode(bytes(key.verify_key)).decode()


def verify_key_of(public_key: str) -> VerifyKey | None:
    """None if it has the form of a key, but is none."""
    with suppress(CryptoError, ValueError):
        key = VerifyKey(b64decode(public_key.removeprefix(_PUBLIC)))
        key.to_curve25519_public_key()
        return key
    return None


@dataclass(frozen=True)
class Route:
    """Where a command is sent. A signature is valid only there.

    `context` is empty for the shared queue.
    """

    prefix: str
    context: str
    function: str

    def sign(self, command: Command, key: SigningKey) -> Command:
        signature = b64encode(key.sign(self._text(command)).signature).decode()
        return command.model_copy(update={"signature": signature})

    def verifies(self, command: Command, public_keys: Iterable[str]) -> bool:
        text = self._text(command)
        for public_key in public_keys:
            with suppress(CryptoError, ValueError):
                key = VerifyKey(b64decode(public_key.removeprefix(_PUBLIC)))
                key.verify(text, b64decode(command.signature or "", validate=True))
                return True
        return False

    def reply_id(self, command: Command) -> str:
        """The id of the reply. Anyone can reuse a command's id, but not a signed one's reply id."""
        if command.signature is None:
            return command.id
        whole = self._text(command) + b"\0" + command.signature.encode()
        return f"{command.id}:{hashlib.sha256(whole).hexdigest()[:32]}"

    def _text(self, command: Command) -> bytes:
        route = ("kube-broker-command", self.prefix, self.context, self.function)
        # Whole seconds have no point. A fraction is spelt out, so that none can be slipped in.
        time = str(command.time).removesuffix(".0")
        owner = f"{command.owner}\x1f{command.actor}" if command.actor else command.owner
        envelope = (str(command.version), command.id, owner, time)
        return "\0".join((*route, *envelope, command.body)).encode()
