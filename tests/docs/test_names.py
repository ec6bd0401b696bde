"""The manual lists every reason that the code can give, and every key that it can write."""

import re

from broker.model.reasons import Reason
from tests.support.checkout import ROOT
from workers.monitoring.reasons import ATTEMPTS, JOBS

REASONS = (ROOT / "docs/reference/reasons.md").read_text()
LUA = sorted((ROOT / "workers/ledger/lua").rglob("*.lua"))
STORE = [f for name in ("store", "query", "submit") for f in (ROOT / "broker" / name).glob("*.py")]

WORD = "(?:[A-Z][a-z]+)+|OOMKilled"


def test_the_manual_has_every_reason_and_no_other():
    assert set(Reason) == set(re.findall(f"`({WORD})`", REASONS))


def test_the_scripts_give_only_known_reasons():
    lua = "".join(each.read_text() for each in LUA)
    assert set(re.findall(f"'({WORD})'", lua)) <= {*Reason, "Other"}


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
