"""Uploads: archives of local files that are named by their content, and sent in encrypted parts.

docs/protocol.md describes the same for other languages.
"""

import hashlib
import hmac
import zlib
from base64 import b64decode, b64encode
from typing import Annotated

from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, PublicKey, SealedBox
from nacl.secret import Aead
from pydantic import Discriminator, Field, Tag

from broker.errors import InvalidInput
from broker.model.base import Input, matching
from broker.model.mounts import Bucket, GitSource, Location

MAX_UPLOAD_BYTES = 100 * 10**6
MAX_UPLOAD_FILES = 50_000
MAX_ARCHIVE_BYTES = 2 * MAX_UPLOAD_BYTES
"""With tar's headers and padding."""
PART_BYTES = 512 * 1024
"""Of the archive. Each part is a command, and holds Redis for some milliseconds only."""
MAX_PARTS = -(-MAX_ARCHIVE_BYTES // PART_BYTES)

UploadId = Annotated[str, matching(r"^[0-9a-f]{32}$", "an upload's id is 32 hexadecimal digits")]


class Upload(Input):
    """A reference to uploaded files. The client puts it in the place of a local path."""

    upload: UploadId
    parts: int = Field(ge=1, le=MAX_PARTS)
    file: bool = Field(False, description="One file, and not a folder.")


def _form(source: object) -> str:
    uploaded = "upload" in source if isinstance(source, dict) else isinstance(source, Upload)
    return "[upload]" if uploaded else "[written]"


# Told apart first, so that a mistake in what people write is not also validated as an upload.
_Uploaded = Annotated[Upload, Tag("[upload]")]
_Git = Annotated[GitSource, Tag("[git]")]
Workdir = Annotated[Annotated[Location | _Git, Tag("[written]")] | _Uploaded, Discriminator(_form)]
MountSource = Annotated[
    Annotated[Location | Bucket, Tag("[written]")] | _Uploaded, Discriminator(_form)
]


def local_path(source: object) -> str | None:
    """None for a bucket, a repository or an upload."""
    return source if isinstance(source, str) and "://" not in source else None


def key_of(owner: str, archive_sha256: bytes) -> bytes:
    """It follows from the content, so that the same files are the same upload on any machine."""
    return hmac.digest(archive_sha256, f"kube-broker-upload\0{owner}".encode(), "sha256")


def id_of(owner: str, key: bytes) -> str:
    return hashlib.sha256(key + owner.encode()).hexdigest()[:32]


def seal_key(key: bytes, public_key: str) -> str:
    return b64encode(SealedBox(PublicKey(b64decode(public_key))).encrypt(key)).decode()


def unseal_key(sealed: str, owner: str, upload_id: str, private_key: str) -> bytes:
    """The id binds the key to its owner, so a copy that is sent in another name is of no use."""
    try:
        key = SealedBox(PrivateKey(b64decode(private_key))).decrypt(b64decode(sealed))
    except (CryptoError, ValueError, TypeError):
        raise InvalidInput("its key was not sealed for this cluster") from None
    if id_of(owner, key) != upload_id:
        raise InvalidInput(f"it does not belong to {owner}")
    return key


def compress_part(plain: bytes) -> bytes:
    """Each by itself, so that parts from machines whose zlib differs still go together."""
    return zlib.compress(plain, 3)


def encrypt_part(compressed: bytes, number: int, key: bytes) -> bytes:
    return bytes(Aead(key).encrypt(compressed, b"%d" % number))


def open_part(encrypted: bytes, number: int, key: bytes) -> bytes:
    try:
        inflater = zlib.decompressobj()
        plain = inflater.decompress(Aead(key).decrypt(encrypted, b"%d" % number), PART_BYTES + 1)
        if inflater.eof and len(plain) <= PART_BYTES:
            return plain
    except (CryptoError, zlib.error, ValueError):
        pass
    raise InvalidInput(f"its part {number} is damaged")
