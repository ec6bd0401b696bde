"""A job's buckets in its pod: copied by an init container, or mounted by a claim or a sidecar.

All this is added once `policy` has judged the pod, so that a job can neither change the sidecar,
which is privileged, nor share in its privilege.

Each bucket appears as `bucket` in a volume of its own, and `main` gets that as a subPath. So a
single object arrives as a file, and a mount whose rclone has died gives errors, where a propagated
one would turn into an empty folder that swallows writes.
"""

import math

from broker.model.buckets import STORES, BucketMount
from broker.model.credentials import GCS_FILE, S3_FILES
from broker.model.job import buckets_of
from broker.model.quantities import parse_quantity
from broker.model.reasons import Reason
from broker.types import Json
from workers.config.context import DataSettings
from workers.manifests import templating, variables
from workers.manifests.inputs import PodInputs
from workers.manifests.naming import COPIER, MOUNTER
from workers.manifests.secret_mounts import object_name
from workers.manifests.volumes import add_volume, claim_volume, mount_at

_WORK, _KEYS = "/broker/rclone", "/broker/keys"
# None of them names a file or a program, which a job could make the privileged sidecar open.
_AWS_VARIABLES = {
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE"),
    *("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"),
    "AWS_S3_ADDRESSING_STYLE",
}
UPLOAD_SECONDS = 300
_MAX_PROBES = 10**6  # start_timeout is what ends the wait


def data_refusal(inputs: PodInputs) -> tuple[str, str] | None:
    """The reason and the message, if this context cannot supply the job's data as it is asked."""
    data, buckets = inputs.config.settings.data, buckets_of(inputs.spec)
    if data.refusal and (buckets or inputs.spec.volumes):
        return Reason.DATA_REFUSED, data.refusal
    for path, bucket in buckets.items():
        if bucket.mode == "COPY":
            continue
        bucket = _with_store(bucket, inputs)
        if bucket.root not in data.bucket_claims and not inputs.config.policy.grants(
            "fuse", bucket.root
        ):
            return Reason.POLICY_REFUSED, (
                f"policy.fuse does not allow mounting {bucket.root} at {path[:200]}. If the job "
                "only reads it, write mode: COPY. Or ask an administrator to add the bucket to "
                "policy.fuse or to kubernetes.data.bucket_claims"
            )
    return None


def mount_buckets(pod: Json, main: Json, inputs: PodInputs) -> None:
    spec, data = pod["spec"], inputs.config.settings.data
    for number, (path, bucket) in enumerate(buckets_of(inputs.spec).items()):
        bucket = _with_store(bucket, inputs)
        if bucket.mode != "COPY" and (claim := data.bucket_claims.get(bucket.root)):
            mount_at(main, path, claim_volume(pod, claim), bucket.path)
            continue
        name = f"{COPIER if bucket.mode == 'COPY' else MOUNTER}{number}"
        _require_unused(spec, name)
        container = _rclone(name, bucket, main, data)
        add_volume(pod, name, {"emptyDir": {}})
        if keys := _key_files(bucket, inputs):
            _mount_keys(pod, container, keys)
        if bucket.mode == "COPY":
            container["securityContext"] = _as_restricted_as(main)
        else:
            _make_sidecar(container, spec)
        spec["initContainers"] = [*(spec.get("initContainers") or ()), container]
        mount_at(main, path, name, "bucket")


def _with_store(bucket: BucketMount, inputs: PodInputs) -> BucketMount:
    """A bare name is in the store that the claims or the job's secrets point to, else in S3."""
    if bucket.store:
        return bucket
    claims, kinds = (
        inputs.config.settings.data.bucket_claims,
        {each.kind for each in inputs.secrets},
    )
    mapped = [store for store in STORES if f"{store}://{bucket.name}" in claims]
    by_secrets = "gs" if "gcs" in kinds and "s3" not in kinds else "s3"
    return bucket._replace(store=mapped[0] if len(mapped) == 1 else by_secrets)


