"""What a job's paths must be like by the time that it is sent."""

from broker.errors import InvalidInput
from broker.model.job import JobSpec, mounted_places
from broker.model.targets import target_of
from broker.model.uploads import Upload, local_path

_LOCAL = "is a local path, which the sender replaces with an upload"


def require_packed(spec: JobSpec) -> None:
    if isinstance(spec.workdir, str):
        raise InvalidInput(f"workdir: {_LOCAL}")
    if isinstance(spec.workdir, Upload) and spec.workdir.file:
        raise InvalidInput("workdir: must be a folder")
    taken = mounted_places(spec)
    for path, source in spec.file_mounts.items():
        try:
            if local_path(source):
                raise ValueError(_LOCAL)
            if isinstance(source, Upload):
                target = target_of(path)
                if source.file and not target.parts:
                    raise ValueError("a file cannot take this folder's place")
                if target in taken:
                    raise ValueError("another entry, or a volume, leads to the same place")
                taken.add(target)
        except ValueError as error:
            raise InvalidInput(f"file_mounts.{path}: {error}") from None
