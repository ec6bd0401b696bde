"""How SIGTERM comes to stop a `command`, which as process 1 would ignore it without a handler."""

import posixpath

from broker.model.job import uploads_of
from broker.types import Json
from workers.manifests import naming, templating, variables
from workers.manifests.base_pod import first_process, main_container
from workers.manifests.inputs import PodInputs
from workers.manifests.naming import COPIER

_SHELLS = ("sh", "bash", "dash", "ash")


def make_stoppable(pod: Json, inputs: PodInputs) -> None:
    """Before the broker's helpers are added, which have nothing that `main` has not."""
    spec, main = pod["spec"], main_container(pod)
    command = main.get("command") or []
    if naming.is_entry(command):
        return
    if command and posixpath.basename(command[0]) in _SHELLS:
        # A shell would die at once, and take with it the programs that could have saved.
        main["command"] = _supervised(command, inputs, shell=command[0])
    elif command and inputs.spec.outputs:
        main["command"] = _supervised(command, inputs, shell="/bin/sh")
    elif spec.get("hostPID") or spec.get("shareProcessNamespace"):
        return
    elif "shareProcessNamespace" not in spec and _is_alone(spec, main):
        spec["shareProcessNamespace"] = True  # The pod's pause container is then process 1.
    elif command and _has_shell(main, inputs):
        main["command"] = _supervised(command, inputs, shell="/bin/sh")
    else:
        # In an image with no shell this fails, and does no harm.
        hook = ["/bin/sh", "-c", templating.script("interrupt.sh")]
        main.setdefault("lifecycle", {}).setdefault("preStop", {"exec": {"command": hook}})


def known_shell(main: Json, inputs: PodInputs) -> str | None:
    """A shell that the image is sure to have, for a container that has a command."""
    program: str = main["command"][0]
    if posixpath.basename(program) in _SHELLS:
        return program
    return "/bin/sh" if _has_shell(main, inputs) else None


def _supervised(command: list[str], inputs: PodInputs, shell: str) -> list[str]:
    script = first_process(inputs, "command.sh")
    return [shell, "-c", variables.literal(script), "sh", *command]


def _is_alone(spec: Json, main: Json) -> bool:
    """Sharing would open another container's processes, variables and files to the job."""
    return all(
        each is main or (each["name"].startswith(COPIER) and "restartPolicy" not in each)
        for each in (*spec["containers"], *(spec.get("initContainers") or ()))
    )


def _has_shell(main: Json, inputs: PodInputs) -> bool:
    """`run` needs one in the default image, and a workdir or an upload needs one in any."""
    job = inputs.spec
    default = inputs.config.default_image
    is_default = main["image"] in (default, default.removeprefix("docker.io/library/"))
    return is_default or bool(job.workdir or uploads_of(job))
