"""Pure: what a group's page shows of its jobs, which is their progress, a table and a plot."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import islice
from operator import itemgetter
from typing import TypeVar, cast

from broker.dashboard.group_cache import Group, Row
from broker.query.comparing import Sort, as_number
from broker.types import Json

ROWS = 50
_MAX_COLUMNS = 12
_MAX_STEPS = 100
_MAX_POINTS = 1000
_MAX_DERIVED = 16

_T = TypeVar("_T")


def summary_of(group: Group) -> Json:
    return _cached(group, "summary", lambda: _summary(group))


def rows_of(group: Group, sort: Sort | None, states: Sequence[str]) -> list[Row]:
    def ordered() -> list[Row]:
        rows = [row for row in group.rows.values() if not states or row.state in states]
        return sort.order((row, row.values.get(sort.field)) for row in rows) if sort else rows

    return _cached(group, (sort, *states), ordered)


def plot_of(group: Group, x: str, y: str) -> Json:
    """A large group's points are thinned out, but the lowest and the highest always stay."""

    def plot() -> Json:
        points = [
            (row.id, row.values[x], number)
            for row in group.rows.values()
            if x in row.values and (number := _finite(row.values.get(y))) is not None
        ]
        shown = points
        if len(points) > _MAX_POINTS:
            ends = (min(points, key=itemgetter(2)), max(points, key=itemgetter(2)))
            # By their ids, which are random. Every tenth job may have the same value of a param.
            limit = f"{int(_MAX_POINTS / len(points) * 16**6):06x}"
            shown = [each for each in points if each[0] < limit or each in ends]
        return {"x": x, "y": y, "points": shown, "of": len(points)}

    return _cached(group, ("plot", x, y), plot)


def _cached(group: Group, key: object, work_out: Callable[[], _T]) -> _T:
    if key not in group.derived:
        if len(group.derived) >= _MAX_DERIVED:
            group.derived.clear()
        group.derived[key] = work_out()
    return cast(_T, group.derived[key])


def _summary(group: Group) -> Json:
    states, owners = Counter[str](), set()
    by_name = defaultdict[str, Counter[str]](Counter)
    for (name, owner, state), count in group.steps.items():
        if count:
            states[state] += count
            by_name[name][state] += count
            owners.add(owner)
    # A step without params, such as a report after a sweep, does not make the params differ.
    everyone = max((values.total() for values in group.params.values()), default=0)
    params = [
        field
        for field, values in group.params.items()
        if max(values.values()) > 0 and (everyone == 1 or max(values.values()) < everyone)
    ]
    results = list(+group.results)
    steps = [
        {"name": name, "states": counts, "after": _names(group, group.after.get(name, ()))}
        for name, counts in islice(by_name.items(), _MAX_STEPS if group.after else 0)
    ]
    return {
        "states": states,
        "owners": sorted(owners)[:_MAX_COLUMNS],
        "params": params[:_MAX_COLUMNS],
        "results": results[:_MAX_COLUMNS],
        "left_out": len(params[_MAX_COLUMNS:]) + len(results[_MAX_COLUMNS:]),
        "numeric": [each for each in results[:_MAX_COLUMNS] if _is_numeric(group, each)],
        "steps": steps,
    }


def _names(group: Group, after: Sequence[str]) -> list[str]:
    """`after` may hold ids."""
    return list(dict.fromkeys(group.rows[e].name if e in group.rows else e for e in after))


def _is_numeric(group: Group, field: str) -> bool:
    values = (row.values[field] for row in group.rows.values() if field in row.values)
    return any(_finite(each) is not None for each in islice(values, ROWS))


def _finite(value: object) -> float | None:
    number = as_number(value)
    return float(number) if number is not None and abs(number) < math.inf else None
