"""A pod's files on this machine: scratch folder, volumes, termination message and logs."""

import os
from pathlib import Path

from broker.types import Json
from workers.manifests.naming import COPIER, MOUNTER
from workers.outcomes.results import max_result_bytes
from workers.sandbox import folder_cleanup
from workers.sandbox.agent.environment import (
    ConfigError,
    Secrets,
    field,
    main_container,
    secret_data,
    secret_sources,
)
from workers.sandbox.agent.logs import ContainerLog

_MESSAGE_BYTES = 4096
_FALLBACK_BYTES, _FALLBACK_LINES = 2048, 80
_VOLUME_KINDS = {"secret", "projected", "downwardAPI", "emptyDir"}
NO_MOUNTS = "volumes and buckets do not work in the sandbox, whose pods are plain processes"


def needs_real_mounts(pod: Json) -> bool:
    return any(
        volume.keys() & {"persistentVolumeClaim", "ephemeral"}
        or volume["name"].startswith((COPIER, MOUNTER))
        for volume in pod["spec"].get("volumes", ())
    )


class MountError(ConfigError):
    """A volume cannot be filled yet."""


class PodFiles:
    """One pod's folders on this machine, and the mapping of its containers' paths to them."""

    def __init__(self, root: Path, pod: Json) -> None:
        self._folder = root / "pods" / str(pod["metadata"]["uid"])
        self._container = main_container(pod)
        self._message = self._folder / "termination-log"
        containers = (*pod["spec"]["containers"], *pod["spec"].get("initContainers", ()))
        self._message_bytes = max_result_bytes(len(containers))
        self._volumes = {
            volume["name"]: volume
            for volume in pod["spec"].get("volumes", ())
            if _VOLUME_KINDS & volume.keys()
        }
        self.home = self._folder / "home"
        self.temporary = self._folder / "tmp"
        self._logs = root / "logs" / self._folder.name
        self._outputs: dict[str, ContainerLog] = {}

    @property
    def has_run(self) -> bool:
        return self._logs.exists()

    def has_output(self, container: str) -> bool:
        return (self._logs / container).exists()

    def output(self, container: str) -> ContainerLog:
        return self._outputs.setdefault(container, ContainerLog(self._logs / container))

    def create(self, pod: Json, container: Json, secrets: Secrets) -> None:
        for folder in (self.home, self.temporary, *map(self._volume, self._volumes)):
            folder.mkdir(parents=True, exist_ok=True)
        self._message.touch()
        for name, volume in self._volumes.items():
            for source in secret_sources(volume):
                try:
                    self._write_secret(name, source, secrets)
                except ConfigError as error:
                    problem = f'MountVolume.SetUp failed for volume "{name}" : {error}'
                    raise MountError(problem) from None
        self.write_downward(pod)
        for place in self._mounts(container).values():
            if not place.exists():
                place.mkdir(parents=True)
        self._link_nested(self._mounts(container))

    def working_folder(self, container: Json) -> Path:
        """A `workingDir` in no volume is part of the image, so the pod's home stands in for it."""
        wanted = container.get("workingDir", "")
        if (place := self.host_path(container, wanted)) == wanted:
            return self.home
        Path(place).mkdir(parents=True, exist_ok=True)
        return Path(place)

    def write_downward(self, pod: Json) -> None:
        for name, volume in self._volumes.items():
            source = volume.get("downwardAPI", {})
            for item in source.get("items", ()):
                if "fieldRef" in item:
                    text = field(pod, item["fieldRef"]["fieldPath"])
                    self._write(name, source, item, text.encode())

    def host_path(self, container: Json, value: str) -> str:
        """Where the path `value` is here. Any other text is returned as it is."""
        if value == self._container.get("terminationMessagePath"):
            return str(self._message)
        return _under_mounts(self._mounts(container), value) or value

    def termination_message(self, exit_code: int) -> str:
        message = _tail(self._message, _MESSAGE_BYTES)[: self._message_bytes].decode(
            errors="replace"
        )
        falls_back = self._container.get("terminationMessagePolicy") == "FallbackToLogsOnError"
        if not message and exit_code and falls_back:
            lines = self.output(self._container["name"]).last(_FALLBACK_LINES)
            return lines[-_FALLBACK_BYTES:].decode(errors="replace")
        return message

    def remove(self) -> None:
        """Everything but the logs."""
        folder_cleanup.remove(self._folder)

    def remove_logs(self) -> None:
        folder_cleanup.remove(self._logs)

    def _link_nested(self, mounts: dict[str, Path]) -> None:
        """A mount inside another is a link there, so that relative paths find it."""
        for mount, place in mounts.items():
            outer = {each: mounts[each] for each in mounts if each != mount}
            if (link := _under_mounts(outer, mount)) and not os.path.lexists(link):
                Path(link).parent.mkdir(parents=True, exist_ok=True)
                Path(link).symlink_to(place)

    def _mounts(self, container: Json) -> dict[str, Path]:
        return {
            mount["mountPath"].rstrip("/"): self._volume(mount["name"]) / mount.get("subPath", "")
            for mount in container.get("volumeMounts", ())
            if mount["name"] in self._volumes
        }

    def _volume(self, name: str) -> Path:
        return self._folder / "volumes" / name

    def _write_secret(self, name: str, source: Json, secrets: Secrets) -> None:
        optional = source.get("optional", False)
        data = secret_data(secrets, source["name"], optional)
        for item in source.get("items") or [{"key": key, "path": key} for key in data]:
            if item["key"] in data:
                self._write(name, source, item, data[item["key"]])
            elif not optional:
                raise ConfigError(f"references non-existent secret key: {item['key']}")

    def _write(self, name: str, source: Json, item: Json, content: bytes) -> None:
        # Renamed into place, so that a running job never reads half a file.
        path = self._volume(name) / item["path"]
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = self._folder / "partial"
        partial.write_bytes(content)
        partial.chmod(item["mode"] if "mode" in item else source.get("defaultMode", 0o644))
        partial.replace(path)


def _under_mounts(mounts: dict[str, Path], path: str) -> str | None:
    for mount in sorted(mounts, key=len, reverse=True):
        if mount and (path == mount or path.startswith(f"{mount}/")):
            return f"{mounts[mount]}{path.removeprefix(mount)}"
    return None


def _tail(path: Path, size: int) -> bytes:
    if not path.is_file():  # the job may have removed it
        return b""
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - size))
            return file.read(size)
    except OSError:
        return b""
