"""Checking that a context admits the pods of ordinary jobs, and that its GPU nodes take them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from broker.model.gpu_names import ANY_GPU
from broker.model.job import JobSpec
from broker.model.options import options_of
from workers.admin.report import Finding, Report
from workers.cluster.survey import survey
from workers.config.context import ContextConfig
from workers.kube.api import Api
from workers.kube.errors import ApiError
from workers.manifests.inputs import PodInputs
from workers.manifests.kueue import is_for_kueue
from workers.manifests.pod import final_pod, unplaced_pod
from workers.manifests.policy import PodRefused
from workers.manifests.rules.facts import ClusterFacts
from workers.manifests.rules.probes import ISTIO_PROXY, for_dry_run
from workers.manifests.rules.violations import as_admitted, violation_of
from workers.placement.capacity import Capacity
from workers.placement.fit import device_for
from workers.placement.inventory import inventory
from workers.placement.requirements import requirements_of

_ISTIO_WITH_CNI = "istio-validation"
_OLD_ISTIO = Finding(
    "Istio's proxy starts after the init containers, so git workdirs and buckets get no network",
    'upgrade to Istio 1.24, or put the label sidecar.istio.io/inject: "false" in custom_metadata',
    "warning",
)


async def check_pods(api: Api, config: ContextConfig, capacity: Capacity, report: Report) -> None:
    """A dry run meets what RBAC does not show: a missing namespace or account, or a webhook."""
    facts = (await survey(api, config)).facts
    report.facts["rules"] = list(_described(facts))
    for subject, fields in _samples(config, capacity):
        inputs = _inputs(config, facts, **fields)
        if finding := await _try(api, inputs, capacity, subject):
            report.findings.append(finding)
            if not fields:
                break  # The others would meet the same.
    report.findings += _taints(_inputs(config, facts), capacity)
    added = facts.mutations
    if any(each["name"] == ISTIO_PROXY for each in added.containers) and any(
        each["name"] == _ISTIO_WITH_CNI for each in added.init_containers
    ):
        report.findings.append(_OLD_ISTIO)


def _inputs(config: ContextConfig, facts: ClusterFacts, **fields: Any) -> PodInputs:
    spec = JobSpec(run="true", **fields)
    return PodInputs(config, "check", spec, options_of(spec.resources)[0], facts=facts)


def _samples(config: ContextConfig, capacity: Capacity) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "a test pod", {}
    models = [each.model for each in inventory(capacity)]
    if models or config.settings.autoscaler:
        yield "a test pod with a GPU", {"resources": {"accelerators": [*models, ANY_GPU][0]}}
    workdir = {"url": "https://example.com/check.git"}
    yield "a test pod of a multi-node job", {"num_nodes": 2, "workdir": workdir}


async def _try(api: Api, inputs: PodInputs, capacity: Capacity, subject: str) -> Finding | None:
    config = inputs.config
    try:
        unplaced = unplaced_pod(inputs)
        if violation := violation_of(unplaced, inputs):
            rule, _, remedy = violation.rpartition(". ")
            # Smaller jobs can still run, and the rule may be meant.
            return Finding(f"{subject} cannot run: {rule}", remedy, "warning")
        device = device_for(capacity, requirements_of(unplaced["spec"], inputs.option.accelerator))
        pod = for_dry_run(final_pod(inputs, device, None))
        await api.pods(config.namespace).create(pod, dry_run="All", field_validation="Strict")
    except PodRefused as refusal:
        return Finding(f"{subject} cannot be built: {refusal}", "correct pod_config")
    except ApiError as error:
        problem = f"{subject} was refused: {error.message}"
        if "exceeded quota" in error.message:
            return Finding(problem, "jobs wait until it has room", "warning")
        if error.status == 404:
            return Finding(problem, f"kubectl create namespace {config.namespace}")
        if "service account" in error.message:
            return Finding(problem, "create the account, or correct remote_identity")
        return Finding(problem, "set what the cluster demands in pod_config")
    return None


def _taints(inputs: PodInputs, capacity: Capacity) -> Iterator[Finding]:
    """Of the models that no job can reach without a toleration of its own."""
    with suppress(PodRefused):
        pod = unplaced_pod(inputs)
        if is_for_kueue(pod, inputs):
            return  # Its ResourceFlavors can add tolerations.
        requirements = requirements_of(as_admitted(pod["spec"], inputs.facts), None, spot=True)
        by_model: dict[str, list[list[str]]] = {}
        for info in (node.info for node in capacity.nodes()):
            for offer in info.offers:
                taints = [str(each) for each in info.blocking_taints(requirements, offer)]
                by_model.setdefault(offer.model, []).append(taints)
        for model, nodes in sorted(by_model.items()):
            if all(nodes):
                found = ", ".join(sorted({taint for each in nodes for taint in each})[:5])
                yield Finding(
                    f"every node with {model} has a taint that jobs do not tolerate: {found}",
                    "if all jobs may use those nodes, add the toleration to pod_config",
                    "warning",
                )


def _described(facts: ClusterFacts) -> Iterator[str]:
    added = facts.mutations
    yield from map(str, facts.ranges)
    yield from map(str, facts.quotas)
    if facts.security_level != "privileged":
        yield f"the Pod Security level is {facts.security_level}"
    if added.assigns_user:
        yield "admission chooses the user that a pod runs as"
    if added.kueue:
        yield "Kueue takes the pods that name no queue"
    for each in (*added.init_containers, *added.containers):
        yield f"admission adds the container {each['name']}"
