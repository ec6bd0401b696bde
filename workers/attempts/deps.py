"""What all of a context's attempts work with."""

from dataclasses import dataclass

from workers.attempts.owned_objects import OwnedObjects
from workers.attempts.upload_copy import UploadCopier
from workers.cluster.cache import ClusterCache
from workers.cluster.pod_calls import PodCalls
from workers.config.context import ContextConfig
from workers.ledger.attempts import AttemptLedger
from workers.logs.saver import LogSaver


@dataclass(frozen=True)
class AttemptDeps:
    config: ContextConfig
    cache: ClusterCache
    calls: PodCalls
    ledger: AttemptLedger
    log_saver: LogSaver
    owned_objects: OwnedObjects
    copier: UploadCopier
    nvidia_runtime: bool
