"""The jobs, and a client that sends each until it is acknowledged, and some once more."""

import random
from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from typing import Any, TypeVar

from broker import Client
from broker.errors import Unreachable

_T = TypeVar("_T")
_MOST_SENDS = 10


def job(seed: int, number: int) -> dict[str, Any]:
    dice = random.Random(f"{seed}/{number}")
    spec: dict[str, Any] = {
        "name": f"j{number}",
        "key": f"j{number}",
        "resources": {"accelerators": f"L4:{dice.choice([1, 1, 1, 2])}"},
        "num_nodes": dice.choices([1, 2, 3], [92, 6, 2])[0],
        "retries": dice.choice([0, 1, 1]),
        "infra_retries": dice.choices([3, 0], [9, 1])[0],
    }
    if dice.random() < 0.01:
        return spec | {"run": 'test "$BROKER_ATTEMPT" -gt 1'}
    envs = {
        "BROKER_SANDBOX_SECONDS": str(dice.choices([0, 0.2, 1, 3], [3, 4, 2, 1])[0]),
        "BROKER_SANDBOX_EXIT_CODE": str(dice.choices([0, 7], [94, 6])[0]),
    }
    return spec | {"run": "true", "envs": envs}


class Submitter:
    def __init__(self, client: Client, seed: int) -> None:
        self.specs: dict[str, dict[str, Any]] = {}
        self.ids: defaultdict[str, set[str]] = defaultdict(set)
        """Every id that was acknowledged for a key."""
        self.cancelled: set[str] = set()
        self._client = client
        self._seed = seed
        self._dice = random.Random(seed)

    def submit(self, count: int) -> None:
        sent = len(self.specs)
        again = self._dice.sample(range(sent), min(sent, 2))
        batch = [job(self._seed, number) for number in [*range(sent, sent + count), *again]]
        for _ in range(self._dice.choices([1, 2], [4, 1])[0]):
            for each in _insist(lambda: self._client.submit_many(batch)):
                self.ids[str(each.key)].add(each.id)
        self.specs |= {spec["key"]: spec for spec in batch}

    def cancel_some(self, dice: random.Random) -> bool:
        ids = [
            each.id
            for state in ("running", "starting", "queued", "submitted")
            for each in _insist(lambda state=state: list(islice(self._client.jobs(state=state), 6)))
            if dice.random() < 0.5
        ]
        self.cancelled.update(ids)
        return bool(ids and _insist(lambda: self._client.cancel_many(ids)))


def _insist(call: Callable[[], _T]) -> _T:
    for _ in range(_MOST_SENDS - 1):
        try:
            return call()
        except Unreachable:
            continue
    return call()
