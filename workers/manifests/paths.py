"""Built-in variables in the paths of `volumes` and `file_mounts`, which differ from pod to pod."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from broker.errors import InvalidInput
from broker.model.job import JobSpec, to_spec
from broker.model.mounts import Bucket, Volume
from broker.model.targets import VARIABLE_IN_PATH, WORKDIR
from workers.manifests.inputs import PodInputs
from workers.manifests.variables import built_in_values


def with_paths_expanded(inputs: PodInputs) -> JobSpec:
    """Other names stay as written. Raises ValueError if a value makes a path invalid."""
    spec = inputs.spec
    if not (spec.volumes or spec.file_mounts):
        return spec
    built_in, own = built_in_values(inputs) | {"BROKER_WORKDIR": WORKDIR}, spec.envs | spec.params
    values = {name: str(own.get(name, value)) for name, value in built_in.items()}
    expand = partial(VARIABLE_IN_PATH.sub, lambda found: values.get(found[1] or found[2], found[0]))
    fields = {name: _expanded(getattr(spec, name), expand) for name in ("volumes", "file_mounts")}
    try:
        # Checked again, since the name of an owner or a context may hold `..` or a colon.
        checked = to_spec(fields)
    except InvalidInput as error:
        raise ValueError(f"with variables put in, {error}") from None
    return spec.model_copy(update={name: getattr(checked, name) for name in fields})


def _expanded(entries: Mapping[str, Any], expand: Callable[[str], str]) -> dict[str, Any]:
    found = {expand(path): _source(source, expand) for path, source in entries.items()}
    if len(found) < len(entries):
        raise ValueError("two entries have the same path once variables are put in")
    return found


def _source(source: Any, expand: Callable[[str], str]) -> Any:
    match source:
        case str():
            return expand(source)
        case Volume(sub_path=str(path)):
            return dict(source) | {"sub_path": expand(path)}
        case Bucket(source=str(url)):
            return dict(source) | {"source": expand(url)}
    return source
