"""How a workdir and uploaded files reach a pod.

Init containers fill one emptyDir: git clones into it, and the worker unpacks uploads in it. `main`
mounts the workdir and each absolute target from there, so they need not be writable in the image.
"""

from collections.abc import Iterator
from typing import NamedTuple

from broker.model.job import JobSpec, mounted_places
from broker.model.mounts import GitSource
from broker.model.targets import WORKDIR, Target, target_of
from broker.model.uploads import Upload
from broker.types import Json
from workers.manifests import naming, variables
from workers.manifests.base_pod import main_container
from workers.manifests.helpers import amounts_like, helper_like
from workers.manifests.inputs import PodInputs
from workers.manifests.mount_paths import add_home_setup, is_inside, mount_path
from workers.manifests.volumes import add_volume

FILES_VOLUME = "broker-files"
_FOLDER = "/var/run/broker/files"
_WORKDIR_PLACE = "workdir"
_SETTINGS = {"secret", "projected", "configMap"}


class UploadMount(NamedTuple):
    """Where one upload goes in a pod.

    `place` is its path in the volume, and `field` what the job file calls it.

    One that is `apart` has a mount of its own: it is in the image, or in a volume or a bucket.
    """

    field: str
    upload: Upload
    target: Target
    place: str
    apart: bool = False


def upload_mounts_of(spec: JobSpec) -> list[UploadMount]:
    """The outer ones first, so that the inner ones are laid over them."""
    return sorted(_upload_mounts(spec), key=lambda each: len(each.target.parts))


def _upload_mounts(spec: JobSpec) -> Iterator[UploadMount]:
    if isinstance(spec.workdir, Upload):
        yield UploadMount("workdir", spec.workdir, Target("workdir", ()), _WORKDIR_PLACE)
    mounted = mounted_places(spec)
    for number, (path, source) in enumerate(spec.file_mounts.items()):
        if isinstance(source, Upload):
            target = target_of(path)
            apart = target.base == "root" or is_inside(target, mounted)
            place = f"apart/{number}" if apart else "/".join((target.base, *target.parts))
            yield UploadMount(f"file_mounts.{path}", source, target, place, apart)


def bring_code(pod: Json, inputs: PodInputs) -> None:
    """After policy, since its containers have nothing that `main` has not."""
    job = inputs.spec
    upload_mounts, mounted = upload_mounts_of(job), mounted_places(job)
    if not (inputs.awaits_files or mounted or job.workdir):
        return
    spec, main = pod["spec"], main_container(pod)
    fillers = [_cloner(pod, job.workdir)] if isinstance(job.workdir, GitSource) else []
    # An image that is run by `command` may have no shell, unless its own files need one.
    has_shell = bool(fillers or upload_mounts or job.upstream_outputs) or not job.command
    if inputs.awaits_files:
        image = main["image"] if has_shell else inputs.config.default_image
        fillers.append(_filler(main, naming.FILES) | {"image": image})
    if fillers:
        spec["initContainers"] = [*fillers, *(spec.get("initContainers") or ())]

    mounts: list[Json] = [
        {"name": FILES_VOLUME, "mountPath": mount_path(each.target), "subPath": each.place}
        for each in upload_mounts
        if each.apart
    ]
    pointers = {}
    if job.workdir or "workdir" in {
        each.base for each in (*mounted, *(p.target for p in upload_mounts))
    }:
        mounts.insert(0, {"name": FILES_VOLUME, "mountPath": WORKDIR, "subPath": _WORKDIR_PLACE})
        pointers["BROKER_WORKDIR"] = WORKDIR
        if job.workdir or "workingDir" not in main:
            main["workingDir"] = WORKDIR
    copies = [
        each.target for each in upload_mounts if each.target.base == "home" and not each.apart
    ]
    if copies:
        mounts.append({"name": FILES_VOLUME, "mountPath": _FOLDER, "readOnly": True})
        pointers["BROKER_FILES"] = _FOLDER
    if mounts or fillers:
        add_volume(pod, FILES_VOLUME, {"emptyDir": {}})
        main["volumeMounts"] = [*mounts, *(main.get("volumeMounts") or ())]
        main["env"] = variables.merged(main["env"], variables.plain(pointers))
    links = sorted(each for each in mounted if each.base == "home" and not is_inside(each, mounted))
    # The workdir's other names are not worth demanding a shell for.
    if links or (pointers and has_shell):
        add_home_setup(main, copies, links)


def _filler(main: Json, name: str) -> Json:
    """In the job's own image, so that the files belong to the job's user."""
    filler = helper_like(main, name, main["image"], "BROKER_FILES", FILES_VOLUME, _FOLDER)
    filler["resources"] = amounts_like(main, None)
    filler["env"] += variables.plain({"NVIDIA_VISIBLE_DEVICES": "void"})
    return filler


def _cloner(pod: Json, source: GitSource) -> Json:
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
