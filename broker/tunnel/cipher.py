"""A tunnel's keys and frames, from libsodium's key exchange and secret boxes.

Both ends make a key pair for the one tunnel, so a recording stays shut even if the context's key
leaks later. That key only proves to the client who is answering.
"""

from base64 import b64decode, b64encode

from nacl.bindings import crypto_kx_client_session_keys, crypto_kx_server_session_keys
from nacl.exceptions import CryptoError
from nacl.public import Box, PrivateKey, PublicKey
from nacl.secret import SecretBox

from broker.errors import InvalidInput, Refused


class FrameLost(Exception):
    """A genuine frame has come before an earlier one."""


class Cipher:
    """Encrypts and decrypts a tunnel's frames.

    Each direction has a key of its own, and a frame's nonce is its number.
    """

    def __init__(self, receiving: bytes, sending: bytes) -> None:
        self._receiving, self._sending = SecretBox(receiving), SecretBox(sending)
        self._received = self._sent = 0

    def seal(self, plain: bytes) -> bytes:
        self._sent += 1
        return bytes(self._sending.encrypt(plain, self._sent.to_bytes(SecretBox.NONCE_SIZE)))

    def open(self, frame: bytes) -> bytes | None:
        """None for a forgery or a replay, which anyone who can publish may send."""
        try:
            plain = self._receiving.decrypt(frame)
        except CryptoError:
            return None
        number = int.from_bytes(frame[: SecretBox.NONCE_SIZE])
        if number <= self._received:
            return None
        if number > self._received + 1:
            raise FrameLost
        self._received = number
        return plain


class KeyOffer:
    """The client's half of a tunnel's key exchange."""

    def __init__(self) -> None:
        self._key = PrivateKey.generate()
        self.public_key = b64encode(bytes(self._key.public_key)).decode()

    def conclude(self, answer: str, context_key: str) -> Cipher:
        try:
            theirs = Box(self._key, PublicKey(b64decode(context_key))).decrypt(b64decode(answer))
        except (CryptoError, ValueError):
            raise Refused("The answer did not come from this context's worker.") from None
        own = bytes(self._key.public_key), bytes(self._key)
        return Cipher(*crypto_kx_client_session_keys(*own, theirs))


def answer_offer(offered: str, context_private_key: str) -> tuple[str, Cipher]:
    key = PrivateKey.generate()
    try:
        theirs = PublicKey(b64decode(offered))
        answer = Box(PrivateKey(b64decode(context_private_key)), theirs).encrypt(
            bytes(key.public_key)
        )
        keys = crypto_kx_server_session_keys(bytes(key.public_key), bytes(key), bytes(theirs))
    except (CryptoError, ValueError):
        raise InvalidInput("body: key: is not an X25519 public key") from None
    return b64encode(answer).decode(), Cipher(*keys)
