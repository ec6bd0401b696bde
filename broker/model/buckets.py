"""Parses the entries of `file_mounts` that name a bucket."""

import re
from typing import Literal, NamedTuple

Mode = Literal["MOUNT", "COPY", "MOUNT_CACHED"]

BUCKET_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,254}"
MAX_BUCKETS = 32
"""In one job. Each is a container."""

STORES = ("s3", "gs", "r2", "cw", "nebius")
"""The schemes of buckets' URLs. All but `gs` speak S3's protocol."""

_OTHER_NAMES = {"gcs": "gs", "cloudflare": "r2", "coreweave": "cw"}
_LIKE_S3 = {"cos", "ibm", "oci", "vastdata"}


class BucketMount(NamedTuple):
    """A path in a bucket, and how a job gets it.

    `store` is one of `STORES`, or None for a bare name, which each context has to look for.
    """

    store: str | None
    name: str
    path: str
    mode: Mode

    @property
    def root(self) -> str:
        return f"{self.store}://{self.name}"

    @property
    def url(self) -> str:
        return f"{self.root}/{self.path}" if self.path else self.root


def bucket_at(url: str, mode: Mode) -> BucketMount:
    scheme, _, rest = url.partition("://")
    store = store_called(scheme, f"{scheme}://")
    name, _, path = rest.partition("/")
    return BucketMount(store, bucket_name(name), inner_path(path.strip("/")), mode)


def store_called(word: str, written: str) -> str:
    word = word.lower()
    if (store := _OTHER_NAMES.get(word, word)) in STORES:
        return store
    if word in _LIKE_S3:
        remedy = "Write s3://BUCKET, and put the store's AWS_ENDPOINT_URL in your s3 secret"
    else:
        remedy = "Write s3://, gs://, r2://, cw:// or nebius://, or fetch the files in setup"
    raise ValueError(f"{written[:40]} is not supported. {remedy}")


def bucket_name(name: str) -> str:
    if not re.fullmatch(BUCKET_NAME, name):
        unset = ". Is a variable missing from envs?" if "$" in name else ""
        raise ValueError(f"a bucket's name has letters, digits, -, _ and . only{unset}")
    return name


def inner_path(path: str) -> str:
    """Within a bucket or a volume."""
    if path.startswith("/") or ".." in path.split("/") or re.search(r"[\x00-\x1f]", path):
        raise ValueError("the path inside must be relative, with no `..` or control character")
    return path
