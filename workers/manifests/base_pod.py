"""A job's pod before it has a place: the template, then each layer of pod_config, then the job."""

import math
from fractions import Fraction

from broker.model.job import overrides_of
from broker.model.quantities import parse_quantity
from broker.types import Json
from workers.accelerators.offers import is_accelerator
from workers.manifests import naming, templating, variables
from workers.manifests.inputs import PodInputs
from workers.manifests.merging import merge
from workers.manifests.secret_mounts import mount_secrets
from workers.manifests.structure import check_structure
from workers.manifests.volumes import mount_volumes
from workers.placement.requests import amounts_of

_MIN_DEFAULT_SHM = 2**30


def base_pod(inputs: PodInputs) -> Json:
    """Without the accelerator, whose resource and labels depend on the node."""
    config, spec, own = inputs.config, inputs.spec, overrides_of(inputs.spec)
    about = {"broker/owner": inputs.owner, "broker/name": spec.name, "broker/group": spec.group}
    pod = templating.render(
        config.settings.pod_template or templating.POD,
        job={"id": inputs.job_id, "name": spec.name, "owner": inputs.owner, "group": spec.group},
        context=config.context,
        annotations={name: value for name, value in about.items() if value},
        service_account=config.settings.service_account(config.context, own.remote_identity),
        node_selector=spec.node_selector,
        tolerations=[each.model_dump(exclude_none=True) for each in spec.tolerations],
        image=inputs.option.image_in(config.context) or config.default_image,
        command=_command(inputs),
        env=variables.built_in(inputs),
        resources=resources_of(inputs),
        shm_size=_shm_size(inputs),
        result_path=variables.RESULT_PATH,
    )
    check_structure(own.pod_config)
    for overlay in (
        *config.overlays,
        {"metadata": {"labels": inputs.option.labels}},
        *own.overlays(),
    ):
        merge(pod, overlay)
    main = main_container(pod)
    for container in (*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())):
        if not container.get("image"):
            raise ValueError(f"the container {container.get('name')} has no image")
    # After pod_config, whose imagePullSecrets would replace the owner's.
    from_secrets = mount_secrets(pod, inputs)
    of_job = variables.own(inputs, raw_gpus=_has_raw_nvidia(main))
    main["env"] = variables.merged(main.get("env") or (), from_secrets, of_job)
    mount_volumes(pod, main, inputs)
    if inputs.option.accelerator:
        # Task files often repeat the accelerator in pod_config.
        for bound in ("requests", "limits"):
            amounts = main.get("resources", {}).get(bound, {})
            for name in list(filter(is_accelerator, amounts)):
                del amounts[name]
    return pod


def main_container(pod: Json) -> Json:
    containers: list[Json] = pod.get("spec", {}).get("containers", [])
    for container in containers:
        if container.get("name") == naming.MAIN:
            return container
    raise ValueError(f"there is no container named {naming.MAIN}")


def resources_of(inputs: PodInputs) -> Json:
    requests = _amounts(inputs, Fraction(1))
    limits = {"memory": requests["memory"]} if inputs.option.memory_is_limit else {}
    return {"requests": requests, "limits": limits | scaled_limits(inputs)}


def scaled_limits(inputs: PodInputs) -> dict[str, str]:
    """The limits that `set_pod_resource_limits` asks for."""
    factor = overrides_of(inputs.spec).set_pod_resource_limits
    if factor is None:
        factor = inputs.config.settings.set_pod_resource_limits
    return _amounts(inputs, Fraction(str(float(factor)))) if factor else {}


def _amounts(inputs: PodInputs, factor: Fraction) -> dict[str, str]:
    option = inputs.option
    amounts = {
        "cpu": f"{math.ceil(option.millicpus * factor)}m",
        "memory": str(math.ceil(option.memory * factor)),
    }
    if option.disk and not inputs.config.settings.ignore_disk_size:
        amounts["ephemeral-storage"] = str(math.ceil(option.disk * factor))
    return amounts


def _has_raw_nvidia(main: Json) -> bool:
    """Whether pod_config asks for NVIDIA's GPUs, as `policy.raw_accelerators` can allow."""
    limits = amounts_of((main.get("resources") or {}).get("limits"))
    return any(n and is_accelerator(r) and r.startswith("nvidia.com/") for r, n in limits.items())


def first_process(inputs: PodInputs, *scripts: str) -> str:
    """The script that runs as process 1 of `main`."""
    packing = ["pack-outputs.sh"] if inputs.spec.outputs else []
    return templating.script(*packing, "process-1.sh", *scripts)


def _command(inputs: PodInputs) -> list[str]:
    spec = inputs.spec
    entry = first_process(inputs, "gpu-driver.sh", "entry.sh")
    words = spec.command or ("/bin/sh", "-c", entry, naming.ENTRY, spec.setup or "", spec.run or "")
    return [variables.literal(word) for word in words]


def _shm_size(inputs: PodInputs) -> str | None:
    """A container's own 64 MB is too little for NCCL and for PyTorch's data loaders."""
    if inputs.spec.shm_size:
        return str(math.ceil(parse_quantity(inputs.spec.shm_size)))
    if inputs.option.accelerator:
        return str(max(inputs.option.memory // 2, _MIN_DEFAULT_SHM))
    return None
