"""Checking whether a worker could serve a context. The check changes nothing in the cluster."""

import asyncio
import shlex
from collections.abc import Mapping
from contextlib import suppress

from broker.errors import BrokerError
from broker.model.job import JobSpec
from broker.model.options import options_of
from broker.model.sealing import public_key_of
from workers.admin.check_pods import check_pods
from workers.admin.report import Finding, Report
from workers.cluster.bootstrap import key_secret_name, stored_private_key
from workers.cluster.permissions import Permission, permissions_for
from workers.config.context import ContextConfig
from workers.kube.api import Api
from workers.kube.auth.contexts import KubeContext
from workers.kube.errors import ApiError, CredentialError, KubeError, NoAnswer
from workers.ledger.lease import IdentityClash
from workers.manifests.inputs import PodInputs
from workers.manifests.ports import exposing
from workers.placement.capacity import Capacity
from workers.placement.inventory import inventory

_TIMEOUT_SECONDS = 5


async def check_context(
    context: KubeContext, config: ContextConfig, identities: Mapping[str, str]
) -> Report:
    report = Report("context", context.name)
    report.facts = {
        "server": context.server,
        "authentication": context.authentication,
        "namespace": config.namespace,
        "missing_permissions": [],
        "gpus": None,
        "rules": [],
    }
    try:
        async with Api(
            context, timeout=_TIMEOUT_SECONDS, strict_tls=config.settings.strict_tls
        ) as api:
            missing = await _check_permissions(api, config, report)
            capacity = Capacity()
            if not any(name.endswith(" nodes") for name in missing):
                await _check_gpus(api, config, capacity, report)
            if "create pods" not in missing:
                await check_pods(api, config, capacity, report)
            if not {"create services", "create ingresses"}.intersection(missing):
                await _dry_run_ports(api, config, report)
            if "get secrets" not in missing:
                await _check_identity(api, config, identities)
    except KubeError as error:
        report.reachable = report.reachable or isinstance(error, ApiError)
        report.findings.append(Finding(str(error), remedy_for(error, context)))
    except BrokerError as error:
        problem, _, remedy = str(error).partition(". ")
        report.findings.append(Finding(problem, remedy))
    return report


async def _check_permissions(api: Api, config: ContextConfig, report: Report) -> list[str]:
    """Returns those that are missing, such as `create pods`."""

    async def allowed(permission: Permission, verb: str) -> bool:
        resource, _, subresource = permission.resource.partition("/")
        attributes = {
            "verb": verb,
            "group": permission.group,
            "resource": resource,
            "subresource": subresource,
            "namespace": "" if permission.cluster_wide else config.namespace,
        }
        review = await api.access_reviews().create({"spec": {"resourceAttributes": attributes}})
        report.reachable = True
        return bool(review["status"]["allowed"])

    missing = []
    for permission in permissions_for(config):
        answers = await asyncio.gather(*(allowed(permission, verb) for verb in permission.verbs))
        verbs = [verb for verb, yes in zip(permission.verbs, answers, strict=True) if not yes]
        wide = (
            " in all namespaces"
            if permission.cluster_wide and permission.resource in ("pods", "resourceclaims")
            else ""
        )
        missing += [f"{verb} {permission.resource}{wide}" for verb in verbs]
        if verbs:
            report.findings.append(_missing_permission(permission, verbs, config.namespace))
    report.facts["missing_permissions"] = missing
    return missing


def _missing_permission(permission: Permission, verbs: list[str], namespace: str) -> Finding:
    where = "across the cluster" if permission.cluster_wide else f"in namespace {namespace}"
    role = "a ClusterRole" if permission.cluster_wide else f"a Role in {namespace}"
    problem = f"may not {', '.join(verbs)} {permission.resource} {where}"
    rule = f'{{apiGroups: ["{permission.group}"], resources: [{permission.resource}], '
    rule += f"verbs: [{', '.join(verbs)}]}}"
    remedy = f"let `broker kubeconfig` or the chart grant it, or bind {role} with the rule {rule}"
    if permission.without:
        return Finding(f"{problem}, so {permission.without}", remedy, "warning")
    return Finding(problem, remedy)


async def _check_gpus(api: Api, config: ContextConfig, capacity: Capacity, report: Report) -> None:
    async for page in api.nodes().pages():
        for node in page["items"]:
            capacity.put_node(node)
    with suppress(ApiError):  # The right is checked apart, and old clusters have no slices.
        async for page in api.resource_slices().pages():
            for each in page["items"]:
                capacity.put_slice(each["metadata"]["name"], each)
    report.facts["gpus"] = found = {each.model: each.total for each in inventory(capacity)}
    if not found and not config.settings.autoscaler:
        remedy = "install the vendor's device plugin, or set `autoscaler` if nodes come on demand"
        report.findings.append(Finding("no node offers a GPU", remedy, "warning"))
    elif "GPU" in found:
        problem = f"{found['GPU']} GPUs have no label that names their model"
        remedy = "install GPU feature discovery, or label their nodes skypilot.co/accelerator=MODEL"
        report.findings.append(Finding(problem, remedy, "warning"))


async def _dry_run_ports(api: Api, config: ContextConfig, report: Report) -> None:
    spec = JobSpec(run="true", resources={"ports": 8080})
    for manifest in exposing(PodInputs(config, "check", spec, options_of(spec.resources)[0])):
        objects = api.of_kind(manifest["kind"], config.namespace)
        try:
            await objects.create(manifest, dry_run="All", field_validation="Strict")
        except ApiError as error:
            problem = f"a test {manifest['kind']} was refused: {error.message}"
            if "exceeded quota" in error.message:
                finding = Finding(problem, "jobs with ports wait until it has room", "warning")
            else:
                finding = Finding(problem, "change `ports`, custom_metadata or the template")
            report.findings.append(finding)


async def _check_identity(api: Api, config: ContextConfig, identities: Mapping[str, str]) -> None:
    key = await stored_private_key(api, config)
    public = key and public_key_of(key)
    if key is None and config.context in identities:
        raise IdentityClash.no_key(config.context, key_secret_name(config))
    if identities.get(config.context, public) != public:
        raise IdentityClash.other_cluster(config.context)
    for name, identity in identities.items():
        if identity == public and name != config.context:
            raise IdentityClash.other_name(config.context, name)


def remedy_for(error: KubeError, context: KubeContext) -> str:
    if isinstance(error, NoAnswer) and error.strict:
        return "remove `strict_tls: true` from the worker config"
    if isinstance(error, NoAnswer) and error.tls:
        return "check certificate-authority and tls-server-name in the kubeconfig"
    if isinstance(error, NoAnswer):
        return f"check that {context.server} is running, and any VPN or proxy on the way"
    if isinstance(error, CredentialError) or (isinstance(error, ApiError) and error.status == 401):
        if context.in_cluster:
            return "mount a valid service account token in the worker's pod"
        command = f"kubectl --context {shlex.quote(context.name)} get pods"
        return f"log in again or fix the kubeconfig, until `{command}` works"
    return "ask the cluster's administrator, quoting this message"
