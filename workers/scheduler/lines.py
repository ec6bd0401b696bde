"""A waiting line, and what its shape comes to in one context."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from broker.model.job import JobSpec
from broker.model.options import options_of
from broker.model.pod_config import KUEUE_LABEL
from broker.model.reasons import Reason
from broker.model.secrets import is_launch_secret
from broker.store.secret_refs import SecretRef
from workers.config.context import ContextConfig
from workers.manifests.inputs import PodInputs
from workers.manifests.policy import PodRefused, validated_pod
from workers.outcomes.avoidance import AVOIDANCES, Avoidance
from workers.placement.fit import FitResult
from workers.placement.placing import Candidate, ClusterState, fit_of, keeping_off
from workers.placement.requirements import requirements_of
from workers.queueing.fair_queue import LineHead
from workers.queueing.limits import fewest_gpus, over_limit, within
from workers.secrets.selection import SecretSelector

_NO_KEY = FitResult(
    "never",
    Reason.UPLOAD_MISSING,
    "the job's files were not encrypted for this context. Submit it again",
)


@dataclass(frozen=True)
class Shape:
    """What a spec comes to in one context. With no candidates, `refusal` says why."""

    spec: JobSpec
    candidates: Sequence[Candidate]
    refusal: FitResult | None = None

    def fit(
        self, cluster: ClusterState, missing_secrets: Sequence[str], max_gpus: int | None
    ) -> FitResult:
        count = self.spec.num_nodes
        allowed = within(self.candidates, count, max_gpus)
        if max_gpus is not None and self.candidates and not allowed:
            return over_limit(fewest_gpus(self.candidates, count), max_gpus)
        result = self.refusal or fit_of(cluster, allowed, count)
        if missing_secrets and result.fit != "never":
            names = ", ".join(name for name in missing_secrets if not is_launch_secret(name))
            message = (
                f"lacks the secret {names}. Create it to send it here"
                if names
                else "has not received the secret values that were submitted with the job"
            )
            return FitResult("later", Reason.SECRET_MISSING, message)
        return result


def shape_of(
    config: ContextConfig, owner: str, spec: JobSpec, secrets: Sequence[SecretRef] = ()
) -> Shape:
    candidates = []
    refusal = FitResult("never", Reason.NEVER_FITS, "the job is kept to other contexts")
    for index, option in enumerate(options_of(spec.resources)):
        if not option.allows(config.context):
            continue
        if option.image and not option.image_in(config.context):
            refusal = FitResult(
                "never", Reason.NEVER_FITS, "image_id has no entry for this context"
            )
            continue
        try:
            pod = validated_pod(PodInputs(config, owner, spec, option, secrets))
        except PodRefused as error:
            refusal = FitResult("never", error.reason, str(error))
            continue
        requirements = requirements_of(pod["spec"], option.accelerator, spot=option.spot)
        candidates.append(
            Candidate(index, requirements, KUEUE_LABEL in pod["metadata"].get("labels", ()))
        )
    return Shape(spec, candidates, None if candidates else refusal)


@dataclass(eq=False)
class Line:
    """One owner's waiting jobs of one shape, as this context's scheduler knows them."""

    id: str
    owner: str
    shape: Shape
    since: float
    launch_secret: str | None = None
    secrets: Sequence[SecretRef] = ()
    missing_secrets: Sequence[str] = ()
    head: LineHead = field(default_factory=LineHead)
    verdict: FitResult | None = None
    """What Redis holds as this context's verdict."""
    avoidance: Avoidance = field(default_factory=Avoidance)
    may_return: bool = False
    """Whether its jobs may now go back to the nodes that they avoid, if no other has room."""

    @property
    def candidates(self) -> Sequence[Candidate]:
        usual = self.shape.candidates
        if not self.avoidance.nodes:
            return usual
        elsewhere = [keeping_off(each, self.avoidance.nodes) for each in usual]
        return [*elsewhere, *usual] if self.may_return else elsewhere

    @property
    def count(self) -> int:
        return self.shape.spec.num_nodes

    @classmethod
    def of(
        cls,
        line_id: str,
        about: Mapping[str, Any],
        config: ContextConfig,
        secrets: SecretSelector,
        now: float,
    ) -> "Line | None":
        """None if its jobs are for other contexts, or for a later release."""
        if config.context not in about.get("contexts", [config.context]):
            return None
        try:
            owner, spec = about["owner"], JobSpec.model_validate(about["spec"])
        except ValidationError:
            return None  # A newer worker admitted it, and will run it.
        own = about.get("launch_secret")
        present, missing = secrets.for_job(spec.secrets, own)
        avoidance = AVOIDANCES.validate_python(about.get("avoid", {})).get(
            config.context, Avoidance()
        )
        if avoidance.refusal:
            shape = Shape(spec, (), FitResult("never", *avoidance.refusal))
        elif config.context in about.get("files_for", [config.context]):
            shape = shape_of(config, owner, spec, present)
        else:
            shape = Shape(spec, (), _NO_KEY)
        return cls(line_id, owner, shape, now, own, present, missing, avoidance=avoidance)

    def review_secrets(self, config: ContextConfig, secrets: SecretSelector) -> None:
        """What policy allows a pod depends on the secrets that it gets."""
        spec = self.shape.spec
        present, self.missing_secrets = secrets.for_job(spec.secrets, self.launch_secret)
        refused = self.shape.refusal is _NO_KEY or self.avoidance.refusal
        if present != self.secrets and not refused:
            self.secrets, self.shape = present, shape_of(config, self.owner, spec, present)
