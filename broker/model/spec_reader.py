"""Validates a run of jobs. What a job has in common with the one before is validated only once."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson

from broker.model.commands import JobPart
from broker.model.job import JobSpec, to_spec

_OWN = ("name", "key", "params", "envs")
# Only plain JSON, whose text says all that validation sees.
_EXACT = (
    orjson.OPT_PASSTHROUGH_SUBCLASS
    | orjson.OPT_PASSTHROUGH_DATETIME
    | orjson.OPT_PASSTHROUGH_DATACLASS
)


class SpecReader:
    """Gives the same results and errors as `to_spec`, several times as fast for a sweep."""

    def __init__(self) -> None:
        self._last: tuple[object, bytes, JobSpec] | None = None

    def read(self, job: JobSpec | Mapping[str, Any]) -> JobSpec:
        if type(job) is not dict:
            return to_spec(job)
        common = job.copy()
        own = {name: common.pop(name) for name in _OWN if name in common}
        if self._last:
            copy, text, spec = self._last
            with suppress(TypeError, ValueError):
                # The first test bounds the work, and the second tells 1 from 1.0 and from True.
                if copy == common and text == orjson.dumps(common, option=_EXACT):
                    part = JobPart(shared=0, **own)
                    return spec.model_copy(update={name: getattr(part, name) for name in _OWN})
        spec = to_spec(job)
        with suppress(TypeError):
            text = orjson.dumps(common, option=_EXACT)
            self._last = (orjson.loads(text), text, spec)
        return spec
