"""Certificates and keys held in memory, and handed to OpenSSL without being left on disk."""

import os
import ssl
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from workers.kube.errors import CredentialError


@dataclass(frozen=True, repr=False)
class TlsMaterial:
    """A connection's certificates and key, as PEM. Each is empty where there is none."""

    authority: bytes = b""
    certificate: bytes = b""
    key: bytes = b""

    def check(self) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        with self.as_files() as (authority, client):
            try:
                if authority:
                    context.load_verify_locations(authority)
            except ssl.SSLError:
                raise CredentialError(
                    "certificate-authority holds no PEM certificate. Fetch the kubeconfig again."
                ) from None
            try:
                if client:
                    # Without a password, OpenSSL would stop and ask for one at the terminal.
                    context.load_cert_chain(client, password="")
            except ssl.SSLError:
                raise CredentialError(
                    "the client certificate and key cannot be used. Supply both as PEM, "
                    "belonging together, and the key without a passphrase."
                ) from None

    @contextmanager
    def as_files(self) -> Iterator[tuple[str | None, str | None]]:
        """Paths of the authority, and of the certificate with its key: `ssl` takes only files."""
        client = self.certificate + b"\n" + self.key if self.certificate or self.key else b""
        with _temporary_file(self.authority) as authority, _temporary_file(client) as pair:
            yield authority, pair


@contextmanager
def _temporary_file(content: bytes) -> Iterator[str | None]:
    if not content:
        yield None
    elif sys.platform == "linux" and hasattr(os, "memfd_create"):
        # In memory: it needs no writable directory, and not even kill -9 leaves it behind.
        with os.fdopen(os.memfd_create("pem"), "wb") as memory:
            memory.write(content)
            memory.flush()
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile() as file:
            file.write(content)
            file.flush()
            yield file.name
