"""Everything in a pod that `policy` has a say in, wherever in the manifest it stands."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from broker.model.identity import digest
from broker.types import Json
from workers.accelerators.offers import is_accelerator
from workers.manifests import naming

_HARMLESS_VOLUMES = {"name", "emptyDir", "downwardAPI", "configMap", "secret", "projected", "nfs"}
_HARMLESS_VOLUMES |= {"hostPath", "persistentVolumeClaim", "ephemeral", "image"}  # judged apart
_SECRET_REFERENCES = ("secret", "secretRef", "secretKeyRef", "nodePublishSecretRef")
_APPARMOR = "container.apparmor.security.beta.kubernetes.io/"


class Privilege(NamedTuple):
    """One thing in a pod that needs a grant.

    `rule` is a field of `policy`, and `what` is matched against its patterns.

    `holder` tells one use from another: an administrator's grant to their own sidecar is none to
    the job, nor to that sidecar once the job has changed it.
    """

    rule: str
    what: str
    holder: str = ""


def privileges_of(pod: Json) -> set[Privilege]:
    spec = pod["spec"]
    found = {*_of_metadata(pod.get("metadata") or {}), *_of_spec(spec)}
    volumes = {}
    for volume in spec.get("volumes") or ():
        whole = digest(volume)
        held = {each._replace(holder=whole) for each in _of_volume(volume, _account(spec))}
        volumes[volume.get("name")] = (whole, held)
        found |= held
    for kind in ("containers", "initContainers", "ephemeralContainers"):
        for container in spec.get(kind) or ():
            mounts = [
                (mount, *volumes.get(mount.get("name"), ("", set())))
                for field in ("volumeMounts", "volumeDevices")
                for mount in container.get(field) or ()
            ]
            holder = naming.MAIN
            if kind != "containers" or container.get("name") != naming.MAIN:
                # Swapping a sidecar's files, or entering its processes, is taking it over too.
                files = [whole for _, whole, _ in mounts]
                holder = digest([container, files, bool(spec.get("shareProcessNamespace"))])
            found.update(
                each._replace(holder=holder + each.holder) for each in _of_container(container)
            )
            for mount, whole, held in mounts:
                use = holder + whole + digest(mount)
                found.update(each._replace(holder=use) for each in held)
    return found


def removals(given: Json, pod: Json) -> Iterator[Privilege]:
    """What a job may no more take out of the pod that it was `given` than put in."""
    if given["spec"].get("priorityClassName") and not pod["spec"].get("priorityClassName"):
        yield Privilege("priority_classes", "none")
    for part in ("labels", "annotations"):
        for key in given["metadata"].get(part, {}).keys() - pod["metadata"].get(part, {}).keys():
            if key.startswith("broker/"):
                yield Privilege("broker_labels", key)


def _account(spec: Json) -> str:
    return str(spec.get("serviceAccountName") or spec.get("serviceAccount") or "default")


def _of_metadata(metadata: Json) -> Iterator[Privilege]:
    for part in ("labels", "annotations"):
        for key, value in (metadata.get(part) or {}).items():
            if key.startswith("broker/"):
                yield Privilege("broker_labels", key, f"{part}={value}")
            elif key.startswith(_APPARMOR) and value != "runtime/default":
                yield Privilege("privileged", "an AppArmor profile", key)
    for field in metadata.keys() - {"labels", "annotations"}:
        # A finalizer or an owner would take the pod's end out of the broker's hands.
        yield Privilege("metadata", field, digest(metadata[field]))


def _of_spec(spec: Json) -> Iterator[Privilege]:
    for field in ("hostNetwork", "hostPID", "hostIPC"):
        if spec.get(field):
            yield Privilege("host_namespaces", field)
    for field, rule in (
        ("nodeName", "node_name"),
        ("serviceAccountName", "service_accounts"),
        ("serviceAccount", "service_accounts"),
        ("priorityClassName", "priority_classes"),
        ("priority", "priority_classes"),
    ):
        if spec.get(field):
            yield Privilege(rule, str(spec[field]))
    if spec.get("automountServiceAccountToken") is not False:
        yield Privilege("service_accounts", _account(spec), "token")
    if claims := spec.get("resourceClaims"):
        yield Privilege("raw_accelerators", "resourceClaims", digest(claims))
    for each in spec.get("imagePullSecrets") or ():
        yield Privilege("secrets", str(each.get("name")), "pull")
    yield from _of_security(spec.get("securityContext") or {})


def _of_container(container: Json) -> Iterator[Privilege]:
    yield Privilege("images", str(container.get("image")))
    yield from _of_security(container.get("securityContext") or {})
    yield from _secrets_in([container.get("env"), container.get("envFrom")])
    for port in container.get("ports") or ():
        if port.get("hostPort"):
            yield Privilege("host_namespaces", "hostPort")
    resources = container.get("resources") or {}
    for name in {*(resources.get("requests") or ()), *(resources.get("limits") or ())}:
        if is_accelerator(name):
            yield Privilege("raw_accelerators", name)


def _of_security(context: Json) -> Iterator[Privilege]:
    for capability in (context.get("capabilities") or {}).get("add") or ():
        yield Privilege("capabilities", str(capability).upper().removeprefix("CAP_"))
    selinux = context.get("seLinuxOptions") or {}
    unconfined = {
        "privileged": context.get("privileged"),
        "procMount": context.get("procMount") not in (None, "Default"),
        "hostProcess": (context.get("windowsOptions") or {}).get("hostProcess"),
        "seLinuxOptions": selinux.keys() - {"level"},
        **{
            profile: (context.get(profile) or {}).get("type") == "Unconfined"
            for profile in ("seccompProfile", "appArmorProfile")
        },
    }
    yield from (Privilege("privileged", field) for field, asked in unconfined.items() if asked)


def _of_volume(volume: Json, account: str) -> Iterator[Privilege]:
    for source in (volume.get("projected") or {}).get("sources") or ():
        if source.keys() & {"serviceAccountToken", "podCertificate"}:
            yield Privilege("service_accounts", account)
    yield from _secrets_in(volume)
    for kind in volume.keys() - _HARMLESS_VOLUMES:
        yield Privilege("volume_types", kind)
    if "hostPath" in volume:
        yield Privilege("host_paths", posixpath.normpath(str(volume["hostPath"].get("path"))))
    if "persistentVolumeClaim" in volume:
        yield Privilege("claims", str(volume["persistentVolumeClaim"].get("claimName")))
    if "image" in volume:
        yield Privilege("images", str(volume["image"].get("reference")))
    if "ephemeral" in volume:
        template = volume["ephemeral"].get("volumeClaimTemplate") or {}
        claim = template.get("spec") or {}
        if size := ((claim.get("resources") or {}).get("requests") or {}).get("storage"):
            yield Privilege("max_scratch", str(size))
        for key in (template.get("metadata") or {}).get("labels") or ():
            if key.startswith("broker/"):
                yield Privilege("broker_labels", key)
        # Each of these reaches data that someone else has written.
        for source in (claim.get("dataSource"), claim.get("dataSourceRef")):
            if source:
                yield Privilege("claims", str(source.get("name")))
        if claim.get("volumeName") or claim.get("selector"):
            yield Privilege("volume_types", "persistentVolume")


def _secrets_in(value: object) -> Iterator[Privilege]:
    """By the fields' names, so that a kind of volume that we have never heard of is covered too."""
    if isinstance(value, list):
        for each in value:
            yield from _secrets_in(each)
    elif isinstance(value, dict):
        for field, each in value.items():
            if field == "secretName":
                yield Privilege("secrets", str(each))
            elif field in _SECRET_REFERENCES and isinstance(each, dict) and "name" in each:
                yield Privilege("secrets", str(each["name"]), digest(each))
            if isinstance(each, list | dict):
                yield from _secrets_in(each)
