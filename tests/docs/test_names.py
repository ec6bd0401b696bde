"""The manual lists every reason that the code can give, and every key that it can write."""

import re

from tests.support.checkout import ROOT
from workers.monitoring.reasons import ATTEMPTS, JOBS

REASONS = (ROOT / "docs/reference/reasons.md").read_text()
LUA = sorted((ROOT / "workers/ledger/lua").rglob("*.lua"))
STORE = [f for name in ("store", "query", "submit") for f in (ROOT / "broker" / name).glob("*.py")]

# These give no reasons, and are full of other words with capitals.
APART = {"admin", "cli", "kube", "monitoring", "sandbox"}
# Kubernetes' own words, which the code reads or writes in manifests.
OTHER_WORDS = """
All AlreadyExists Always Bidirectional Conflict ContainerCannotRun ContainerCreating
ContainerStatusUnknown Created Default DisruptionTarget DoesNotExist Exists Failed FailedScheduling
False Gt In Ingress Killing Lt Memory Neuron Never NoExecute NoSchedule NotIn Opaque Other Pod
PodInitializing PodScheduled PreemptionByScheduler PreferNoSchedule ReadWriteOnce Ready Running
ScheduleAnyway Secret Service Started Strict Succeeded True Unconfined Unhealthy Warning
PostStartHookError ErrImageNeverPull Pulled SignatureValidationFailed TerminationTarget Unknown
CrashLoopBackOff
"""
# Put together from a kind of object or an error's class, or named by Kubernetes alone.
NOT_SPELT = {"Refused", "KeyConflict", "ErrImagePull", "ImagePullBackOff", "Pulling"}
NOT_SPELT |= {"CreateContainerConfigError", "UnexpectedAdmissionError"}
WORD = "(?:[A-Z][a-z]+)+|OOMKilled"


def test_the_manual_has_every_reason_and_no_other():
    workers = ROOT / "workers"
    files = [f for f in workers.rglob("*.py") if f.relative_to(workers).parts[0] not in APART]
    code = "".join(each.read_text() for each in (*files, *LUA, *STORE))
    # A class's name in quotes is a type.
    types = set(re.findall(r'(?:->|[a-z]:) "(\w+)"', code))
    quoted = {word for _, word in re.findall(rf"""(["'])({WORD})\1""", code)}
    given = quoted - types - set(OTHER_WORDS.split())
    listed = set(re.findall(f"`({WORD})`", REASONS))
    assert given | NOT_SPELT == listed


def test_the_metrics_tell_every_ending_apart():
    endings = set(re.findall(f"`({WORD})`", REASONS.partition("## Why a job waits")[0]))
    assert endings | {""} == {
        each for known in (*ATTEMPTS.values(), *JOBS.values()) for each in known
    }


def test_the_key_table_has_every_key_and_no_other():
    lua = "".join(each.read_text() for each in LUA)
    python = (ROOT / "broker/store/keys.py").read_text()
    used = {*re.findall(r"\bkey\('([a-z-]+)'", lua), *re.findall(r"prefix}:([a-z-]+)", python)}
    layout = (ROOT / "docs/internals/redis-layout.md").read_text()
    names = "".join(re.findall(r"^\| (`.*?) \| [a-z ]+ \|", layout, re.MULTILINE))
    assert used == set(re.findall(r"`([a-z-]+)[`:]", names))
