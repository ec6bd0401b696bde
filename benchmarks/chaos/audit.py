"""What an API server's audit log says that the pods did. Unlike a watch, it survives restarts."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

WORKER = "worker"


def _rule(level: str, verbs: list[str], resources: list[str], **more: object) -> dict[str, Any]:
    return {"level": level, "verbs": verbs, "resources": [{"resources": resources}], **more}


POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "omitManagedFields": True,
    "rules": [
        _rule("Request", ["create"], ["pods", "pods/binding"]),
        _rule("Request", ["patch"], ["pods/status"]),
        _rule("Metadata", ["create", "delete"], ["nodes", "pods/eviction"]),
        _rule("Metadata", ["delete"], ["pods"], users=["admin"]),
    ],
}

_POD_NAME = re.compile(r"(j\d+)-\w+-(\d+)-(\d+)")
_NEVER_RAN = ("ContainerStatusUnknown", "StartError")


@dataclass
class Run:
    """One pod object's `main` container, as its node reported it."""

    began: float
    stopped: float = math.inf
    exit_code: int | None = None
    """None if a reboot ended it."""
    done: bool = False
    """A rank whose work succeeded, and that lingered for the others."""


@dataclass
class Pod:
    """All that happened under one pod name in one cluster."""

    context: str
    key: str
    attempt: int
    rank: int
    created: list[float] = field(default_factory=list)
    """Not counting placeholders, which cannot run."""
    runs: dict[str, Run] = field(default_factory=dict)
    """By uid."""
    node: str | None = None
    disturbed: bool = False
    """A fault deleted or evicted it."""
    rebooted: bool = False
    """Its node rebooted under one of its containers."""


@dataclass
class History:
    pods: dict[tuple[str, str], Pod] = field(default_factory=dict)
    absences: defaultdict[str, list[list[float]]] = field(default_factory=lambda: defaultdict(list))
    """For each node, when it left and when it came back."""

    def read(self, context: str, lines: Iterable[str]) -> None:
        for line in lines:
            # A server that is killed can leave half a line, which the next one continues.
            entry = json.loads(line[max(line.rfind('{"kind":"Event"'), 0) :])
            target = entry["objectRef"]
            if target["resource"] == "nodes":
                self._note_node(target.get("name", ""), entry)
            elif named := _POD_NAME.fullmatch(target.get("name", "")):
                blank = Pod(context, named[1], int(named[2]), int(named[3]))
                _note_pod(self.pods.setdefault((context, named[0]), blank), entry)

    def _note_node(self, name: str, entry: dict[str, Any]) -> None:
        if entry["verb"] == "delete":
            self.absences[name].append([_time(entry["requestReceivedTimestamp"]), math.inf])
        elif self.absences[name]:
            self.absences[name][-1][1] = _time(entry["stageTimestamp"])


def _note_pod(pod: Pod, entry: dict[str, Any]) -> None:
    action = entry["objectRef"].get("subresource", entry["verb"])
    body, at = entry.get("requestObject") or {}, _time(entry["requestReceivedTimestamp"])
    applied = entry["responseStatus"]["code"] < 300
    if action == "create":
        if applied and "dryRun" not in entry["requestURI"]:
            pod.created += [] if body["spec"].get("schedulingGates") else [at]
    elif action == "binding":
        pod.node = body["target"]["name"] if body else pod.node
    elif action == "status":
        # Even a report that was refused says what happened on the node.
        if "containerStatuses" in body.get("status", {}):
            _note_report(pod, body, at)
    elif applied and "userAgent" not in entry:  # the node agent names itself, and faults do not
        pod.disturbed = True


def _note_report(pod: Pod, report: dict[str, Any], at: float) -> None:
    uid = report["metadata"]["uid"]
    states = {each["name"]: each["state"] for each in report["status"]["containerStatuses"]}
    ended = states["main"].get("terminated")
    inits = [each["state"] for each in report["status"].get("initContainerStatuses", ())]
    pod.rebooted |= any(map(_is_reboot, (states["main"], *inits)))
    if "running" in states["main"] or (ended and ended["reason"] not in _NEVER_RAN):
        pod.runs.setdefault(uid, Run(at))
    if run := pod.runs.get(uid):
        run.done |= states.get("await-done", {}).get("terminated", {}).get("exitCode") == 0
        if ended and run.stopped == math.inf:
            # The node's own time is in whole seconds, so it serves only for a report that is late.
            finished = _time(ended["finishedAt"])
            run.stopped = at if at - finished < 1 else finished
            run.exit_code = None if _is_reboot(states["main"]) else ended["exitCode"]


def _is_reboot(state: dict[str, Any]) -> bool:
    return bool(state.get("terminated", {}).get("reason") == "Unknown")


def _time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
