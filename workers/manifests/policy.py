"""Checking a job's pod against `policy`. It is checked as it comes out, so no route goes round."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from broker.model.job import overrides_of
from broker.model.reasons import Reason
from broker.types import Json
from workers.manifests import naming
from workers.manifests.base_pod import base_pod, main_container
from workers.manifests.buckets import data_refusal, mount_buckets
from workers.manifests.inputs import PodInputs
from workers.manifests.ports import privileges_of_ports
from workers.manifests.privileges import Privilege, privileges_of, removals
from workers.manifests.secret_mounts import object_name
from workers.manifests.templating import BrokenTemplate
from workers.placement.requirements import requirements_of


class PodRefused(Exception):
    """The job cannot have the pod that it asks for in this context."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@contextmanager
def as_invalid_pod() -> Iterator[None]:
    """pod_config is free-form, and one job's nonsense must not stop a worker."""
    try:
        yield
    except PodRefused:
        raise
    except BrokenTemplate as error:
        raise PodRefused(Reason.INVALID_POD, str(error)[:1000]) from None
    except Exception as error:
        cause = str(error) if isinstance(error, ValueError) else "a field has the wrong type"
        raise PodRefused(Reason.INVALID_POD, f"the pod is not valid: {cause}"[:500]) from None


def validated_pod(inputs: PodInputs) -> Json:
    if refusal := data_refusal(inputs):
        raise PodRefused(*refusal)
    with as_invalid_pod():
        pod = base_pod(inputs)
        requirements_of(pod["spec"], None)  # The fit check must be able to read it.
        denied = {each for each in privileges_of(pod) if not _granted(each, inputs)}
        if denied or overrides_of(inputs.spec).pod_config:
            given = base_pod(_as_the_administrator_made_it(inputs))
            denied -= privileges_of(given)
            denied |= {each for each in removals(given, pod) if not _granted(each, inputs)}
        denied |= {each for each in privileges_of_ports(inputs) if not _granted(each, inputs)}
    if denied:
        rules = sorted({f"policy.{each.rule} does not allow {each.what[:200]}" for each in denied})
        raise PodRefused(Reason.POLICY_REFUSED, "; ".join(rules[:5]))
    with as_invalid_pod():
        mount_buckets(pod, main_container(pod), inputs)
    return pod


def _granted(privilege: Privilege, inputs: PodInputs) -> bool:
    rule, what, holder = privilege
    if rule == "secrets":
        install = inputs.config.install
        if what in {object_name(install, inputs.owner, each) for each in inputs.secrets}:
            return True
        # No pattern opens another owner's secrets, or the key that unseals them all.
        if naming.is_brokers_secret(what):
            return False
    if rule == "claims" and naming.is_scratch_claim(what):
        return False
    if rule == "broker_labels":
        spec = inputs.spec
        ours = {"broker/owner": inputs.owner, "broker/name": spec.name, "broker/group": spec.group}
        if ours.get(what) and holder == f"annotations={ours[what]}":
            return True
    return inputs.config.policy.grants(rule, what)


def _as_the_administrator_made_it(inputs: PodInputs) -> PodInputs:
    spec = inputs.spec.model_copy(update={"config": None, "volumes": {}})
    return replace(inputs, spec=spec, option=replace(inputs.option, labels={}, image=None))
