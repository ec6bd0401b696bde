"""What all of a context's attempts work with."""

from dataclasses import dataclass

from workers.attempts.owned_objects import Companions
from workers.attempts.upload_copy import Courier
from workers.cluster.cache import Picture
from workers.cluster.pod_calls import PodCalls
from workers.config.context import Site
from workers.ledger.attempts import AttemptLedger
from workers.logs.saver import Scribe


@dataclass(frozen=True)
class Workbench:
    site: Site
    picture: Picture
    calls: PodCalls
    ledger: AttemptLedger
    scribe: Scribe
    companions: Companions
    courier: Courier
    nvidia_runtime: bool
