"""Translates other tools' fields under `resources`, and in each of its alternatives."""

import re
from collections.abc import Mapping
from typing import Any, get_args

from broker.jobfiles.dialect import unsupported
from broker.jobfiles.dialect.sections import Ignored, Section
from broker.model.resources import MAX_OPTIONS, NetworkTier

_KUBERNETES = ("k8s", "kubernetes")
# SkyPilot's own, then those of AWS, GCP, OCI, Nebius, IBM and Azure.
_MACHINE_IMAGE = re.compile(
    r"skypilot:(?:gpu|cpu|k80|custom|v100)-|ami-[0-9a-f]+$|projects/[^/]+/global/|ocid1\.image\."
    r"|computeimage-|r[0-9]{3}-[0-9a-f-]{36}$|(?i:/subscriptions/|/CommunityGalleries/)"
    r"|(?!docker:)[\w.-]+(?::[\w.-]+){3}$"
)


def translate_resources(job: Section) -> None:
    if not (resources := job.enter("resources")):
        return
    idles = resources.fields.get("autostop") is not None
    if idles and not (job.fields.get("run") or job.fields.get("command")):
        job.report("run", "is required: with autostop and nothing to run, this is an idle cluster")
    for name in ("any_of", "ordered"):
        if isinstance(choices := resources.fields.get(name), list) and len(choices) > MAX_OPTIONS:
            job.report("resources", f"has more than {MAX_OPTIONS} alternatives")
            del resources.fields[name]
    shared = dict(resources.fields)
    for choice in (resources, *resources.items_of("any_of"), *resources.items_of("ordered")):
        if autostop := choice.enter("autostop"):
            autostop.refuse("hook", unsupported.NO_HOOKS)
        choice.drop_unsupported(unsupported.RESOURCES)
        choice.move("gpus", choice, "accelerators")
        choice.move("spot_recovery", choice, "job_recovery")
        choice.move("priority", job, "priority")
        _image(choice, in_cloud=_cloud(choice.fields, shared) in unsupported.CLOUDS)
        _infra(choice, shared)
        _network_tier(choice)
        _job_recovery(choice, job)
        _job_config(choice, job)
        if labels := choice.enter("labels"):
            labels.move("maxRunDurationSeconds", job, "timeout")


def _cloud(own: Mapping[str, Any], shared: Mapping[str, Any]) -> str:
    named = own.get("cloud") or own.get("infra") or shared.get("cloud") or shared.get("infra")
    return str(named or "").partition("/")[0].strip().lower()


def _infra(choice: Section, shared: Mapping[str, Any]) -> None:
    """A name that is no cloud's is an error, since it may be a context without its `k8s/`."""
    fields = choice.fields
    cloud = _cloud(fields, shared)
    if cloud in _KUBERNETES:
        region = fields.get("region") or shared.get("region")
        if not isinstance(region, str | None):
            choice.refuse("region", "must be the name of a context")
        infra = f"k8s/{region}" if region else "k8s"
        choice.move("region", choice, "infra", infra)
        if fields.get("infra") is None:
            choice.move("cloud", choice, "infra", infra)
        fields.pop("cloud", None)
    elif cloud in unsupported.CLOUDS:
        choice.ignore("cloud", _why_not(cloud))
    else:
        choice.refuse("cloud", "must be kubernetes, or the name of a cloud")
    choice.ignore("region", _why_not(cloud))
    if isinstance(infra := fields.get("infra", ""), str):
        cloud, _, region = infra.strip().lower().partition("/")
        if cloud in unsupported.CLOUDS or (cloud == "*" and region.strip("*/")):
            choice.ignore("infra", _why_not(cloud))


def _why_not(cloud: str) -> Ignored:
    """With no cloud beside it, SkyPilot takes a region for a context if there is such a one."""
    if cloud in ("ssh", "slurm"):
        return unsupported.NOT_KUBERNETES
    return unsupported.CLOUD_ONLY if cloud in unsupported.CLOUDS else unsupported.BARE_REGION


def _image(choice: Section, *, in_cloud: bool) -> None:
    given = choice.fields.get("image_id")
    images = list(given.values()) if isinstance(given, dict) else [given]
    if any(isinstance(image, str) and _MACHINE_IMAGE.match(image) for image in images):
        why = "a machine image cannot run in a pod. Name a container image, as in docker:IMAGE"
        choice.refuse("image_id", why)
    elif isinstance(given, dict) and given and (in_cloud or list(given) == ["docker"]):
        # No context has a region's name, so the job would get the default image.
        if all(image == images[0] for image in images):
            choice.fields["image_id"] = images[0]
        else:
            choice.refuse("image_id", "differs by cloud region. Give one image, or one by context")


def _network_tier(choice: Section) -> None:
    if (tier := str(choice.fields.get("network_tier")).strip().lower()) in get_args(NetworkTier):
        choice.fields["network_tier"] = tier
    else:
        choice.ignore("network_tier", Ignored("the tiers are standard and best"))


def _job_recovery(choice: Section, job: Section) -> None:
    if recovery := choice.enter("job_recovery"):
        _strategy(recovery, "strategy", job)
        recovery.move("max_restarts_on_errors", job, "retries")
        codes = recovery.fields.get("recover_on_exit_codes")
        codes = codes if isinstance(codes, list) else [codes]
        recovery.move("recover_on_exit_codes", job, "recover_on_exit_codes", codes)
        recovery.refuse_the_rest("strategy, max_restarts_on_errors and recover_on_exit_codes")
        del choice.fields["job_recovery"]
    _strategy(choice, "job_recovery", job)


def _strategy(section: Section, name: str, job: Section) -> None:
    """All but `none` say in which region or context to try next."""
    if str(section.fields.get(name, "")).lower() == "none":
        section.move(name, job, "infra_retries", 0)
    section.ignore(name, unsupported.NO_STRATEGIES)


def _job_config(choice: Section, job: Section) -> None:
    if config := choice.enter("job_config"):
        config.move("max_restarts", job, "retries")
        nodes = str(job.fields.get("num_nodes") or 1)
        if str(config.fields.pop("completions", None) or nodes) != nodes:
            config.report("completions", "must equal num_nodes. For many runs, use matrix")
        config.refuse_the_rest("max_restarts and completions")
        del choice.fields["job_config"]
    choice.drop_if_empty("job_config")
