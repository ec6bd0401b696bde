"""Pod Security: what `restricted` makes a pod say, and what it and `baseline` forbid."""

from collections.abc import Iterator

from broker.types import Json
from workers.manifests import naming, variables
from workers.manifests.base_pod import main_container
from workers.manifests.inputs import PodInputs
from workers.manifests.rules.facts import SecurityLevel
from workers.manifests.rules.sizing import containers_of
from workers.manifests.volumes import add_volume

_USER = 1000  # The one that most images with a user of their own have.
_NOBODY = 65534
_HOME = "/home/broker"

_CAPABILITIES = {
    "restricted": {"NET_BIND_SERVICE"},
    "baseline": {
        *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD"),
        *("NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
    },
}
_RESTRICTED_VOLUMES = {
    *("name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image"),
    *("persistentVolumeClaim", "projected", "secret"),
}


def secure_pod(pod: Json, inputs: PodInputs) -> None:
    """Only fills in what `pod_config` has left open."""
    spec, main, facts = pod["spec"], main_container(pod), inputs.facts
    names_its_user = bool(_security_of(main, spec).keys() & {"runAsUser", "runAsNonRoot"})
    assigned, restricted = facts.mutations.assigns_user, facts.security_level == "restricted"
    if restricted:
        _restrict(spec)
        if not (names_its_user or assigned):
            _choose_user(spec)
    if (restricted or assigned) and not names_its_user:
        _give_home(pod, main, inputs)
    for container in () if assigned else containers_of(spec):
        security = _security_of(container, spec)
        # The job's image names a user, but rclone's does not.
        unnamed = security.get("runAsNonRoot") and "runAsUser" not in security
        if unnamed and container["name"].startswith(naming.COPIER):
            container.setdefault("securityContext", {})["runAsUser"] = _NOBODY


def _security_of(container: Json, spec: Json) -> Json:
    return {**(spec.get("securityContext") or {}), **(container.get("securityContext") or {})}


def _restrict(spec: Json) -> None:
    shared = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    spec["securityContext"] = shared | (spec.get("securityContext") or {})
    for container in containers_of(spec):
        own = container.get("securityContext") or {}
        if not own.get("privileged"):
            capabilities = own.get("capabilities") or {}
            dropped = list(dict.fromkeys(["ALL", *(capabilities.get("drop") or ())]))
            own = own | {"capabilities": capabilities | {"drop": dropped}}
            container["securityContext"] = {"allowPrivilegeEscalation": False} | own


def _choose_user(spec: Json) -> None:
    security = spec["securityContext"]
    security.setdefault("runAsUser", _USER)
    # A new volume is root's. But an fsGroup would change every file of an existing claim.
    kinds = {kind for volume in spec.get("volumes") or () for kind in volume}
    if "ephemeral" in kinds and "persistentVolumeClaim" not in kinds:
        security.setdefault("fsGroup", _USER)


def _give_home(pod: Json, main: Json, inputs: PodInputs) -> None:
    """An image that was made for root has no folder or name for another user."""
    if any(each["name"] == "HOME" for each in main["env"]):
        return
    add_volume(pod, "broker-home", {"emptyDir": {}})
    mount = {"name": "broker-home", "mountPath": _HOME}
    main["volumeMounts"] = [mount, *(main.get("volumeMounts") or ())]
    ours = {"HOME": _HOME, "BROKER_HOME": _HOME, "USER": "broker"}
    main["env"] = variables.merged(variables.plain(ours), main["env"])
    if main["image"] == inputs.config.default_image:
        main.setdefault("workingDir", _HOME)


def forbidden_in(spec: Json, level: SecurityLevel) -> Iterator[str]:
    """What jobs commonly ask for. The API server judges the rest when it gets the pod."""
    # A cluster can exempt runtime classes, and relaxes some rules in a user namespace.
    if level == "privileged" or spec.get("runtimeClassName") or spec.get("hostUsers") is False:
        return
    yield from (field for field in ("hostNetwork", "hostPID", "hostIPC") if spec.get(field))
    for kind in sorted({kind for volume in spec.get("volumes") or () for kind in volume}):
        if kind == "hostPath" or (level == "restricted" and kind not in _RESTRICTED_VOLUMES):
            yield f"a volume of type {kind}"
    for container in containers_of(spec):
        yield from _forbidden_in_container(container, _security_of(container, spec), level)


def _forbidden_in_container(container: Json, security: Json, level: SecurityLevel) -> Iterator[str]:
    for capability in (security.get("capabilities") or {}).get("add") or ():
        if capability not in _CAPABILITIES[level]:
            yield f"the capability {capability}"
    asked = {
        "a privileged container": security.get("privileged"),
        "hostPort": any(port.get("hostPort") for port in container.get("ports") or ()),
        **{
            f"an unconfined {profile}": (security.get(profile) or {}).get("type") == "Unconfined"
            for profile in ("seccompProfile", "appArmorProfile")
        },
    }
    if level == "restricted":
        root = security.get("runAsUser") == 0 or security.get("runAsNonRoot") is False
        asked["running as root"] = root
        asked["allowPrivilegeEscalation"] = security.get("allowPrivilegeEscalation")
    yield from (what for what, present in asked.items() if present)
