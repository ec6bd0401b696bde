"""What a pod needs on some providers' clusters, beyond the choice of its node."""

from broker.types import Json
from workers.accelerators import conventions
from workers.accelerators.offers import Device
from workers.manifests import naming, templating, variables
from workers.manifests.base_pod import main_container
from workers.manifests.inputs import PodInputs
from workers.manifests.stopping import known_shell

# Without it, Karpenter evicts a running pod whenever a cheaper set of nodes would do.
_DO_NOT_DISRUPT = {"karpenter.sh/do-not-disrupt": "true"}


def adapt_to_provider(pod: Json, inputs: PodInputs, device: Device | None) -> None:
    """Once the pod has all its containers."""
    settings, metadata = inputs.config.settings, pod["metadata"]
    metadata["annotations"] = _DO_NOT_DISRUPT | (metadata.get("annotations") or {})
    on_gke = device and (settings.autoscaler == "gke" or conventions.GKE in device.selector)
    if on_gke and device and device.vendor == "nvidia":
        _find_driver(main_container(pod), inputs)
    if registry := settings.default_registry:
        for container in (*pod["spec"]["containers"], *(pod["spec"].get("initContainers") or ())):
            container["image"] = _qualified(container["image"], registry)


def _find_driver(main: Json, inputs: PodInputs) -> None:
    """Only a shell can add to the image's own PATH. The one for `run` does that already."""
    command = main.get("command") or []
    if command and not naming.is_entry(command) and (shell := known_shell(main, inputs)):
        script = f'{templating.script("gpu-driver.sh")}\nexec "$@"'
        main["command"] = [shell, "-c", variables.literal(script), "sh", *command]


def _qualified(image: str, registry: str) -> str:
    """By Docker's rule for telling a registry from the first part of a name."""
    first, slash, _ = image.partition("/")
    if slash and (first == "localhost" or "." in first or ":" in first or first != first.lower()):
        return image
    return f"{registry}/{image if slash else f'library/{image}'}"
