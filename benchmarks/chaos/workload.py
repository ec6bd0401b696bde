"""The jobs, and a client that sends each until it is acknowledged, and some once more."""

import hashlib
import random
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.chaos.leaks import SECRET_MARK
from broker import Client
from broker.errors import Unreachable

ADMIN, RIVAL = OWNERS = ("chaos", "rival")
"""Each is a team. Only the first has secrets, and it sends every cancel."""

_T = TypeVar("_T")
# The teams take turns to want more than their guarantee, so each finds the other borrowing.
_JOBS_IN_A_TURN = 60
_MAX_SENDS = 10
_SECRET = "standing"
_ONE_PROCESS_IN = 40
# It prints its secrets, for the worker to mask. Its result is the digests of all that it was given.
_PROCESS = """
echo "$OWN $STANDING"
digest() { sha256sum | cut -c 1-16; }
printf '{"own": "%s", "standing": "%s", "files": "%s"}' > "$BROKER_RESULT" \\
  "$(printf %s "$OWN" | digest)" "$(printf %s "$STANDING" | digest)" "$(cat a ~/b | digest)"
sleep "$PAUSE"
test "$BROKER_ATTEMPT" -ge "$FIRST_SUCCESS"
"""


def owner_of(number: int) -> str:
    is_process = number % _ONE_PROCESS_IN == 0
    return RIVAL if number // _JOBS_IN_A_TURN % 2 and not is_process else ADMIN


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
    if dice.random() < 0.1:
        spec["preemptible"] = False
    if number % _ONE_PROCESS_IN == 0:
        envs = {"PAUSE": str(dice.choice([0, 1])), "FIRST_SUCCESS": str(dice.choice([1, 1, 2]))}
        own = {"OWN": f"{SECRET_MARK}{dice.getrandbits(64)}"}
        return spec | {"run": _PROCESS, "envs": envs, "secret_envs": own}
    envs = {
        "BROKER_SANDBOX_SECONDS": str(dice.choices([0, 0.2, 1, 3], [3, 4, 2, 1])[0]),
        "BROKER_SANDBOX_EXIT_CODE": str(dice.choices([0, 7, 255], [94, 5, 1])[0]),
    }
    return spec | {"run": "true", "envs": envs}


class Submitter:
    def __init__(self, clients: Mapping[str, Client], seed: int, folder: Path) -> None:
        self.specs: dict[str, dict[str, Any]] = {}
        self.ids: defaultdict[str, set[str]] = defaultdict(set)
        """Every id that was acknowledged for a key."""
        self.cancelled: set[str] = set()
        self.given: dict[str, dict[str, set[str]]] = {}
        """By key, the digests that each field of a job's result may be."""
        self._standing: set[str] = set()
        self._folder = folder
        self._clients = clients
        self._client = clients[ADMIN]
        self._seed = seed
        self._dice = random.Random(seed)

    def submit(self, count: int) -> None:
        sent = len(self.specs)
        again = self._dice.sample(range(sent), min(sent, 2))
        numbers = [*range(sent, sent + count), *again]
        for owner, client in self._clients.items():
            batch = [self._job(number) for number in numbers if owner_of(number) == owner]
            for _ in range(self._dice.choices([1, 2], [4, 1])[0] if batch else 0):
                for each in _retry(partial(client.submit_many, batch)):
                    self.ids[str(each.key)].add(each.id)
            self.specs |= {spec["key"]: spec for spec in batch}

    def replace_secret(self, dice: random.Random) -> bool:
        """Each of its owner's jobs gets it, in one of the values that it has had."""
        value = f"{SECRET_MARK}{dice.getrandbits(64)}"
        self._standing.add(_digest(value.encode()))
        return bool(_retry(lambda: self._client.create_secret(_SECRET, {"STANDING": value})))

    def delete_secret(self) -> None:
        _retry(lambda: self._client.delete_secret(_SECRET))

    def _job(self, number: int) -> dict[str, Any]:
        """A process has files of its own, some in several parts, and a file that all share."""
        spec = job(self._seed, number)
        if "secret_envs" not in spec:
            return spec
        dice, workdir = random.Random(f"{self._seed}/files/{number}"), self._folder / spec["key"]
        own, shared = dice.randbytes(dice.choices([100, 600_000], [4, 1])[0]), b"shared"
        workdir.mkdir(parents=True, exist_ok=True)
        (workdir / "a").write_bytes(own)
        (self._folder / "b").write_bytes(shared)
        self.given[spec["key"]] = {
            "own": {_digest(spec["secret_envs"]["OWN"].encode())},
            "standing": self._standing,
            "files": {_digest(own + shared)},
        }
        return spec | {"workdir": str(workdir), "file_mounts": {"~/b": str(self._folder / "b")}}

    def cancel_some(self, dice: random.Random) -> bool:
        ids = [
            each.id
            for state in ("running", "starting", "queued", "submitted")
            for each in _retry(lambda state=state: list(islice(self._client.jobs(state=state), 6)))
            if dice.random() < 0.5
        ]
        self.cancelled.update(ids)
        return bool(ids and _retry(lambda: self._client.cancel_many(ids)))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _retry(call: Callable[[], _T]) -> _T:
    for _ in range(_MAX_SENDS - 1):
        try:
            return call()
        except Unreachable:
            continue
    return call()
