"""What `broker submit` can tell at once of the jobs that it has sent."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import attrgetter

from broker.cli.output import say
from broker.client import Client
from broker.errors import BrokerError, Timeout, Unreachable
from broker.model.job import JobSpec
from broker.model.reasons import Reason
from broker.model.records import SubmittedJob

_MAX_SAMPLES = 10
_ANSWER_SECONDS = 2.0
_placing = attrgetter(
    "resources", "num_nodes", "topology", "node_selector", "tolerations", "config"
)


class FirstLook:
    """Asks whether a submission was refused, and whether its first few kinds of job can run."""

    def __init__(self) -> None:
        self._samples: list[JobSpec] = []
        self._own_group: str | None = None
        self._lacks_group = False
        self._first: str | None = None

    def sampling(self, specs: Iterable[JobSpec]) -> Iterator[JobSpec]:
        seen: list[object] = []
        last = None
        for spec in specs:
            if len(seen) < _MAX_SAMPLES and (kind := _placing(spec)) != last:
                last = kind
                if kind not in seen:
                    seen.append(kind)
                    self._samples.append(spec.model_copy(update={"matrix": {}}))
            if spec.max_parallel and not spec.group:
                self._lacks_group = True
            yield spec

    def on_sent(self, job: SubmittedJob) -> None:
        if job.new and not self._first:
            self._first = job.id
        if self._lacks_group and (job.group or "").startswith("sweep-"):
            self._own_group = job.group

    def require_no_refusal(self, client: Client) -> None:
        """A wrong key or clock makes a worker refuse every command, so the first one tells."""
        with suppress(Timeout, Unreachable):
            if self._first and any(each.ready for each in client.contexts()):
                changes = client.watch([self._first], _ANSWER_SECONDS)
                next(job for job in changes if job.state != "submitted")

    def report(self, redis_url: str | None) -> None:
        if self._own_group:
            say(f"The jobs are in the group {self._own_group}.")
        # The jobs are safe in Redis, so a slow worker is no cause to wait or to fail.
        with suppress(BrokerError), Client(redis_url, timeout=_ANSWER_SECONDS) as client:
            for spec in self._samples:
                if not self._warn_if_hopeless(client, spec):
                    break

    @staticmethod
    def _warn_if_hopeless(client: Client, spec: JobSpec) -> bool:
        """Returns whether every context answered."""
        fits = client.fit(spec)
        if all(each.fit == "never" or each.reason == Reason.UNKNOWN_CONTEXT for each in fits):
            which = f"the job {spec.name}" if spec.name else "a job of this submission"
            causes = "; ".join(f"{each.context}: {each.message}" for each in fits)
            say(f"Warning: no context can run {which}. {causes}")
        return all(each.reason != Reason.WORKER_DOWN for each in fits)
