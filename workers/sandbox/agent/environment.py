"""A container's variables and command line, worked out as a kubelet does."""

import base64
import re
from collections.abc import Callable, Mapping

from broker.types import Json
from workers.manifests import naming
from workers.sandbox.ports import LOOPBACK

# Each Secret that a pod names, as the API server has it, or None where there is no such Secret.
Secrets = Mapping[str, Json | None]

_REFERENCE = re.compile(r"\$(?:\$|\(([^)]*)\))")
_SUBSCRIPT = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")
_ADDRESSES = ("status.podIP", "status.podIPs", "status.hostIP", "status.hostIPs")


class ConfigError(Exception):
    """The container cannot be set up yet. The text is the kubelet's."""


def main_container(pod: Json) -> Json:
    containers: list[Json] = pod["spec"]["containers"]
    return next((each for each in containers if each["name"] == "main"), containers[0])


def other_containers(pod: Json, kind: str) -> list[Json]:
    """Of `containers` or `initContainers`, those besides `main` that need no image to be run."""
    return [
        each
        for each in pod["spec"].get(kind, ())
        if each["name"] != main_container(pod)["name"]
        and each.get("command")
        and each.get("restartPolicy") != "Always"
    ]


def beside_main(pod: Json) -> list[Json]:
    """Of the native sidecars, only the broker's `await-done` is run, and it is not restarted."""
    inits = pod["spec"].get("initContainers", ())
    done = [each for each in inits if each["name"] == naming.DONE and each.get("restartPolicy")]
    return [*done, *other_containers(pod, "containers")]


def secret_sources(volume: Json) -> list[Json]:
    """Each with the `name` of its Secret."""
    if "secret" in volume:
        return [volume["secret"] | {"name": volume["secret"]["secretName"]}]
    projected = volume.get("projected", {})
    mode = {"defaultMode": projected.get("defaultMode", 0o644)}
    return [each["secret"] | mode for each in projected.get("sources", ()) if "secret" in each]


def expand(text: str, variables: Mapping[str, str]) -> str:
    """`$(A)` becomes A's value and `$$` becomes `$`. An unknown name stays as it is."""
    return _REFERENCE.sub(lambda m: "$" if m[1] is None else variables.get(m[1], m[0]), text)


def command_line(container: Json, variables: Mapping[str, str]) -> list[str]:
    words = [*container.get("command", ()), *container.get("args", ())]
    return [expand(word, variables) for word in words]


def secret_names(pod: Json, container: Json) -> set[str]:
    references = [
        *(each.get("valueFrom", {}).get("secretKeyRef") for each in container.get("env", ())),
        *(each.get("secretRef") for each in container.get("envFrom", ())),
        *(each for volume in pod["spec"].get("volumes", ()) for each in secret_sources(volume)),
    ]
    return {each["name"] for each in references if each}


def secret_data(secrets: Secrets, name: str, optional: bool) -> dict[str, bytes]:
    secret = secrets[name]
    if secret is None and not optional:
        raise ConfigError(f'secret "{name}" not found')
    return {key: base64.b64decode(text) for key, text in (secret or {}).get("data", {}).items()}


def variables(
    pod: Json, container: Json, secrets: Secrets, host_path: Callable[[str], str]
) -> dict[str, str]:
    """`host_path` turns a path inside the container into its place on this machine."""
    found: dict[str, str] = {}
    for source in container.get("envFrom", ()):
        if "secretRef" not in source:
            raise ConfigError("the sandbox takes envFrom from Secrets only")
        reference = source["secretRef"]
        data = secret_data(secrets, reference["name"], reference.get("optional", False))
        found |= {source.get("prefix", "") + key: _text(value) for key, value in data.items()}
    for entry in container.get("env", ()):
        name, source = entry["name"], entry.get("valueFrom")
        if not source:
            found[name] = host_path(expand(entry.get("value", ""), found))
        elif "fieldRef" in source:
            found[name] = field(pod, source["fieldRef"]["fieldPath"])
        elif "secretKeyRef" not in source:
            raise ConfigError(f"{name}: the sandbox has no {', '.join(source)}")
        elif (value := _secret_key(pod, secrets, source["secretKeyRef"])) is not None:
            found[name] = value
    return found


def field(pod: Json, path: str) -> str:
    """What the downward API gives for `path`."""
    if path in _ADDRESSES:
        return LOOPBACK
    if subscript := _SUBSCRIPT.fullmatch(path):
        return str(pod["metadata"].get(subscript[1], {}).get(subscript[2], ""))
    section, _, name = path.partition(".")
    value = pod[section].get(name, "")
    if isinstance(value, dict):
        return "\n".join(f'{key}="{_escape(value[key])}"' for key in sorted(value))
    return str(value)


def _secret_key(pod: Json, secrets: Secrets, reference: Json) -> str | None:
    name, key, optional = reference["name"], reference["key"], reference.get("optional", False)
    data = secret_data(secrets, name, optional)
    if key in data:
        return _text(data[key])
    if optional:
        return None
    raise ConfigError(f"couldn't find key {key} in Secret {pod['metadata']['namespace']}/{name}")


def _text(value: bytes) -> str:
    return value.decode(errors="surrogateescape")


def _escape(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
