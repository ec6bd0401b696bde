"""A job's `volumes` in its pod: existing claims, and scratch space that goes with the pod."""

import posixpath
import shlex
from typing import Any

from broker.model.mounts import Volume
from broker.model.targets import WORKDIR, target_of
from workers.pods import naming, variables
from workers.pods.order import PodOrder

Manifest = dict[str, Any]

_BASES = {"root": "/", "workdir": WORKDIR, "home": "/broker/home-mounts"}


def mount_volumes(pod: Manifest, main: Manifest, order: PodOrder) -> None:
    for number, (path, given) in enumerate(order.spec.volumes.items()):
        volume = given if isinstance(given, Volume) else Volume(name=given)
        if volume.name:
            name = claim_volume(pod, volume.name)
        else:
            name = f"broker-scratch-{number}"
            add_volume(pod, name, _scratch(volume, order.site.settings.data.scratch_class))
        mount_at(main, path, name, volume.sub_path)


def claim_volume(pod: Manifest, claim: str) -> str:
    """Its name. There is one for each claim: a pod that lists a claim twice can hang."""
    volumes = pod["spec"].get("volumes") or ()
    for volume in volumes:
        if (volume.get("persistentVolumeClaim") or {}).get("claimName") == claim:
            return str(volume["name"])
    name = f"broker-claim-{len(volumes)}"
    add_volume(pod, name, {"persistentVolumeClaim": {"claimName": claim}})
    return name


def add_volume(pod: Manifest, name: str, source: Manifest) -> None:
    volumes = pod["spec"].get("volumes") or ()
    if any(each["name"] == name for each in volumes):
        raise ValueError(f"the volume name {name} is the broker's")
    pod["spec"]["volumes"] = [*volumes, {"name": name, **source}]


def mount_at(main: Manifest, path: str, volume: str, sub_path: str | None) -> None:
    base, parts = target_of(path)
    place = posixpath.join(_BASES[base], *parts)
    mounts = main.get("volumeMounts") or ()
    if any(each.get("mountPath", "").rstrip("/") == place for each in mounts):
        raise ValueError(f"something else is mounted at {path}")
    within = {"subPath": sub_path} if sub_path else {}
    main["volumeMounts"] = [*mounts, {"name": volume, "mountPath": place, **within}]
    if base == "workdir":
        main.setdefault("workingDir", WORKDIR)
    elif base == "home":
        _link_from_home(main, path, place, "/".join(parts))


def _link_from_home(main: Manifest, path: str, place: str, within_home: str) -> None:
    """Only the running container knows its home folder, so `setup` starts by making a link."""
    command = main.get("command") or []
    if command[3:4] != [naming.ENTRY]:
        raise ValueError(f"{path} needs a shell to find ~. With `command`, write a full path")
    folder, link = (
        f'"$HOME"/{shlex.quote(each)}' for each in (posixpath.dirname(within_home), within_home)
    )
    line = f"mkdir -p {folder} && ln -sT {shlex.quote(place)} {link} || exit\n"
    command[4] = variables.literal(line) + command[4]


def _scratch(volume: Volume, storage_class: str | None) -> Manifest:
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": volume.size}},
        **({"storageClassName": storage_class} if storage_class else {}),
    }
    claim = {"metadata": {"labels": dict(volume.labels)}, "spec": spec}
    return {"ephemeral": {"volumeClaimTemplate": claim}}
