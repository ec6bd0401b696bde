"""Pure: which params and results tell jobs apart, and the order of jobs by one of them."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from broker.errors import InvalidInput


class Compared(Protocol):
    """What is compared of a job."""

    @property
    def params(self) -> Mapping[str, str]: ...

    @property
    def result(self) -> Any: ...


_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Sort:
    """An order by `field`, which is `params.NAME`, `result` or `result.KEY`."""

    field: str
    descending: bool = False

    @classmethod
    def parse(cls, text: str) -> "Sort":
        field = text.removeprefix("-")
        kind, _, name = field.partition(".")
        if field != "result" and not (kind in ("params", "result") and name):
            raise InvalidInput(
                f"Cannot sort by {text[:80]!r}. Write result.KEY or params.NAME, such as "
                "result.loss, with - in front for the highest first."
            )
        return cls(field, descending=field != text)

    def order(self, valued: Iterable[tuple[_Item, Any]]) -> list[_Item]:
        """Numbers, then other values as text, then items with no value. Ties keep their order."""
        numbers: list[tuple[_Item, Any]] = []
        texts: list[tuple[_Item, Any]] = []
        missing = []
        for item, value in valued:
            number = as_number(value)
            if value is None or (isinstance(number, float) and math.isnan(number)):
                missing.append(item)
            elif number is None:
                texts.append((item, as_text(value)))
            else:
                numbers.append((item, number))
        for pairs in (numbers, texts):
            pairs.sort(key=lambda pair: pair[1], reverse=self.descending)
        return [item for item, _ in numbers + texts] + missing


def value_of(job: Compared, field: str) -> Any:
    """None if the job has no such value. A dot leads into a nested result."""
    kind, _, name = field.partition(".")
    if kind == "params":
        return job.params.get(name)
    return _inside(job.result, name) if name else job.result


def differing_params(all_params: Iterable[Mapping[str, str]]) -> list[str]:
    """The names whose values are not the same in all jobs, in the order of first sight."""
    differs: dict[str, bool] = {}
    first = None
    for params in all_params:
        if first is None:
            first, differs = params, dict.fromkeys(params, False)
        differs.update((name, True) for name, _ in first.items() ^ params.items() if name in first)
        differs.update((name, True) for name in params if name not in first)
    return [name for name, differing in differs.items() if differing]


def result_fields(jobs: Sequence[Compared]) -> list[str]:
    """The field of each value in the jobs' results, in the order of first sight."""
    return list(dict.fromkeys(field for job in jobs for field, _ in flattened(job.result)))


def as_cell(value: object) -> str:
    """Short enough for a table."""
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else as_text(value)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def flattened(value: object, field: str = "result") -> Iterator[tuple[str, Any]]:
    """Each value in a result, with its field."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from flattened(each, f"{field}.{key}")
    elif value is not None:
        yield field, value


def _inside(value: object, path: str) -> Any:
    """A key may itself have dots, as `val.loss` has."""
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    keys = (key for key in value if path.startswith(f"{key}."))
    found = (_inside(value[key], path[len(key) + 1 :]) for key in keys)
    return next((each for each in found if each is not None), None)


def as_number(value: object) -> float | None:
    """Params are always text, and a shell script may quote its numbers."""
    if isinstance(value, str):
        try:
            return float(value)
        except ValueError:
            return None
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None
