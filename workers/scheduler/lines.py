"""A waiting line, and what its shape comes to in one context."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from broker.model.job import JobSpec, is_preemptible
from broker.model.options import options_of
from broker.model.reasons import Reason
from broker.model.secrets import is_launch_secret
from broker.store.secret_refs import SecretRef
from workers.config.context import ContextConfig
from workers.manifests.inputs import PodInputs
from workers.manifests.policy import PodRefused
from workers.manifests.rules.facts import PLAIN, ClusterFacts
from workers.outcomes.avoidance import AVOIDANCES, Avoidance
from workers.placement.fit import FitResult
from workers.placement.placing import Candidate, ClusterState, fit_of, keeping_off
from workers.queueing.limits import fewest_gpus, over_limit, within
from workers.queueing.owner_queue import LineHead
from workers.scheduler.candidates import NetworkSearch, candidate_of, search_networks, with_networks
from workers.secrets.selection import SecretSelector
from workers.time_slices import take_turn

_NO_AVOIDANCE, _NO_HEAD = Avoidance(), LineHead()
_NO_KEY = FitResult(
    "never",
    Reason.UPLOAD_MISSING,
    "the job's files were not encrypted for this context. Submit it again",
)


@dataclass(frozen=True, slots=True)
class Shape:
    """What a spec comes to in one context. With no candidates, `refusal` says why."""

    count: int
    candidates: Sequence[Candidate]
    refusal: FitResult | None = None
    network_searches: Sequence[NetworkSearch] = ()

    def has_same_networks(self, config: ContextConfig, cluster: ClusterState) -> bool:
        return all(
            search_networks(config, cluster, each.requirements, self.count) == each
            for each in self.network_searches
        )

    def fit(
        self, cluster: ClusterState, missing_secrets: Sequence[str], max_gpus: int | None
    ) -> FitResult:
        allowed = within(self.candidates, self.count, max_gpus)
        if max_gpus is not None and self.candidates and not allowed:
            return over_limit(fewest_gpus(self.candidates, self.count), max_gpus)
        result = self.refusal or fit_of(cluster, allowed, self.count)
        if missing_secrets and result.fit != "never":
            names = ", ".join(name for name in missing_secrets if not is_launch_secret(name))
            message = (
                f"lacks the secret {names}. Create it to send it here"
                if names
                else "has not received the secret values that were submitted with the job"
            )
            return FitResult("later", Reason.SECRET_MISSING, message)
        return result


async def shape_of(
    config: ContextConfig,
    owner: str,
    spec: JobSpec,
    secrets: Sequence[SecretRef] = (),
    facts: ClusterFacts = PLAIN,
    cluster: ClusterState | None = None,
) -> Shape:
    """It builds a pod for each of the job's options, in the owner's time slices."""
    candidates: list[Candidate] = []
    searches = []
    refusal = FitResult("never", Reason.NEVER_FITS, "the job is kept to other contexts")
    for index, option in enumerate(options_of(spec.resources)):
        if not option.allows(config.context):
            continue
        if option.image and not option.image_in(config.context):
            refusal = FitResult(
                "never", Reason.NEVER_FITS, "image_id has no entry for this context"
            )
            continue
        await take_turn(owner)
        try:
            inputs = PodInputs(config, owner, spec, option, secrets, facts=facts)
            plain = candidate_of(index, inputs)
        except PodRefused as error:
            refusal = FitResult("never", error.reason, str(error))
            continue
        if option.fast_network and cluster:
            searches.append(search_networks(config, cluster, plain.requirements, spec.num_nodes))
            candidates += with_networks(plain, inputs, searches[-1])
        else:
            candidates.append(plain)
    return Shape(spec.num_nodes, candidates, None if candidates else refusal, searches)


@dataclass(eq=False, slots=True)
class Line:
    """One owner's waiting jobs of one shape, as this context's scheduler knows them.

    It does not keep their spec, since there may be very many lines.
    """

    id: str
    owner: str
    shape: Shape
    contexts: Sequence[str] | None = None
    """The only ones that its jobs may use."""
    ordered: bool = True
    """Whether its options are in order of preference."""
    preemptible: bool = True
    secret_names: Sequence[str] | None = None
    launch_secret: str | None = None
    secrets: Sequence[SecretRef] = ()
    """Those that `shape` was worked out with, since what policy allows a pod depends on them."""
    facts: ClusterFacts = PLAIN
    """Those that `shape` was worked out with."""
    missing_secrets: Sequence[str] = ()
    avoidance: Avoidance = _NO_AVOIDANCE
    since: float = 0.0
    """When it was first seen, in monotonic time."""
    head: LineHead = _NO_HEAD
    may_return: bool = False
    """Whether its jobs may now go back to the nodes that they avoid, if no other has room."""

    @property
    def candidates(self) -> Sequence[Candidate]:
        """The ways in which its jobs may start now."""
        usual = () if self.missing_secrets else self.shape.candidates
        if not self.avoidance.nodes:
            return usual
        elsewhere = [keeping_off(each, self.avoidance.nodes) for each in usual]
        return [*elsewhere, *usual] if self.may_return else elsewhere

    @property
    def count(self) -> int:
        return self.shape.count

    def follow(self, secrets: SecretSelector, facts: ClusterFacts) -> bool:
        """Takes note of the owner's secrets. False if the line must be compiled again."""
        present, self.missing_secrets = secrets.for_job(self.secret_names, self.launch_secret)
        return present == self.secrets and facts == self.facts


def spec_in(description: Mapping[str, Any]) -> JobSpec | None:
    """None if a newer worker admitted the line's jobs. That worker will run them."""
    try:
        return JobSpec.model_validate(description["spec"])
    except ValidationError:
        return None


async def compile_line(
    line_id: str,
    description: Mapping[str, Any],
    config: ContextConfig,
    secrets: SecretSelector,
    facts: ClusterFacts,
    cluster: ClusterState,
) -> Line | None:
    """None if its jobs are for other contexts, or for a later release."""
    context, owner = config.context, description["owner"]
    if context not in description.get("contexts", [context]) or not (spec := spec_in(description)):
        return None
    launch_secret = description.get("launch_secret")
    present, missing = secrets.for_job(spec.secrets, launch_secret)
    avoidance = AVOIDANCES.validate_python(description.get("avoid", {})).get(context, _NO_AVOIDANCE)
    if avoidance.refusal:
        shape = Shape(spec.num_nodes, (), FitResult("never", *avoidance.refusal))
    elif context in description.get("files_for", [context]):
        shape = await shape_of(config, owner, spec, present, facts, cluster)
    else:
        shape = Shape(spec.num_nodes, (), _NO_KEY)
    return Line(
        line_id,
        owner,
        shape,
        contexts=description.get("contexts"),
        ordered=not spec.resources.any_of,
        preemptible=is_preemptible(spec),
        secret_names=spec.secrets,
        launch_secret=launch_secret,
        secrets=present,
        facts=facts,
        missing_secrets=missing,
        avoidance=avoidance,
    )
