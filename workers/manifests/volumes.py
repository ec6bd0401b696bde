"""A job's `volumes` in its pod: existing claims, and scratch space that goes with the pod."""

from broker.model.mounts import Volume
from broker.model.targets import target_of
from broker.types import Json
from workers.manifests import naming
from workers.manifests.inputs import PodInputs
from workers.manifests.mount_paths import mount_path


def mount_volumes(pod: Json, main: Json, inputs: PodInputs) -> None:
    for number, (path, given) in enumerate(inputs.spec.volumes.items()):
        volume = given if isinstance(given, Volume) else Volume(name=given)
        if volume.name:
            name = claim_volume(pod, volume.name)
        else:
            name = f"{naming.SCRATCH}{number}"
            add_volume(pod, name, _scratch(volume, inputs.config.settings.data.scratch_class))
        mount_at(main, path, name, volume.sub_path)


def claim_volume(pod: Json, claim: str) -> str:
    """Its name. There is one for each claim: a pod that lists a claim twice can hang."""
    volumes = pod["spec"].get("volumes") or ()
    for volume in volumes:
        if (volume.get("persistentVolumeClaim") or {}).get("claimName") == claim:
            return str(volume["name"])
    name = f"broker-claim-{len(volumes)}"
    add_volume(pod, name, {"persistentVolumeClaim": {"claimName": claim}})
    return name


def add_volume(pod: Json, name: str, source: Json) -> None:
    volumes = pod["spec"].get("volumes") or ()
    if any(each["name"] == name for each in volumes):
        raise ValueError(f"the volume name {name} is the broker's")
    pod["spec"]["volumes"] = [*volumes, {"name": name, **source}]


def mount_at(main: Json, path: str, volume: str, sub_path: str | None) -> None:
    place = mount_path(target_of(path))
    mounts = main.get("volumeMounts") or ()
    if any(each.get("mountPath", "").rstrip("/") == place for each in mounts):
        raise ValueError(f"something else is mounted at {path}")
    within = {"subPath": sub_path} if sub_path else {}
    main["volumeMounts"] = [*mounts, {"name": volume, "mountPath": place, **within}]


def _scratch(volume: Volume, storage_class: str | None) -> Json:
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": volume.size}},
        **({"storageClassName": storage_class} if storage_class else {}),
    }
    claim = {"metadata": {"labels": dict(volume.labels)}, "spec": spec}
    return {"ephemeral": {"volumeClaimTemplate": claim}}
