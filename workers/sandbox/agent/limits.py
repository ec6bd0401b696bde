"""Pods that the sandbox must not run, since they would run without their data."""

from broker.types import Json
from workers.manifests.naming import COPIER, MOUNTER

NO_MOUNTS = "volumes and buckets do not work in the sandbox, whose pods are plain processes"


def needs_real_mounts(pod: Json) -> bool:
    return any(
        volume.keys() & {"persistentVolumeClaim", "ephemeral"}
        or volume["name"].startswith((COPIER, MOUNTER))
        for volume in pod["spec"].get("volumes", ())
    )
