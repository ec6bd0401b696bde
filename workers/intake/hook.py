"""`policy.hook`: an administrator's function that can change or refuse each job as it arrives."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import structlog

from broker.errors import InvalidInput, Refused
from broker.model.job import JobSpec, to_spec

_log = structlog.get_logger()


class Hook:
    """Loads the hook, and applies it to jobs."""

    def __init__(self, name: str) -> None:
        module, _, function = name.partition(":")
        try:
            self._call: Callable[[JobSpec, str], JobSpec | Mapping[str, Any] | None] = getattr(
                import_module(module), function
            )
        except (Exception, SystemExit) as error:
            raise InvalidInput(
                f"cannot load {name} ({type(error).__name__}: {error}). Is it on PYTHONPATH?"
            ) from None
        if not callable(self._call):
            raise InvalidInput(f"{name} is not a function")

    def apply(self, spec: JobSpec, owner: str) -> JobSpec:
        """Raises `Refused`. A hook that breaks refuses too, so that no job gets past it."""
        identity = (spec.key, dict(spec.params), dict(spec.matrix))
        try:
            changed = self._call(spec, owner)
        except (ValueError, Refused) as refusal:
            raise Refused(f"policy.hook refused the job: {refusal}"[:1000]) from None
        except (Exception, SystemExit) as error:
            _log.exception("policy.hook failed")
            raise Refused(f"policy.hook failed with {type(error).__name__}") from None
        try:
            result = _validated(spec if changed is None else changed)
        except Exception as error:
            raise Refused(f"policy.hook gave no valid job: {error}"[:1000]) from None
        if (result.key, result.params, result.matrix) != identity:
            raise Refused("policy.hook changed the job's key, params or matrix, which make its id")
        return result


def _validated(job: JobSpec | Mapping[str, Any]) -> JobSpec:
    """Neither `model_copy` nor a change in place checks anything."""
    if isinstance(job, JobSpec):
        job = job.model_dump(mode="json", exclude_defaults=True, warnings=False)
    return to_spec(job)
