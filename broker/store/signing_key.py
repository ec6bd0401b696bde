"""The file that holds a user's private key."""

import os
import re
from base64 import b64decode, b64encode
from pathlib import Path

from nacl.signing import SigningKey

from broker.errors import InvalidInput
from broker.text import decode

# Unlike a public key's label, so that the worker config refuses a private key pasted by mistake.
_LABEL = "ed25519-private:"


class KeyFile:
    """A signing key's file: the path given, else BROKER_SIGNING_KEY, else the default one."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        named = path or os.environ.get("BROKER_SIGNING_KEY")
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "broker", "signing-key")
        # Path.expanduser raises where there is no home, as in some containers.
        self.path = Path(os.path.expanduser(named or usual))  # noqa: PTH111
        self._optional = not named
        if _LABEL in str(self.path):
            raise InvalidInput("BROKER_SIGNING_KEY and signing_key take a file's path, not a key.")

    def read(self) -> SigningKey | None:
        """None if no file was named and the usual one is absent."""
        if self._optional and not os.path.lexists(self.path):
            return None
        try:
            with self.path.open("rb") as file:
                text = decode(file.read(1000), strict=False).strip()
        except OSError as error:
            raise InvalidInput(
                f"{self.path}: cannot read the signing key: {error.strerror}."
            ) from None
        if not (match := re.fullmatch(rf"{_LABEL}([A-Za-z0-9+/]{{43}}=)", text)):
            raise InvalidInput(f"{self.path}: this is not a private key from `broker keygen`.")
        return SigningKey(b64decode(match[1]))

    def create(self) -> SigningKey:
        key = SigningKey.generate()
        if os.path.lexists(self.path):
            raise InvalidInput(
                f"{self.path} exists, and was not changed. Name another file, or use --show to "
                "print the public key of this one."
            )
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            with os.fdopen(descriptor, "w", encoding="ascii") as file:
                file.write(f"{_LABEL}{b64encode(bytes(key)).decode()}\n")
        except OSError as error:
            raise InvalidInput(f"{self.path}: cannot write the key: {error.strerror}.") from None
        return key
