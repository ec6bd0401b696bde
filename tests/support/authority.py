"""A certificate authority for tests."""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec


class Authority:
    """A `bare` one leaves out the key identifiers, as those of older EKS clusters do."""

    def __init__(self, name, parent=None, bare=False):
        self.name = name
        self.bare = bare
        self.key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.KeyUsage(True, False, False, False, False, True, False, False, False)
        self.pem = (parent or self).sign(name, self.key, x509.BasicConstraints(True, None), usage)

    def issue(self, name, days=1):
        """A certificate and its key, for a user or a host."""
        key = ec.generate_private_key(ec.SECP256R1())
        text = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
        hosts = x509.SubjectAlternativeName([x509.DNSName(name)])
        return self.sign(name, key, hosts, days=days), text.decode()

    def sign(self, name, key, *extensions, days=1):
        now = datetime.datetime.now(datetime.UTC)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string(f"CN={self.name}"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - datetime.timedelta(days=2),
            not_valid_after=now + datetime.timedelta(days=days),
        )
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key()),
        )
        for extension in extensions if self.bare else (*extensions, *identifiers):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return builder.sign(self.key, hashes.SHA256()).public_bytes(pem.Encoding.PEM).decode()
