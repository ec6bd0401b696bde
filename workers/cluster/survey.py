"""Finding out a namespace's rules: by reading what can be read, and by dry runs for the rest."""

import time
from dataclasses import dataclass, field, replace

from broker.types import Json
from workers.config.context import ContextConfig
from workers.kube.api import Api, Resource
from workers.kube.errors import ApiError, KubeError
from workers.manifests.policy import PodRefused
from workers.manifests.rules import probes
from workers.manifests.rules.facts import PLAIN, ClusterFacts, rules_of_quotas, rules_of_ranges

# Each refusal names the rules of one admission controller, or of one LimitRange or quota.
_MAX_PROBES = 12


@dataclass(frozen=True)
class Survey:
    """What one look at a cluster found. `at` is when it began, in monotonic time."""

    facts: ClusterFacts = PLAIN
    complete: bool = False
    """Whether the cluster admitted a probe. If not, what it adds to pods is as it was last seen."""
    specs: dict[str, dict[str, Json]] = field(default_factory=dict)
    """The LimitRanges and ResourceQuotas by kind and name, if the worker may list them."""
    at: float = field(default_factory=time.monotonic)


def rule_objects(api: Api, config: ContextConfig) -> tuple[Resource, Resource]:
    return api.limit_ranges(config.namespace), api.resource_quotas(config.namespace)


async def survey(api: Api, config: ContextConfig, earlier: ClusterFacts = PLAIN) -> Survey:
    """It changes nothing in the cluster."""
    began = time.monotonic()
    listed = {each.kind: await _list(each) for each in rule_objects(api, config)}
    ranges, quotas = listed.values()
    nvidia = await api.runtime_classes().find("nvidia", absent=(403, 404))
    facts = ClusterFacts(
        nvidia is not None, rules_of_ranges(ranges or ()), rules_of_quotas(quotas or ())
    )
    prober = _Prober(api.pods(config.namespace), config, facts)
    try:
        await prober.run(ranges_known=ranges is not None)
        facts = prober.facts
        if not prober.admitted:
            facts = replace(facts, istio=earlier.istio, mutations=earlier.mutations)
    except (KubeError, PodRefused):
        facts = replace(
            earlier,
            nvidia_runtime=facts.nvidia_runtime,
            ranges=earlier.ranges if ranges is None else facts.ranges,
            quotas=earlier.quotas if quotas is None else facts.quotas,
        )
        prober.admitted = False
    specs = {
        kind: {each["metadata"]["name"]: each.get("spec") or {} for each in found}
        for kind, found in listed.items()
        if found is not None
    }
    return Survey(facts, prober.admitted, specs, began)


async def _list(objects: Resource) -> list[Json] | None:
    try:
        return [each async for page in objects.pages() for each in page["items"]]
    except ApiError as error:
        if error.status != 403:
            raise
        return None


class _Prober:
    """Sends probes, each built to the rules that the answers so far have shown."""

    def __init__(self, pods: Resource, config: ContextConfig, facts: ClusterFacts) -> None:
        self.facts = facts
        self.admitted = False
        self._pods = pods
        self._config = config

    async def run(self, *, ranges_known: bool) -> None:
        if not ranges_known:
            for resources in probes.EXTREMES:
                await self._send(probes.with_resources(self._sample(), resources))
        for _ in range(_MAX_PROBES):
            if not await self._learn_from_sample():
                break
        if self.facts.security_level == "privileged":
            await self._send(probes.with_host_port(self._sample()))

    async def _learn_from_sample(self) -> bool:
        """Returns whether the next sample would be another pod."""
        sent = self._sample()
        if admitted := await self._send(sent):
            self.admitted = True
            self.facts = probes.after_admission(self.facts, sent, admitted)
            if probes.gained_limits(sent, admitted):
                await self._send(probes.with_resources(self._sample(), probes.EXTREMES[0]))
        # Once admitted, only a request for Istio's native sidecar changes what is added.
        again = self._sample()
        return again["metadata"] != sent["metadata"] if admitted else again != sent

    def _sample(self) -> Json:
        return probes.sample_pod(self._config, self.facts)

    async def _send(self, pod: Json) -> Json | None:
        """The pod as it was admitted, or None if it was refused."""
        try:
            return await self._pods.create(pod, dry_run="All")
        except ApiError as error:
            if error.status not in (400, 403, 404, 422):
                raise
            self.facts = probes.after_refusal(self.facts, error.message)
            return None
