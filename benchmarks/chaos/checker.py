"""Holds the evidence against the promise. It uses none of the broker's code."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.chaos.audit import History, Pod
from benchmarks.chaos.evidence import Evidence
from broker.types import Json

_ENDS = ("succeeded", "failed", "cancelled", "rejected")
# A worker whose watch is hung learns this much later, at most, that a node had left.
_NEWS_SECONDS = 10
# Workers reckon an attempt's age by their own clocks, and events carry Redis's time.
_CLOCK_SECONDS = 0.1


class Breach(NamedTuple):
    rule: str
    subject: str
    detail: str


_Findings = Iterator[tuple[str, str]]


def check(evidence: Evidence) -> list[Breach]:
    events: defaultdict[str, list[Json]] = defaultdict(list)
    for event in evidence.events:
        if "job_id" in event:
            events[event["job_id"]].append(event)
    pods: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in evidence.history.pods.values():
        pods[pod.key].append(pod)

    breaches = [Breach("left behind", each, "it is still there") for each in evidence.leftovers]
    breaches += [Breach("crash", "a process", each) for each in evidence.crashes]
    breaches += [Breach("leak", each, "it holds a secret's value") for each in evidence.leaks]
    for stranger in (evidence.ledger.keys() | events.keys()).difference(*evidence.ids.values()):
        breaches.append(Breach("one end", stranger, "nobody submitted it"))
    for key, spec in evidence.specs.items():
        job_id, *others = evidence.ids[key]
        if others or job_id not in evidence.ledger:
            breaches.append(Breach("one end", key, "it has two ids" if others else "it is lost"))
            continue
        record, cancelled = evidence.ledger[job_id], job_id in evidence.cancelled
        findings = [
            *_check_events(record, events[job_id]),
            *_check_pods(record, pods[key], evidence.history),
            *_check_attempts(spec, record, pods[key], evidence.history, cancelled),
            *_check_preemption(spec, record, events[job_id], evidence.min_runtime),
            *_check_end(spec, record, cancelled),
            *_check_delivery(spec, evidence.given.get(key, {}), record, events[job_id]),
        ]
        breaches += [Breach(rule, key, detail) for rule, detail in findings]
    return breaches


def _check_events(record: Json, events: list[Json]) -> _Findings:
    numbers = [event["seq"] for event in events]
    if numbers != list(range(1, len(events) + 1)):
        yield "seq", f"its events are numbered {numbers}"
    types = [event["type"].removeprefix("job.") for event in events]
    ends = [each for each in types if each in _ENDS]
    if ends != [record["state"]] or types[-1:] != ends:
        yield "one end", f"it is {record['state']}, and its events are {types}"
    elif types.count("starting") != len(record["attempts"]):
        yield "seq", f"it had {len(record['attempts'])} attempts, and its events are {types}"


def _check_pods(record: Json, pods: list[Pod], history: History) -> _Findings:
    attempts = {each["attempt"]: each for each in record["attempts"]}
    for pod in pods:
        name, attempt = f"attempt {pod.attempt}, rank {pod.rank}", attempts.get(pod.attempt)
        if len(pod.runs) > 1 or len(pod.created) > 1:
            yield "run twice", f"{name} was created {len(pod.created)}x and ran {len(pod.runs)}x"
        if not pod.runs and not pod.created:
            continue
        if not attempt or attempt["context"] != pod.context:
            yield "outcome", f"{name} is in {pod.context}, and the ledger has no end for it there"
            continue
        if any(at > attempt["ended_at"] for at in pod.created):
            yield "run twice", f"{name} was created after its attempt had ended"
        if pod.runs and not _lost_node(pod, attempt, history):
            stopped = max(run.stopped for run in pod.runs.values())
            later = [at for each in pods if each.attempt > pod.attempt for at in each.created]
            if any(at < stopped for at in later):
                yield "overlap", f"{name} had not stopped when a later attempt began"
            elif attempt["ended_at"] < stopped:
                yield "overlap", f"{name} had not stopped when its attempt was declared over"


def _check_attempts(
    spec: Json, record: Json, all_pods: list[Pod], history: History, cancelled: bool
) -> _Findings:
    for attempt in record["attempts"]:
        pods = [pod for pod in all_pods if pod.attempt == attempt["attempt"]]
        runs = [run for pod in pods for run in pod.runs.values()]
        codes = [0 if run.done else run.exit_code for run in runs]
        succeeded = codes.count(0) >= spec["num_nodes"]
        lost = any(_lost_node(pod, attempt, history) for pod in pods)
        disturbed, rebooted = any(p.disturbed for p in pods), any(p.rebooted for p in pods)
        if attempt["reason"] == "NodeRebooted":
            interrupted = rebooted and not succeeded
        else:
            interrupted = lost or (disturbed and not succeeded)
        borne_out = {
            "succeeded": succeeded,
            "failed": attempt["exit_code"] in set(codes) - {0, None, 137, 143},
            "interrupted": interrupted,
            "withdrawn": not runs or attempt["reason"] == "Reclaimed",
            "cancelled": cancelled,
        }
        if not borne_out[attempt["outcome"]]:
            said = f"attempt {attempt['attempt']} is {attempt['outcome']} ({attempt['reason']})"
            yield "outcome", f"{said}, and its pods exited with {codes}"


def _check_preemption(
    spec: Json, record: Json, events: list[Json], min_runtime: float
) -> _Findings:
    asked = {e["attempt"]: e["time"] for e in reversed(events) if e.get("reason") == "Yielding"}
    for attempt in record["attempts"]:
        name, asked_at = f"attempt {attempt['attempt']}", asked.get(attempt["attempt"])
        if asked_at is not None:
            if not spec.get("preemptible", spec["infra_retries"] > 0):
                yield "preemption", f"{name} was asked to make room, and is not preemptible"
            if (age := asked_at - attempt["placed_at"]) < min_runtime - _CLOCK_SECONDS:
                yield "preemption", f"{name} was asked to make room after only {age:.2f} s"
        if attempt["reason"] == "Reclaimed":
            if asked_at is None:
                yield "preemption", f"{name} was reclaimed, and no event says for whom"
            if attempt["outcome"] != "withdrawn":
                yield "preemption", f"{name} was reclaimed, and counts as {attempt['outcome']}"
    due = sum(each["outcome"] in ("failed", "interrupted") for each in record["attempts"])
    if asked and record["spent"] > due:
        yield "preemption", f"it spent {record['spent']} retries on {due} attempts that cost one"


def _check_end(spec: Json, record: Json, cancelled: bool) -> _Findings:
    outcomes = [each["outcome"] for each in record["attempts"]]

    def end_after(so_far: list[str]) -> str | None:
        counts = Counter(so_far)
        if counts["failed"] > spec["retries"] or counts["interrupted"] > spec["infra_retries"]:
            return "failed"
        return next((each for each in so_far if each in ("succeeded", "cancelled")), None)

    due = end_after(outcomes)
    allowed = {due, "cancelled"} if cancelled and due != "succeeded" else {due}
    if end_after(outcomes[:-1]):
        yield "run twice", f"it was tried again when it should have ended: {outcomes}"
    elif record["state"] in _ENDS and record["state"] not in allowed:
        yield "outcome", f"it is {record['state']} after the attempts {outcomes}"
    elif record["state"] == "succeeded" and record["exit_code"] != 0:
        yield "outcome", f"it succeeded with the exit code {record['exit_code']}"


def _check_delivery(
    spec: Json, given: dict[str, set[str]], record: Json, events: list[Json]
) -> _Findings:
    """A job that ran to its end has said what it got. A gang can lose its result with rank 0."""
    result = (events[-1].get("result") if events else None) or {}
    if result or (record["state"] == "succeeded" and spec["num_nodes"] == 1):
        for field, allowed in given.items():
            if result.get(field) not in allowed:
                yield "delivery", f"it got other content for `{field}` than was sent"


def _lost_node(pod: Pod, attempt: Json, history: History) -> bool:
    return any(
        left <= attempt["ended_at"] and attempt["placed_at"] <= back + _NEWS_SECONDS
        for left, back in history.absences.get(pod.node or "", ())
    )
