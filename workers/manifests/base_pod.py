"""A job's pod before it has a place: the template, then each layer of pod_config, then the job."""

import math

from broker.model.job import overrides_of
from broker.model.quantities import parse_quantity
from broker.types import Json
from workers.accelerators.offers import is_accelerator
from workers.manifests import naming, templating, variables
from workers.manifests.inputs import PodOrder
from workers.manifests.merging import merge
from workers.manifests.secret_mounts import mount_secrets
from workers.manifests.structure import check_structure
from workers.manifests.volumes import mount_volumes

_LEAST_DEFAULT_SHM = 2**30


def draft_pod(order: PodOrder) -> Json:
    """Without the accelerator, whose resource and labels depend on the node."""
    site, spec, own = order.site, order.spec, overrides_of(order.spec)
    about = {"broker/owner": order.owner, "broker/name": spec.name, "broker/group": spec.group}
    pod = templating.render(
        site.template,
        job={"id": order.job_id, "name": spec.name, "owner": order.owner, "group": spec.group},
        context=site.context,
        annotations={name: value for name, value in about.items() if value},
        service_account=site.settings.service_account(site.context, own.remote_identity),
        node_selector=spec.node_selector,
        tolerations=[each.model_dump(exclude_none=True) for each in spec.tolerations],
        image=order.option.image_in(site.context) or site.default_image,
        command=_command(order),
        env=variables.built_in(order),
        resources=resources_of(order),
        shm_size=_shm_size(order),
        result_path=variables.RESULT_PATH,
    )
    check_structure(own.pod_config)
    for overlay in (*site.overlays, {"metadata": {"labels": order.option.labels}}, *own.overlays()):
        merge(pod, overlay)
    main = main_container(pod)
    for container in (*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())):
        if not container.get("image"):
            raise ValueError(f"the container {container.get('name')} has no image")
    # After pod_config, whose imagePullSecrets would replace the owner's.
    from_secrets = mount_secrets(pod, order)
    main["env"] = variables.merged(main.get("env") or (), from_secrets, variables.own(order))
    mount_volumes(pod, main, order)
    if order.option.accelerator:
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


def resources_of(order: PodOrder) -> Json:
    option = order.option
    memory = str(option.memory)
    disk = {"ephemeral-storage": str(option.disk)} if option.disk else {}
    return {
        "requests": {"cpu": f"{option.millicpus}m", "memory": memory, **disk},
        "limits": {"memory": memory} if option.memory_is_limit else {},
    }


def _command(order: PodOrder) -> list[str]:
    spec = order.spec
    entry = templating.script("process-1.sh", "entry.sh")
    words = spec.command or ("/bin/sh", "-c", entry, naming.ENTRY, spec.setup or "", spec.run or "")
    return [variables.literal(word) for word in words]


def _shm_size(order: PodOrder) -> str | None:
    """A container's own 64 MB is too little for NCCL and for PyTorch's data loaders."""
    if order.spec.shm_size:
        return str(math.ceil(parse_quantity(order.spec.shm_size)))
    if order.option.accelerator:
        return str(max(order.option.memory // 2, _LEAST_DEFAULT_SHM))
    return None
