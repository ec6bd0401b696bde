"""Checks other programs' credential files, and puts them in the form that those programs read."""

import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any

import orjson

from broker.errors import InvalidInput
from broker.text import decode

S3_FILES = ("credentials", "config")
GCS_FILE = "credentials.json"
DOCKER_FILE = "config.json"

_PULL_KEY = ".dockerconfigjson"
_PRIVATE_KEY = re.compile(rb"-----BEGIN ([A-Z ]*)PRIVATE KEY-----\n(.+)\n-----END \1PRIV", re.S)
_UNENCRYPTED_OPENSSH = b"openssh-key-v1\0\0\0\0\4none"


def plain_text(content: bytes) -> bytes:
    """UTF-8 with no BOM, and LF after every line, however an editor saved it."""
    lines = decode(content, strict=False).encode(errors="surrogateescape").strip().splitlines()
    return b"".join(line.rstrip() + b"\n" for line in lines)


def git_ssh(values: Mapping[str, bytes]) -> dict[str, bytes]:
    if values.keys() - {"known_hosts"} != {"key"}:
        raise InvalidInput("git-ssh takes `key`, and `known_hosts` if you have one")
    content = {name: plain_text(value) for name, value in values.items()}
    if content.get("known_hosts") == b"":
        raise InvalidInput("known_hosts is empty. Leave it out to accept hosts on first use")
    _check_private_key(content["key"])
    return content


def _check_private_key(key: bytes) -> None:
    if key.startswith((b"ssh-", b"ecdsa-", b"sk-")) or b" PUBLIC KEY" in key[:60]:
        raise InvalidInput("this is a public key. Give the private one, the file without .pub")
    unreadable = InvalidInput("this is not a whole private key in OpenSSH or PEM format")
    if not (found := _PRIVATE_KEY.match(key)):
        raise unreadable
    encrypted = found[1] == b"ENCRYPTED " or b"Proc-Type: 4,ENCRYPTED" in key
    if found[1] == b"OPENSSH ":
        try:
            encrypted = not b64decode(found[2]).startswith(_UNENCRYPTED_OPENSSH)
        except ValueError:
            raise unreadable from None
    if encrypted:
        raise InvalidInput(
            "the key has a passphrase, which a job cannot type. Use a deploy key that has none"
        )


def is_aws_file(content: bytes) -> bool:
    return re.search(rb"^[ \t]*\[.+\]", plain_text(content), re.M) is not None


def aws_file(name: str, content: bytes) -> bytes:
    if not is_aws_file(content):
        raise InvalidInput(f"{name} has no section such as [default]")
    return plain_text(content)


def gcs(values: Mapping[str, bytes]) -> dict[str, bytes]:
    if values.keys() != {GCS_FILE}:
        raise InvalidInput(f"gcs takes one file, {GCS_FILE}")
    if "type" not in _json_object(values[GCS_FILE]):
        raise InvalidInput('this is not a Google credentials file: JSON that has a "type"')
    return {GCS_FILE: plain_text(values[GCS_FILE])}


def registry(values: Mapping[str, bytes]) -> dict[str, bytes]:
    auths: Any
    if values.keys() == {"server", "username", "password"} and all(values.values()):
        login = b64encode(b"%b:%b" % (values["username"], values["password"])).decode()
        auths = {values["server"].decode(errors="replace"): {"auth": login}}
    elif values.keys() in ({DOCKER_FILE}, {_PULL_KEY}):
        auths = _json_object(*values.values()).get("auths")
    else:
        raise InvalidInput(f"registry takes Docker's {DOCKER_FILE}, or server, username, password")
    logins = {
        server: entry
        for server, entry in (auths.items() if isinstance(auths, dict) else ())
        if isinstance(entry, dict) and (entry.get("auth") or entry.get("password"))
    }
    if not logins:
        raise InvalidInput(
            'the file has no login under "auths"; Docker may keep yours in a credential store. '
            "Give server, username and password"
        )
    return {_PULL_KEY: orjson.dumps({"auths": logins})}


def _json_object(content: bytes) -> dict[str, Any]:
    try:
        parsed = orjson.loads(plain_text(content))
    except ValueError:
        raise InvalidInput("the file is not valid JSON") from None
    return parsed if isinstance(parsed, dict) else {}
