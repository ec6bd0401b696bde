"""How each kind of secret reaches a pod. Always by reference: no value is ever in a manifest."""

from collections.abc import Iterable

from broker.store.secret_refs import SecretRef
from broker.types import Json
from workers.manifests import naming, templating, variables
from workers.manifests.inputs import PodInputs
from workers.manifests.variables import Variable

_FILES = "/var/run/broker/secrets"
_CREDENTIALS = "/var/run/broker/credentials"
_GIT_SSH = "/var/run/broker/git-ssh"
_GIT_SSH_VOLUME = "broker-git-ssh"
_PRIVATE_GROUP = 65533

# Where each SDK is told to look, by kind and key.
_FILE_VARIABLES = {
    ("s3", "credentials"): ("AWS_SHARED_CREDENTIALS_FILE",),
    ("s3", "config"): ("AWS_CONFIG_FILE",),
    ("gcs", "credentials.json"): (
        "GOOGLE_APPLICATION_CREDENTIALS",
        "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE",
    ),
}


def object_name(install: str, owner: str, secret: SecretRef) -> str:
    """All of an owner's git-ssh secrets share one Secret, so a new one replaces the old at once.

    A registry's has a name apart, because a Secret's type cannot be changed.
    """
    slots = {"git-ssh": "git-ssh/", "registry": f"registry/{secret.name}"}
    return naming.secret_name(install, owner, slots.get(secret.kind, secret.name))


def mount_secrets(pod: Json, inputs: PodInputs) -> list[Variable]:
    """Adds the volumes and pull secrets. Returns the variables, the strongest last."""
    spec = pod["spec"]
    files, credentials = [], []
    pointers: list[Variable] = []
    references: list[Variable] = []
    for secret in inputs.secrets:
        name = object_name(inputs.config.install, inputs.owner, secret)
        if secret.kind == "default":
            files.append(_projection(name, secret.name, secret.keys))
        elif secret.kind == "registry":
            spec["imagePullSecrets"] = [*(spec.get("imagePullSecrets") or ()), {"name": name}]
        elif secret.kind == "git-ssh":
            _mount(
                pod,
                _GIT_SSH_VOLUME,
                _GIT_SSH,
                {"secret": {"secretName": name, "defaultMode": 0o400}},
            )
            pointers += variables.plain(_git_variables())
        else:
            as_files = [key for key in secret.keys if (secret.kind, key) in _FILE_VARIABLES]
            if as_files:
                credentials.append(_projection(name, secret.name, as_files))
            for key in as_files:
                path = f"{_CREDENTIALS}/{secret.name}/{key}"
                pointers += variables.plain(dict.fromkeys(_FILE_VARIABLES[secret.kind, key], path))
            references += [
                {"name": key, "valueFrom": {"secretKeyRef": {"name": name, "key": key}}}
                for key in secret.keys
                if key not in as_files
            ]
    for volume, folder, sources in (
        ("broker-secrets", _FILES, files),
        ("broker-credentials", _CREDENTIALS, credentials),
    ):
        if sources:
            _mount(pod, volume, folder, {"projected": {"sources": sources, "defaultMode": 0o444}})
    return [*variables.plain({"BROKER_SECRETS": _FILES}), *pointers, *references]


def let_the_job_read_its_key(pod: Json, assigned_group: int | None) -> None:
    """The key's file is root's, so a job that is not root needs a group that may read it."""
    spec = pod["spec"]
    volumes = spec.get("volumes") or ()
    key = next((each for each in volumes if each.get("name") == _GIT_SSH_VOLUME), None)
    # Where admission assigns the fsGroup, as on OpenShift, it refuses any other.
    if key is None or "secret" not in key or assigned_group is not None:
        return
    security = spec.setdefault("securityContext", {})
    if "fsGroup" in security or not any("persistentVolumeClaim" in each for each in volumes):
        security.setdefault("fsGroup", _PRIVATE_GROUP)
    else:
        # An fsGroup would change the group of every file on the claim.
        key["secret"]["defaultMode"] = 0o440
        security["supplementalGroups"] = [*(security.get("supplementalGroups") or ()), 0]


def _git_variables() -> dict[str, str]:
    return {
        "BROKER_GIT_SSH": _GIT_SSH,
        "GIT_SSH_COMMAND": f"sh -c '{templating.script('git-ssh.sh')}' ssh",
        "GIT_SSH_VARIANT": "ssh",
    }


def _projection(object_name: str, folder: str, paths: Iterable[str]) -> Json:
    items = [{"key": naming.data_key(path), "path": f"{folder}/{path}"} for path in paths]
    return {"secret": {"name": object_name, "items": items}}


def _mount(pod: Json, name: str, folder: str, source: Json) -> None:
    spec = pod["spec"]
    main = next(each for each in spec["containers"] if each["name"] == naming.MAIN)
    spec["volumes"] = [*(spec.get("volumes") or ()), {"name": name, **source}]
    mount = {"name": name, "mountPath": folder, "readOnly": True}
    main["volumeMounts"] = [*(main.get("volumeMounts") or ()), mount]
