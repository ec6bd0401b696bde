"""The checker passes a clean history, and names each way of spoiling it."""

import math
from base64 import b64encode

import pytest

from benchmarks.chaos.audit import History, Pod, Run
from benchmarks.chaos.checker import check
from benchmarks.chaos.evidence import Evidence
from benchmarks.chaos.leaks import SECRET_MARK, holds_a_secret


@pytest.fixture
def evidence():
    """One job, which fails and then succeeds."""
    history, attempts = History(), []
    for number, outcome, code in [(1, "failed", 7), (2, "succeeded", 0)]:
        at = number * 100
        runs = {f"uid-{number}": Run(at + 2, at + 3, code)}
        history.pods["east", str(number)] = Pod("east", "j0", number, 0, [at + 1], runs, "n")
        attempts.append(
            {"attempt": number, "context": "east", "placed_at": at, "ended_at": at + 4}
            | {"outcome": outcome, "reason": None, "exit_code": code}
        )
    states = ["queued", "starting", "running", "queued", "starting", "running", "succeeded"]
    events = [{"job_id": "id", "seq": n, "type": f"job.{s}"} for n, s in enumerate(states, 1)]
    events[-1]["result"] = {"files": "digest"}
    return Evidence(
        specs={"j0": {"num_nodes": 1, "retries": 1, "infra_retries": 3}},
        ids={"j0": {"id"}},
        cancelled=set(),
        ledger={"id": {"state": "succeeded", "exit_code": 0, "attempts": attempts, "spent": 1}},
        events=events,
        given={"j0": {"files": {"digest"}}},
        history=history,
    )


def first_pod(evidence):
    return evidence.history.pods["east", "1"]


def first_attempt(evidence):
    return evidence.ledger["id"]["attempts"][0]


def never_stop(evidence):
    first_pod(evidence).runs["uid-1"].stopped = math.inf


def reboot(evidence):
    first_pod(evidence).rebooted, first_pod(evidence).runs["uid-1"].exit_code = True, None
    first_attempt(evidence).update(exit_code=255)


SPOILERS = {
    "blamed for a reboot": ("outcome", reboot),
    "no reboot": (
        "outcome",
        lambda e: first_attempt(e).update(outcome="interrupted", reason="NodeRebooted"),
    ),
    "other files": ("delivery", lambda e: e.events[-1].update(result={"files": "other"})),
    "no result": ("delivery", lambda e: e.events[-1].pop("result")),
    "a secret in a log": ("leak", lambda e: e.leaks.append("worker.log")),
    "lost": ("one end", lambda e: e.ledger.clear()),
    "two ids": ("one end", lambda e: e.ids["j0"].add("other")),
    "a stranger": ("one end", lambda e: e.ledger.update(other={})),
    "no end": ("one end", lambda e: e.events[-1].update(type="job.progress")),
    "two ends": ("one end", lambda e: e.events.append(e.events[-1] | {"seq": 8})),
    "a gap": ("seq", lambda e: e.events.pop(2)),
    "a repeat": ("seq", lambda e: e.events.insert(2, e.events[2])),
    "two runs": ("run twice", lambda e: first_pod(e).runs.update(other=Run(102, 103, 7))),
    "two creates": ("run twice", lambda e: first_pod(e).created.append(102)),
    "a late create": ("run twice", lambda e: setattr(first_pod(e), "created", [150])),
    "a retry too many": ("run twice", lambda e: e.specs["j0"].update(retries=0)),
    "still running": ("overlap", never_stop),
    "ended early": ("overlap", lambda e: first_attempt(e).update(ended_at=102)),
    "another exit code": ("outcome", lambda e: first_attempt(e).update(exit_code=1)),
    "no disturbance": ("outcome", lambda e: first_attempt(e).update(outcome="interrupted")),
    "withdrawn, yet ran": ("outcome", lambda e: first_attempt(e).update(outcome="withdrawn")),
    "a rank short": ("outcome", lambda e: e.specs["j0"].update(num_nodes=2)),
    "another cluster": ("outcome", lambda e: first_attempt(e).update(context="west")),
    "a pod left": ("left behind", lambda e: e.leftovers.append("east/pod")),
    "a worker died": ("crash", lambda e: e.crashes.append("Traceback")),
}


def test_a_clean_history_passes(evidence):
    assert check(evidence) == []


@pytest.mark.parametrize(("rule", "spoil"), SPOILERS.values(), ids=SPOILERS)
def test_each_breach_is_named(evidence, rule, spoil):
    spoil(evidence)
    assert {breach.rule for breach in check(evidence)} == {rule}


@pytest.mark.parametrize(("absence", "excused"), [([103, 110], True), ([10, 20], False)])
def test_only_a_node_lost_at_the_time_excuses_an_overlap(evidence, absence, excused):
    never_stop(evidence)
    evidence.history.absences["n"].append(absence)
    assert (check(evidence) == []) == excused


def test_a_reboot_is_an_interruption(evidence):
    reboot(evidence)
    first_attempt(evidence).update(outcome="interrupted", reason="NodeRebooted")
    assert check(evidence) == []


@pytest.mark.parametrize("before", [b"", b"a", b"ab"])
def test_a_secret_is_found_also_in_base64(before):
    text = before + f"{SECRET_MARK}123".encode()
    assert holds_a_secret(text)
    assert holds_a_secret(b64encode(text))
    assert not holds_a_secret(b64encode(before + b"something else"))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda e: e.specs["j0"].update(preemptible=False),
        lambda e: e.specs["j0"].update(infra_retries=0),
        lambda e: setattr(e, "min_runtime", 3),
        lambda e: e.ledger["id"].update(spent=1),
        lambda e: first_attempt(e).update(outcome="interrupted"),
        lambda e: e.events[2].pop("reason"),
    ],
    ids=["protected", "at most once", "too young", "a retry spent", "blamed", "unannounced"],
)
def test_a_preemption_passes_unless_it_breaks_a_rule(evidence, spoil):
    evidence.min_runtime, evidence.ledger["id"]["spent"] = 2, 0
    evidence.events[2].update(type="job.progress", reason="Yielding", attempt=1, time=102.5)
    first_attempt(evidence).update(outcome="withdrawn", reason="Reclaimed")
    assert check(evidence) == []
    spoil(evidence)
    assert "preemption" in {each.rule for each in check(evidence)}
