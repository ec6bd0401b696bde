"""The jobs of a whole submission, or everything that is wrong with it."""

from collections.abc import Iterable, Iterator

from broker.errors import InvalidInput
from broker.jobfiles.drafts import Flaw
from broker.jobfiles.formats import drafts_in
from broker.jobfiles.judging import judge
from broker.jobfiles.limits import MOST_PROBLEMS
from broker.jobfiles.text import STDIN
from broker.model.job import JobSpec


def read_jobs(paths: Iterable[str]) -> Iterator[JobSpec]:
    """Each job in order; `-` is stdin.

    `InvalidInput` comes last, with the problems of all files, so act on no job before the end.
    """
    problems: dict[str, None] = {}
    for path in paths:
        for found in _read(path):
            if isinstance(found, Flaw):
                # Jobs that share an anchor share its mistakes, which are told once.
                problems[found.describe("<stdin>" if path == STDIN else path)] = None
                if len(problems) > MOST_PROBLEMS:
                    shown = list(problems)[:MOST_PROBLEMS]
                    raise InvalidInput([*shown, f"Stopped after {MOST_PROBLEMS} problems."])
            elif not problems:
                yield found
    if problems:
        raise InvalidInput(list(problems))


def _read(path: str) -> Iterator[JobSpec | Flaw]:
    empty = True
    try:
        for found in drafts_in(path):
            empty = False
            yield from [found] if isinstance(found, Flaw) else judge(found)
    except Flaw as flaw:
        yield flaw
    else:
        if empty:
            yield Flaw(None, "holds no job")
