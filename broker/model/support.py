"""Fields that a job file may hold, and that a dry run accepts, but that no worker acts on yet."""

from broker.errors import InvalidInput
from broker.model.job import JobSpec
from broker.model.uploads import Upload, local_path

_NOT_YET = ("volumes",)
_DEFAULT = JobSpec()


def unsupported_fields(spec: JobSpec) -> list[str]:
    fields = [name for name in _NOT_YET if getattr(spec, name) != getattr(_DEFAULT, name)]
    if not all(isinstance(each, Upload) or local_path(each) for each in spec.file_mounts.values()):
        fields.append("file_mounts")
    return fields


def require_supported(spec: JobSpec) -> None:
    """Running the job without them would change its meaning."""
    if fields := unsupported_fields(spec):
        raise InvalidInput([f"{name}: this release cannot run it" for name in fields])
