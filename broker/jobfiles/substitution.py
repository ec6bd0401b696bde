"""Substitutes a job's variables for `$NAME` in its paths, and finds those that have no value."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from broker.errors import InvalidInput
from broker.jobfiles.limits import MAX_JOB_CHARACTERS, TOO_LONG
from broker.model.base import as_text
from broker.model.job import JobSpec, to_spec
from broker.model.problems import SECRET_FIELDS, ParseError, Path
from broker.model.targets import VARIABLE_IN_PATH

_EXPANDED = ("workdir", "file_mounts", "volumes")
_MAX_CACHED = 1000


def with_secrets_filled(fields: dict[str, Any]) -> dict[str, Any]:
    """A variable with a secret's name, as from `--env`, is its value, and stays out of `envs`."""
    for field in SECRET_FIELDS:
        secrets, envs = fields.get(field), fields.get("envs")
        if isinstance(secrets, dict) and isinstance(envs, dict):
            given = {k: v for k, v in envs.items() if k in secrets and v is not None}
            plain = {k: v for k, v in envs.items() if k not in secrets}
            fields = fields | {field: secrets | given, "envs": plain}
    return fields


def variables_without_values(fields: Mapping[str, Any]) -> Iterator[tuple[Path, str]]:
    for field in ("envs", *SECRET_FIELDS):
        if isinstance(variables := fields.get(field), dict):
            for name, value in variables.items():
                if value is None and name.isidentifier():
                    advice = f'Pass --env {name[:80]}=..., or write "" for empty text'
                    yield (field, name), f"has no value. {advice}"


def expanded(fields: dict[str, Any], row: Mapping[str, str]) -> dict[str, Any]:
    """Names that are not the job's variables stay as written. Secrets are never put in.

    A sweep gets the values of one of its jobs, so that its paths can be validated as real ones.
    """
    if not (present := [name for name in _EXPANDED if name in fields]):
        return fields
    variables: dict[str, Any] = {}
    for field in ("envs", "params"):
        if isinstance(fields.get(field), dict):
            variables |= fields[field]
    if isinstance(matrix := fields.get("matrix"), dict):
        variables |= {name: v[0] for name, v in matrix.items() if isinstance(v, list) and v}
    expansion = _Expansion({**variables, **row})
    return fields | {name: expansion.of(fields[name], (name,)) for name in present}


class SweptPaths:
    """Substitutes each job's own params into the paths of a sweep."""

    def __init__(self, fields: Mapping[str, Any], swept: Collection[str]) -> None:
        self._written = {name: fields[name] for name in _EXPANDED if fields.get(name) is not None}
        reader = _Expansion({})
        reader.of(self._written, ())
        self._names = [name for name in swept if name in reader.names]
        self._cache: dict[tuple[str, ...], dict[str, Any]] = {}

    def of(self, job: JobSpec) -> JobSpec:
        if not self._names:
            return job
        values = tuple(job.params[name] for name in self._names)
        if values not in self._cache:
            if len(self._cache) >= _MAX_CACHED:
                self._cache.clear()
            self._cache[values] = self._paths(job, values)
        return job.model_copy(update=self._cache[values])

    def _paths(self, job: JobSpec, values: tuple[str, ...]) -> dict[str, Any]:
        try:
            paths = to_spec(_Expansion(job.envs | job.params).of(self._written, ()))
        except (InvalidInput, ParseError) as error:
            given = ", ".join(f"{n}={v[:80]!r}" for n, v in zip(self._names, values, strict=True))
            raise InvalidInput(f"{str(error).splitlines()[0]}, with {given}") from None
        return {name: getattr(paths, name) for name in self._written}


class _Expansion:
    def __init__(self, variables: Mapping[str, Any]) -> None:
        self.names: set[str] = set()
        self._variables = variables
        self._size = 0

    def of(self, value: Any, path: Path) -> Any:
        if isinstance(value, str):
            return VARIABLE_IN_PATH.sub(self._value, value)
        if isinstance(value, list):
            return [self.of(each, path) for each in value]
        if not isinstance(value, dict):
            return value
        entries = {self.of(key, path): self.of(each, path) for key, each in value.items()}
        if len(entries) < len(value):
            raise ParseError(None, "two entries have the same path once variables are put in", path)
        return entries

    def _value(self, reference: re.Match[str]) -> str:
        name = reference[1] or reference[2]
        self.names.add(name)
        value = as_text(self._variables.get(name))
        if not isinstance(value, str):
            return reference[0]
        self._size += len(value)
        if self._size > MAX_JOB_CHARACTERS:
            raise ParseError(None, f"{TOO_LONG}, with its variables put in")
        return value
