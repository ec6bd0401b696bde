"""The names and labels of what the broker creates. Each is valid whatever users call things."""

import hashlib
import re
from collections.abc import Sequence
from functools import cache

JOB = "broker/job"
ATTEMPT = "broker/attempt"
RANK = "broker/rank"
INSTALL = "broker/install"
FINALIZER = "broker/outcome"
MAIN = "main"
ENTRY = "broker"
"""What the entry script is told that it is called."""
SCRATCH = "broker-scratch-"
"""How the names of volumes of scratch space start."""
FILES = "await-files"
PEERS = "await-peers"
DONE = "await-done"
COLLECTION = "await-collection"
PEER_LINES = "broker/peer-lines"
PEER_LIST = "broker/peer-list"
FIRST_PEER = "broker/first-peer"


@cache
def install_of(prefix: str) -> str:
    """It follows from the prefix alone, so that pods stay ours even if Redis is emptied."""
    slug = _slug(prefix, 32)
    return slug if slug == prefix else f"{slug or 'x'}-{_tag(8, prefix)}"


def pod_name(install: str, job_id: str, name: str | None, attempt: int, rank: int) -> str:
    """Two installations can have the same job id, and share a namespace."""
    return f"{_slug(name or '', 20) or 'job'}-{job_id}{_tag(4, install)}-{attempt}-{rank}"


def secret_name(install: str, owner: str, name: str) -> str:
    return f"broker-{_slug(name, 30) or 'secret'}-{_tag(24, install, owner, name)}"


def service_name(install: str, job_id: str, attempt: int) -> str:
    """Of the Ingress too. It starts with a letter, and leaves room in a host name for a port."""
    return f"job-{job_id}{_tag(4, install)}-{attempt}"


def ssh_key_name(install: str, job_id: str, attempt: int) -> str:
    """Shaped like an owner's secret, so that no policy opens it to another job."""
    return f"broker-ranks-{_tag(24, install, job_id, str(attempt), 'ssh')}"


def token_name(account: str) -> str:
    """Of the worker's own token. Shaped likewise, so that no policy opens it to a job."""
    return f"broker-token-{_tag(24, account)}"


def identity_name(install: str) -> str:
    return f"broker-identity.{install}"


def is_brokers_secret(name: str) -> bool:
    """Of any owner, and of any installation."""
    return re.fullmatch(r"broker-(identity\..*|.+-[0-9a-f]{24})", name) is not None


def is_scratch_claim(name: str) -> bool:
    """Kubernetes names it after its pod and its volume."""
    return re.fullmatch(rf".+-{SCRATCH}\d+", name) is not None


def is_entry(command: Sequence[str]) -> bool:
    """Whether a container's command runs a job's setup and run."""
    return ENTRY in command[3:4]


def data_key(path: str) -> str:
    """The key under which a Secret holds a file. Kubernetes allows no slash in one."""
    return f"nested-{_tag(32, path)}" if "/" in path else path


def _slug(text: str, longest: int) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower()).strip("-")[:longest].rstrip("-")


def _tag(length: int, *parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:length]


COPIER, MOUNTER = "broker-copy-", "broker-mount-"
"""How their names start."""
