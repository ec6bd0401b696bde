"""How a workdir and uploaded files reach a pod.

Init containers fill one emptyDir: git clones into it, and the worker unpacks uploads in it. `main`
mounts the workdir and each absolute target from there, so they need not be writable in the image.
"""

from collections.abc import Iterator
from typing import NamedTuple

from broker.model.job import JobSpec
from broker.model.mounts import GitSource
from broker.model.targets import WORKDIR, Target, target_of
from broker.model.uploads import Upload
from workers.pods import naming, templating, variables
from workers.pods.draft import Manifest, main_container
from workers.pods.gang import amounts_like, helper_like

_VOLUME = "broker-files"
_FOLDER = "/var/run/broker/files"
_WORKDIR_PLACE = "workdir"
_SETTINGS = {"secret", "projected", "configMap"}


class Parcel(NamedTuple):
    """`place` is its path in the volume, and `field` what the job file calls it."""

    field: str
    upload: Upload
    target: Target
    place: str


def parcels_of(spec: JobSpec) -> list[Parcel]:
    """The outer ones first, so that the inner ones are laid over them."""
    return sorted(_parcels(spec), key=lambda each: len(each.target.parts))


def _parcels(spec: JobSpec) -> Iterator[Parcel]:
    if isinstance(spec.workdir, Upload):
        yield Parcel("workdir", spec.workdir, Target("workdir", ()), _WORKDIR_PLACE)
    for number, (path, source) in enumerate(spec.file_mounts.items()):
        if isinstance(source, Upload):
            target = target_of(path)
            parts = (str(number),) if target.base == "root" else target.parts
            yield Parcel(f"file_mounts.{path}", source, target, "/".join((target.base, *parts)))


def bring_code(pod: Manifest, job: JobSpec) -> None:
    """After policy, since its containers have nothing that `main` has not."""
    parcels = parcels_of(job)
    if not (parcels or isinstance(job.workdir, GitSource)):
        return
    spec, main = pod["spec"], main_container(pod)
    fillers = [_cloner(pod, job.workdir)] if isinstance(job.workdir, GitSource) else []
    if parcels:
        fillers.append(_filler(main, naming.FILES))
    spec["initContainers"] = [*fillers, *(spec.get("initContainers") or ())]
    spec["volumes"] = [*(spec.get("volumes") or ()), {"name": _VOLUME, "emptyDir": {}}]

    mounts: list[Manifest] = [
        {"name": _VOLUME, "mountPath": "/".join(("", *each.target.parts)), "subPath": each.place}
        for each in parcels
        if each.target.base == "root"
    ]
    pointers = {}
    if job.workdir or any(each.target.base == "workdir" for each in parcels):
        mounts.insert(0, {"name": _VOLUME, "mountPath": WORKDIR, "subPath": _WORKDIR_PLACE})
        pointers["BROKER_WORKDIR"] = main["workingDir"] = WORKDIR
    at_home = [each.target.parts for each in parcels if each.target.base == "home"]
    if at_home:
        mounts.append({"name": _VOLUME, "mountPath": _FOLDER, "readOnly": True})
        pointers["BROKER_FILES"] = _FOLDER
    main["volumeMounts"] = [*mounts, *(main.get("volumeMounts") or ())]
    main["env"] = variables.merged(main["env"], variables.plain(pointers))
    if pointers:
        _settle_in_first(main, ["/".join((".", *parts)) for parts in at_home])


def _filler(main: Manifest, name: str) -> Manifest:
    """In the job's own image, so that the files belong to the job's user."""
    filler = helper_like(main, name, main["image"], "BROKER_FILES", _VOLUME, _FOLDER)
    filler["resources"] = amounts_like(main, None)
    filler["env"] += variables.plain({"NVIDIA_VISIBLE_DEVICES": "void"})
    return filler


def _cloner(pod: Manifest, source: GitSource) -> Manifest:
    """With the job's variables and settings, where keys, tokens, proxies and certificates are."""
    main, volumes = main_container(pod), pod["spec"].get("volumes") or ()
    cloner = _filler(main, "git-clone")
    cloner["command"] += map(variables.literal, ("git-clone", source.url, source.ref or "HEAD"))
    cloner["env"] = variables.merged(main["env"], cloner["env"])
    wanted = {each["name"] for each in volumes if each.keys() & _SETTINGS}
    cloner["volumeMounts"] += [m for m in main.get("volumeMounts") or () if m["name"] in wanted]
    if "envFrom" in main:
        cloner["envFrom"] = main["envFrom"]
    return cloner


def _settle_in_first(main: Manifest, at_home: list[str]) -> None:
    command = main["command"]
    # A pod's status is read by the name that its script is given.
    name = naming.ENTRY if command[3:4] == [naming.ENTRY] else "sh"
    words = ("/bin/sh", "-c", templating.script("settle-in.sh"), name, *at_home, "--")
    main["command"] = [*map(variables.literal, words), *command]
