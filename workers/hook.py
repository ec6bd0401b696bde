"""`policy.hook`: an administrator's function that can change or refuse each job as it arrives."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import structlog

from broker.errors import InvalidInput, Refused
from broker.model.job import JobSpec, to_spec

_log = structlog.get_logger()


class Hook:
    def __init__(self, name: str) -> None:
        module, _, function = name.partition(":")
        try:
            self._call: Callable[[JobSpec, str], JobSpec | Mapping[str, Any] | None] = getattr(
                import_module(module), function
            )
        except Exception as error:
            raise InvalidInput(
                f"policy.hook: cannot load {name} ({error}). Is it on PYTHONPATH?"
            ) from None

    def apply(self, spec: JobSpec, owner: str) -> JobSpec:
        """Raises `Refused`. A hook that breaks refuses too, so that no job gets past it."""
        try:
            changed = self._call(spec, owner)
            result = spec if changed is None else to_spec(changed)
        except (ValueError, Refused) as refusal:
            raise Refused(f"policy.hook refused the job: {refusal}"[:1000]) from None
        except Exception as error:
            _log.exception("policy.hook failed")
            raise Refused(f"policy.hook failed with {type(error).__name__}") from None
        if (result.key, result.params) != (spec.key, spec.params):
            raise Refused("policy.hook changed the job's key or params, which make its id")
        return result
