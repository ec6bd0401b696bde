"""Pods that the sandbox must not run, since they would run without their data."""

from workers.outcomes.bucket_status import COPIER, MOUNTER
from workers.sandbox.agent.environment import Manifest

NO_MOUNTS = "volumes and buckets do not work in the sandbox, whose pods are plain processes"


def needs_real_mounts(pod: Manifest) -> bool:
    return any(
        volume.keys() & {"persistentVolumeClaim", "ephemeral"}
        or volume["name"].startswith((COPIER, MOUNTER))
        for volume in pod["spec"].get("volumes", ())
    )
