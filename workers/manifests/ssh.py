"""`ssh: true`: the scripts that run the image's sshd, and the key that a job's ranks share."""

from base64 import b64encode

from broker.model.access import SSH_FOLDER
from broker.types import Json
from workers.manifests import naming, templating, variables
from workers.manifests.inputs import PodInputs
from workers.manifests.owned_objects import identified, name_of

_STATE_FOLDER = f"{SSH_FOLDER}-state"
# The sandbox moves the folder, and so no sshd is started on the user's own machine.
_JOIN = f'[ "$BROKER_SSH" != {SSH_FOLDER} ] || . {SSH_FOLDER}/join; '


def equip_for_ssh(pod: Json, main: Json, inputs: PodInputs) -> None:
    """The scripts travel as annotations, which become files with no further object."""
    if not inputs.spec.ssh:
        return
    gang = inputs.spec.num_nodes > 1
    annotations, files = pod["metadata"].setdefault("annotations", {}), []
    for name in ("prepare", "serve", "session", *(["join"] if gang else [])):
        annotations[f"broker/ssh-{name}"] = templating.script(f"ssh-{name}.sh") + "\n"
        field = {"fieldPath": f"metadata.annotations['broker/ssh-{name}']"}
        files.append({"path": name, "fieldRef": field})
    sources: list[Json] = [{"downwardAPI": {"items": files}}]
    if gang:
        sources.append(
            {"secret": {"name": name_of(inputs.config, "Secret", inputs.job_id, inputs.attempt)}}
        )
        if not main.get("command"):
            raise ValueError("ssh between ranks needs a command, and pod_config has removed it")
        main["command"] = _joining(main["command"])
    pod["spec"]["volumes"] = [
        *(pod["spec"].get("volumes") or ()),
        {"name": "broker-ssh", "projected": {"sources": sources, "defaultMode": 0o444}},
        # In memory, because it holds a copy of the job's variables, secrets included.
        {"name": "broker-ssh-state", "emptyDir": {"medium": "Memory", "sizeLimit": "16Mi"}},
    ]
    main["volumeMounts"] = [
        *(main.get("volumeMounts") or ()),
        {"name": "broker-ssh", "mountPath": SSH_FOLDER, "readOnly": True},
        {"name": "broker-ssh-state", "mountPath": _STATE_FOLDER},
    ]
    main["env"] = variables.merged(main["env"], variables.plain({"BROKER_SSH": SSH_FOLDER}))


def shared_key(inputs: PodInputs) -> list[Json]:
    """The Secret of a new key, if the job has ranks to let in to each other."""
    if not (inputs.spec.ssh and inputs.spec.num_nodes > 1):
        return []
    # Slow to import, and most workers never need it.
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = Ed25519PrivateKey.generate()
    files = {
        "key": key.private_bytes(
            forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption()
        ),
        "key.pub": key.public_key().public_bytes(
            forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH
        ),
    }
    data = {name: b64encode(content).decode() for name, content in files.items()}
    return [identified({"apiVersion": "v1", "immutable": True, "data": data}, "Secret", inputs)]


def _joining(command: list[str]) -> list[str]:
    """After setup, so that no rank is entered before it is ready, and setup may install sshd."""
    if command[3:4] == [naming.ENTRY]:
        return [*command[:5], variables.literal(_JOIN) + command[5], *command[6:]]
    return ["/bin/sh", "-c", variables.literal(_JOIN + 'exec "$@"'), "sh", *command]
