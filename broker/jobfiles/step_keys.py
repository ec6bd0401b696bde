"""Gives the steps of a pipeline keys of their own, when `--key` has given them all the same."""

from collections.abc import Mapping

from broker.jobfiles.limits import MAX_DOCUMENTS
from broker.model.identity import digest
from broker.model.job import JobSpec

_MAX_KEY_LENGTH = 253

_Values = Mapping[str, frozenset[str]]
"""What each of a spec's params can be."""


class StepKeys:
    """Is given the specs of one file, in order.

    A step keeps the plain key unless an earlier step would then have the same id. So the files
    that release 1 could submit with a key make the same jobs as they did, and a step that is added
    at the end changes no other step's key.
    """

    def __init__(self) -> None:
        self._seen = 0
        self._plain: list[tuple[str | None, _Values]] = []

    def of(self, spec: JobSpec) -> JobSpec:
        self._seen += 1
        if spec.key is None or self._seen > MAX_DOCUMENTS:
            return spec
        values = {name: frozenset([value]) for name, value in spec.params.items()}
        values |= {name: frozenset(each) for name, each in spec.matrix.items()}
        if spec.name and spec.after and self._is_taken(spec.name, values):
            return spec.model_copy(update={"key": _step_key(spec.key, spec.name)})
        self._plain.append((spec.name, values))
        return spec

    def _is_taken(self, name: str, values: _Values) -> bool:
        return any(other != name and _overlap(values, its) for other, its in self._plain)


def _overlap(one: _Values, other: _Values) -> bool:
    return one.keys() == other.keys() and not any(one[name].isdisjoint(other[name]) for name in one)


def _step_key(key: str, name: str) -> str:
    whole = f"{key}/{name}"
    if len(whole) <= _MAX_KEY_LENGTH:
        return whole
    end = f"/{digest(whole)}"
    return whole[: _MAX_KEY_LENGTH - len(end)] + end
