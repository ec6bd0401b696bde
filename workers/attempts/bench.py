"""What all of a context's attempts work with."""

from dataclasses import dataclass

from workers.attempts.companions import Companions
from workers.attempts.courier import Courier
from workers.cluster.picture import Picture
from workers.cluster.pod_calls import PodCalls
from workers.ledger.attempts import AttemptLedger
from workers.logs.scribe import Scribe
from workers.pods.order import Site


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
