"""A job as Redis stores it. This is the only code that knows the fields of its hash."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import orjson
from pydantic import Field

from broker.model.records import ACTIVE_STATES, Attempt, State
from broker.types import Json

BRIEF = ("state", "about", "plan", "result", "started_at", "ended_at")
"""The fields that tell the jobs of a sweep apart."""


class AttemptRecord(Attempt):
    """An attempt, with what only workers and readers of logs need."""

    option: int = Field(description="The place of the chosen option among the job's options.")
    devices: list[Json | None] = Field(description="The accelerators of each rank.")
    gpus: int = Field(0, description="How many accelerators all ranks hold together.")
    network_choice: Json | None = Field(None, description="For a job that asks for the best.")
    affinity: Json | None = Field(None, description="What keeps unpinned ranks together.")
    rank: int | None = Field(None, description="The rank that the outcome comes from.")
    logged: list[int] = Field([], description="The ranks whose logs are saved.")


@dataclass(slots=True)
class JobRecord:
    """One job's hash. Fields and keys that a later release adds are ignored.

    Each field of a hash costs memory, so what is set on admission shares two JSON fields. `about`
    is what every event repeats, and `plan` is the rest. Times are Unix seconds by Redis's clock.
    """

    id: str
    state: State

    # From `about`.
    owner: str
    name: str | None
    key: str | None
    group: str | None
    tags: dict[str, str]
    actor: str | None

    # From `plan`.
    order: int
    """Counts up as jobs are admitted."""
    queued_at: float
    line: str
    """The id of the line that the job waits in whenever it is queued."""
    spec_id: str
    """Names the part of the spec that the job shares with its sweep."""
    params: dict[str, str]
    envs: dict[str, str]
    """The variables in which the job differs from the shared spec."""
    after: list[str]
    """Its dependencies, as its owner wrote them."""

    # The present state.
    reason: str | None
    message: str | None
    priority: int
    context: str | None
    attempt: int
    """The number of the latest attempt, or 0."""
    exit_code: int | None
    started_at: float | None
    ended_at: float | None
    expires: float | None
    """When its `queue_timeout` runs out."""
    held: str | None
    """Why a queued job is in no line: `after`, `when`, `backoff`, `cap` or `user`."""
    awaits: int
    """How many of its dependencies have yet to end."""
    seq: int
    """How many events it has had."""
    saved_logs: int
    """How many of its pods' logs have been saved."""

    # Requests to stop the present attempt. Each holds the message that explains it.
    cancel_request: str | None
    drain_request: str | None
    """From a drain or, if `reclaimed`, from a job that needs the room."""

    _hash: Mapping[str, str]

    @classmethod
    def parse(cls, job_id: str, stored: Mapping[str, str]) -> "JobRecord":
        about, plan, get = orjson.loads(stored["about"]), orjson.loads(stored["plan"]), stored.get
        return cls(
            id=job_id,
            state=cast(State, stored["state"]),
            owner=about["owner"],
            name=about.get("name"),
            key=about.get("key"),
            group=about.get("group"),
            tags=about.get("tags", {}),
            actor=about.get("actor"),
            order=plan["order"],
            queued_at=plan["queued_at"],
            line=plan["line"],
            spec_id=plan["spec"],
            params=plan.get("params", {}),
            envs=plan.get("envs", {}),
            after=plan.get("after", []),
            reason=get("reason"),
            message=get("message"),
            priority=int(get("priority", 0)),
            context=get("context"),
            attempt=int(get("attempt", 0)),
            exit_code=int(stored["exit_code"]) if "exit_code" in stored else None,
            started_at=_time(get("started_at")),
            ended_at=_time(get("ended_at")),
            expires=_time(get("expires")),
            held=get("held"),
            awaits=int(get("awaits", 0)),
            seq=int(get("seq", 0)),
            saved_logs=int(get("tails", 0)),
            cancel_request=get("cancel"),
            drain_request=get("evacuate"),
            _hash=stored,
        )

    @staticmethod
    def name_in(about: str) -> str | None:
        return cast(str | None, orjson.loads(about).get("name"))

    @property
    def active(self) -> bool:
        return self.state in ACTIVE_STATES

    @property
    def reclaimed(self) -> bool:
        """Whether its latest attempt was asked to make room for another job."""
        return self._hash.get("reclaimed") == str(self.attempt)

    @property
    def held_by(self) -> str | None:
        """Who has put it on hold."""
        return self._hash.get("on_hold")

    @property
    def in_line(self) -> bool:
        return self.state == "queued" and self.held is None and self.held_by is None

    # The rest is large or seldom needed, so it is parsed on demand.

    @property
    def result(self) -> Any:
        return orjson.loads(self._hash.get("result", "null"))

    @property
    def attempts(self) -> list[AttemptRecord]:
        """Every attempt in order, the present one included."""
        ended = orjson.loads(f"[{self._hash.get('attempts', '')}]")
        present = [self.placement] if self.active else []
        return [*map(AttemptRecord.model_validate, ended), *present]

    @property
    def placement(self) -> AttemptRecord:
        """The present attempt of an active job."""
        stored = orjson.loads(self._hash["placement"])
        return AttemptRecord.model_validate(stored | {"started_at": self.started_at})

    @property
    def retries_used(self) -> dict[str, int]:
        """How many attempts have counted against each of the job's three limits."""
        counters = ("failures", "interruptions", "recoveries")
        return {name: int(self._hash.get(name, 0)) for name in counters}

    @property
    def event_ids(self) -> list[str]:
        return self._hash["events"].split()

    @property
    def dependency_ids(self) -> list[str] | None:
        """What the names in `after` came to. None if it holds only ids, or release 1 stored it."""
        return self._hash["after_ids"].split() if "after_ids" in self._hash else None

    @property
    def endpoints(self) -> list[Json]:
        return list(orjson.loads(self._hash.get("endpoints", "[]")))

    @property
    def stop_cause(self) -> Json | None:
        """The outcome for which a worker has begun to stop the present attempt."""
        return cast(Json | None, orjson.loads(self._hash.get("verdict", "null")))

    @property
    def victims(self) -> Json | None:
        """Whom the present attempt has asked to stop, and the room that it is to have."""
        stored: Json = orjson.loads(self._hash.get("victims", "{}"))
        return stored if stored.get("attempt") == self.attempt else None

    @property
    def avoidances(self) -> Json:
        """By context, the nodes and refusals that its next attempts keep away from."""
        return dict(orjson.loads(self._hash.get("avoid", "{}")))

    def spec(self, shared: Json) -> Json:
        """The whole job in the job-file format, given the part that `spec_id` names."""
        from broker.model.batches import whole_job  # Slow to import, and lists do without.

        own = ("name", "key", "params", "envs", "after")
        return whole_job(shared, {name: getattr(self, name) for name in own})


def _time(text: str | None) -> float | None:
    return None if text is None else float(text)
