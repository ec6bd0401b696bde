"""Fields that a job file may hold, and that a dry run accepts, but that no worker acts on yet."""

from broker.errors import InvalidInput
from broker.model.job import JobSpec

_NOT_YET = (
    "workdir",
    "file_mounts",
    "volumes",
)
_DEFAULT = JobSpec()


def unsupported_fields(spec: JobSpec) -> list[str]:
    return [name for name in _NOT_YET if getattr(spec, name) != getattr(_DEFAULT, name)]


def require_supported(spec: JobSpec) -> None:
    """Running the job without them would change its meaning."""
    if fields := unsupported_fields(spec):
        raise InvalidInput([f"{name}: this release cannot run it" for name in fields])
