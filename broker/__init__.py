"""The client of kube-broker. These names are its public surface; the modules behind are not."""

from importlib import import_module
from typing import TYPE_CHECKING

from broker.errors import (
    BrokerError,
    CursorExpired,
    InvalidInput,
    JobFailed,
    KeyConflict,
    NotFound,
    Refused,
    Timeout,
    Unreachable,
)

if TYPE_CHECKING:
    from broker.async_client import AsyncClient
    from broker.client import Client
    from broker.executor.pool import Executor
    from broker.model.job import JobSpec
    from broker.model.records import (
        Attempt,
        ContextStatus,
        Endpoint,
        Event,
        ExecResult,
        Fit,
        GpuStock,
        Job,
        JobDetails,
        LogLine,
        NodeStock,
        Obstacle,
        Output,
        Rendering,
        Secret,
        SecretDelivery,
        SubmittedJob,
        TeamGpus,
        TeamHours,
        Usage,
    )
    from broker.model.resources import Resources

__all__ = [
    "AsyncClient",
    "Attempt",
    "BrokerError",
    "Client",
    "ContextStatus",
    "CursorExpired",
    "Endpoint",
    "Event",
    "ExecResult",
    "Executor",
    "Fit",
    "GpuStock",
    "InvalidInput",
    "Job",
    "JobDetails",
    "JobFailed",
    "JobSpec",
    "KeyConflict",
    "LogLine",
    "NodeStock",
    "NotFound",
    "Obstacle",
    "Output",
    "Refused",
    "Rendering",
    "Resources",
    "Secret",
    "SecretDelivery",
    "SubmittedJob",
    "TeamGpus",
    "TeamHours",
    "Timeout",
    "Unreachable",
    "Usage",
]

_HOMES = {
    "AsyncClient": "async_client",
    "Client": "client",
    "Executor": "executor.pool",
    "JobSpec": "model.job",
    "Resources": "model.resources",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # On first use, so that `broker --help` pays for neither pydantic nor redis.
        if name not in __all__:
            raise AttributeError(f"module 'broker' has no attribute {name!r}")
        return getattr(import_module(f"broker.{_HOMES.get(name, 'model.records')}"), name)

    def __dir__() -> list[str]:
        return __all__
