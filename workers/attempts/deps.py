"""The services that all of a context's attempts use."""

from dataclasses import dataclass

from workers.attempts.output_collection import OutputCollector
from workers.attempts.owned_objects import OwnedObjects
from workers.attempts.upload_copy import UploadCopier
from workers.clock import Clock
from workers.cluster.cache import ClusterCache
from workers.cluster.facts_cache import FactsCache
from workers.cluster.pod_calls import PodCalls
from workers.config.context import ContextConfig
from workers.ledger.attempts import AttemptLedger
from workers.logs.saver import LogSaver


@dataclass(frozen=True)
class AttemptDeps:
    """What an attempt is given from outside. Only this package uses it."""

    config: ContextConfig
    clock: Clock
    cache: ClusterCache
    calls: PodCalls
    ledger: AttemptLedger
    log_saver: LogSaver
    owned_objects: OwnedObjects
    copier: UploadCopier
    facts: FactsCache
    collector: OutputCollector