def _require_unused(spec: Json, name: str) -> None:
    for kind in ("containers", "initContainers", "ephemeralContainers"):
        for container in spec.get(kind) or ():
            mounts = [each.get("name") for each in container.get("volumeMounts") or ()]
            if name in (container.get("name"), *mounts):
                raise ValueError(f"the name {name} is the broker's")


def _rclone(name: str, bucket: BucketMount, main: Json, data: DataSettings) -> Json:
    task = "bucket-copy.sh" if bucket.mode == "COPY" else "bucket-mount.sh"
    script = templating.script("bucket-access.sh", task)
    ours = {"BROKER_WORK": _WORK, "BROKER_KEYS": _KEYS, "BROKER_BUCKET": bucket.url}
    if bucket.mode != "COPY":
        ours["RCLONE_VFS_CACHE_MODE"] = "full" if bucket.mode == "MOUNT_CACHED" else "writes"
        ours["RCLONE_VFS_CACHE_MAX_SIZE"] = f"{math.ceil(parse_quantity(data.cache_size))}B"
    theirs = []
    if data.pod_identity:
        ours["BROKER_POD_IDENTITY"] = "1"
    if bucket.store == "s3":
        ours["BROKER_S3_ENDPOINT"] = data.s3_endpoint or ""
        ours["BROKER_S3_ADDRESSING"] = data.s3_addressing
    if bucket.store != "gs":
        theirs = [each for each in main["env"] if each["name"] in _AWS_VARIABLES]
    amounts = {"cpu": data.cpus, "memory": data.memory}
    # A ResourceQuota may insist on the limits that `main` has.
    limited = (main.get("resources") or {}).get("limits") or ()
    return {
        "name": name,
        "image": data.rclone_image.removeprefix("docker:"),
        "command": ["/bin/sh", "-c", variables.literal(script)],
        "env": [*theirs, *variables.plain(ours)],
        "resources": {
            "requests": amounts,
            "limits": {each: amounts[each] for each in amounts if each in limited},
        },
        "volumeMounts": [{"name": name, "mountPath": _WORK}],
    }


def _as_restricted_as(main: Json) -> Json:
    """So that it passes the same admission rules."""
    return {k: v for k, v in (main.get("securityContext") or {}).items() if k != "privileged"}


def _make_sidecar(container: Json, spec: Json) -> None:
    if spec.get("shareProcessNamespace"):
        raise ValueError("a bucket cannot be mounted by FUSE with shareProcessNamespace")
    container["restartPolicy"] = "Always"
    container["securityContext"] = {"privileged": True, "runAsUser": 0, "runAsNonRoot": False}
    container["volumeMounts"][0]["mountPropagation"] = "Bidirectional"
    container["startupProbe"] = {
        "exec": {"command": ["grep", "-q", f" {_WORK}/bucket fuse", "/proc/mounts"]},
        "periodSeconds": 1,
        "timeoutSeconds": 10,
        "failureThreshold": _MAX_PROBES,
    }
    # It is all the time that a sidecar gets once `main` has ended.
    spec.setdefault("terminationGracePeriodSeconds", UPLOAD_SECONDS)


def _key_files(bucket: BucketMount, inputs: PodInputs) -> dict[str, str]:
    """Each with the last Secret that has it, which is the one that the job's own SDK reads."""
    kind, files = ("gcs", (GCS_FILE,)) if bucket.store == "gs" else ("s3", S3_FILES)
    return {
        key: object_name(inputs.config.install, inputs.owner, secret)
        for secret in inputs.secrets
        for key in files
        if secret.kind == kind and key in secret.keys
    }


def _mount_keys(pod: Json, container: Json, holders: dict[str, str]) -> None:
    """Each as a subPath, which is never refreshed: rclone reads the file that was checked."""
    name = f"{container['name']}-keys"
    sources = [
        {"secret": {"name": holder, "items": [{"key": key, "path": key}]}}
        for key, holder in holders.items()
    ]
    add_volume(pod, name, {"projected": {"sources": sources, "defaultMode": 0o444}})
    container["volumeMounts"] += [
        {"name": name, "mountPath": f"{_KEYS}/{key}", "subPath": key} for key in holders
    ]
