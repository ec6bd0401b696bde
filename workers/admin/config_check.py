"""Building sample pods from the worker config, so that a mistake stops the worker at its start."""

from dataclasses import replace

from broker.errors import InvalidInput
from broker.model.job import JobSpec
from broker.model.options import options_of
from broker.model.problems import Path, Problem
from workers.config.context import ContextConfig
from workers.config.settings import Settings
from workers.intake.hook import Hook
from workers.manifests.inputs import PodInputs
from workers.manifests.pod import final_pod
from workers.manifests.policy import PodRefused
from workers.manifests.ports import exposing
from workers.manifests.structure import WrongType, check_structure
from workers.manifests.templating import BrokenTemplate


def first_problem(settings: Settings) -> Problem | None:
    if settings.policy.hook:
        try:
            Hook(settings.policy.hook)
        except InvalidInput as error:
            return Problem(("policy", "hook"), str(error))
    listed = settings.kubernetes.allowed_contexts
    names = listed if isinstance(listed, list) else ["example"]
    for context in dict.fromkeys([*names, *settings.kubernetes.context_configs]):
        if problem := _problem_in(settings, context):
            return problem
    return None


def _problem_in(settings: Settings, context: str) -> Problem | None:
    """Checks one layer of settings at a time, to tell which one is at fault."""
    shared = settings.kubernetes
    own = shared.context_configs.get(context)
    top: Path = ("kubernetes",)
    nested: Path = ("kubernetes", "context_configs", context)
    merged = shared.of(context).model_copy(update={"remote_identity": None})
    config = ContextConfig("broker", context, "default", settings.default_image, merged)
    if refusal := _refusal(config):
        return Problem((*(nested if own and own.pod_template else top), "pod_template"), refusal)
    for field, mode in (("service_template", "loadbalancer"), ("ingress_template", "ingress")):
        if getattr(merged, field) and (refusal := _refusal_of_ports(config, mode)):
            return Problem((*(nested if own and getattr(own, field) else top), field), refusal)
    layers = [(top, shared.pod_config), *([(nested, own.pod_config)] if own else ())]
    for place, pod_config in layers:
        try:
            check_structure(pod_config)
        except WrongType as error:
            return Problem((*place, "pod_config", *error.path), error.message)
    # A context may complete what the file began, so only the whole has to be a pod.
    if refusal := _refusal(replace(config, overlays=shared.overlays_of(context))):
        place = top if _refusal(replace(config, overlays=shared.overlays())) else nested
        return Problem((*place, "pod_config"), refusal)
    return None


def _refusal_of_ports(config: ContextConfig, mode: str) -> str | None:
    config = replace(config, settings=config.settings.model_copy(update={"ports": mode}))
    spec = JobSpec(run="true", resources={"ports": [80, 81]})
    try:
        exposing(PodInputs(config, "owner", spec, options_of(spec.resources)[0]))
    except BrokenTemplate as error:
        return str(error)
    return None


def _refusal(config: ContextConfig) -> str | None:
    for spec in (
        JobSpec(run="true"),
        JobSpec(name="a", group="b", run="true", num_nodes=2, resources={"accelerators": "L4:1"}),
    ):
        try:
            final_pod(PodInputs(config, "owner", spec, options_of(spec.resources)[0]), None, None)
        except PodRefused as refusal:
            return str(refusal)
    return None
