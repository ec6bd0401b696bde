"""One set of rules in Redis: which file wins, who counts as removed, and who signed a change."""

import asyncio
import json
import os
import time

import pytest
from structlog.testing import capture_logs

from broker import AsyncClient
from broker.errors import NotFound, Refused
from broker.model.signing import public_key_of
from broker.store.signing_key import KeyFile
from workers.admin.apply_rules import apply_rules
from workers.admin.check_workers import policy_findings
from workers.admin.config_file import read_settings
from workers.config.policy import Policy
from workers.config.settings import Settings
from workers.intake.shared_queue import shared_dispatcher
from workers.ledger.roster import RunningWorker
from workers.ledger.rules import Revision, RulesLedger
from workers.runtime.rules_sync import RulesSync

KEY = {"public_keys": ["ed25519:A6EHv/POEL4dcN0Y50vAmWfk1jCbpQ1fHdyGZBJVMbg="]}


@pytest.fixture
def ledger(backend):
    return RulesLedger(backend.scripts)


@pytest.fixture
def start(ledger, tmp_path):
    async def started(file=None, age=0):
        path = None
        if file is not None:
            (tmp_path / "workers.yaml").write_text(json.dumps(file))
            path = str(tmp_path / "workers.yaml")
            os.utime(path, (time.time() - age,) * 2)
        sync = RulesSync(ledger, read_settings(path), path)
        await sync.refresh()
        return sync

    return started


def limit(gpus):
    return {"owners": {"ada": KEY | {"max_gpus": gpus}}}


def limit_in(sync):
    return sync.live.current.owner("ada").max_gpus


async def test_a_changed_file_wins_and_no_other_file_weakens_the_rules(start, ledger):
    first = await start(limit(8))
    assert limit_in(await start(limit(4))) == 4
    await first.refresh()
    assert limit_in(first) == 4
    for file, age in [
        (None, 0),
        ({"lease": 3}, 0),
        (limit(8), 0),
        (limit(64), 3600),
        ({"owners": {"ada": {"max_gpus": 64}}}, 0),
        ({"owners": {}}, 0),
    ]:
        sync = await start(file, age)
        assert (limit_in(sync), sync.live.current.requires_signatures) == (4, True)
    assert await ledger.number() == 2

    partial = await start({"scheduling": {"min_runtime": "1m"}, "lease": 3})
    current = partial.live.current
    assert (limit_in(partial), current.scheduling.min_runtime, current.lease) == (4, 60, 3)


async def test_a_reload_survives_a_bad_file_and_signals_a_change(start, tmp_path):
    sync, changes = await start(limit(8)), []
    with sync.live.changed.connected(lambda: changes.append(limit_in(sync))):
        for text in ("owners: [", json.dumps(limit(2)), json.dumps(limit(2))):
            (tmp_path / "workers.yaml").write_text(text)
            sync.reload()
            await sync.refresh()
    assert changes == [2]


async def test_rules_that_redis_lost_are_stored_again(start, backend):
    await start(limit(8))
    older = await backend.redis.hgetall(backend.keys.rules)
    sync = await start(limit(4))
    for stored in (older, None):
        await backend.redis.delete(backend.keys.rules)
        if stored:
            await backend.redis.hset(backend.keys.rules, mapping=stored)
        await sync.refresh()
        assert limit_in(sync) == limit_in(await start()) == 4


async def test_rules_of_a_newer_release_are_never_replaced_by_defaults(start, backend):
    sync = await start(limit(8))
    await backend.redis.hset(backend.keys.rules, mapping={"revision": 2, "json": '{"new": 1}'})
    await sync.refresh()
    assert limit_in(sync) == 8
    with pytest.raises(Refused, match="does not know"):
        await start()


async def test_applying_shows_the_difference_and_signatures_go_off_only_on_request(ledger, backend):
    await apply_rules(ledger, Settings(**limit(8)), "me", KEY["public_keys"][0])
    new = Settings(**limit(4), teams={"vision": {"guaranteed": {"h100": 2}}})
    dry = await apply_rules(ledger, new, "me", dry_run=True)
    assert dry.changes == [
        "~ owners.ada.max_gpus: 8 -> 4",
        '+ teams.vision: {"guaranteed":{"H100":2}}',
    ]
    assert await ledger.number() == 1
    assert [(await apply_rules(ledger, new, "me")).stored for _ in range(2)] == [True, False]
    with pytest.raises(Refused, match="--allow-unsigned"):
        await apply_rules(ledger, Settings(), "me")
    await apply_rules(ledger, Settings(), "me", allow_unsigned=True)
    assert not await ledger.store(Revision(2), Revision(3))
    events = await backend.events("config.applied")
    assert [(each.revision, each.signer) for each in events] == [(1, "ada"), (2, None), (3, None)]


@pytest.mark.parametrize(
    ("revisions", "removed"),
    [
        ([{"ada": {"max_gpus": 1}}, {}], {"ada"}),
        ([{"ada": {}}, {}, {"bob": {}}], {"ada"}),
        ([{"ada": {}}, {}, {"ada": {}}], set()),
        ([{"ada": {}, "*": {}}, {"*": {}}], set()),
        ([{"ada": KEY, "*": KEY}, {"*": KEY}], {"ada"}),
        ([{"*": {"max_gpus": 1}}, {}], set()),
        ([{"*": KEY, "bob": KEY}, {"bob": KEY}], {"ada", "eve"}),
    ],
)
async def test_who_counts_as_removed(ledger, start, revisions, removed):
    for owners in revisions:
        await apply_rules(ledger, Settings(owners=owners), "me")
    settings = (await start()).live.current
    assert set(filter(settings.is_removed, ("ada", "bob", "eve"))) == removed


async def test_a_change_names_the_admin_who_signed_it(backend, start, tmp_path):
    keys = {name: [public_key_of(KeyFile(tmp_path / name).create())] for name in ("ada", "root")}
    owners = {name: {"public_keys": keys[name], "admin": name == "root"} for name in keys}
    dispatcher = shared_dispatcher(backend.scripts, (await start({"owners": owners})).live)
    ada, root = (
        AsyncClient(backend.url, owner="ada", prefix=backend.prefix, signing_key=tmp_path / name)
        for name in keys
    )
    await backend.context()
    with capture_logs() as lines:
        async with ada, root, backend.serving(dispatcher.dispatch):
            job = await ada.submit({"run": "true"})
            await root.cancel(job.id)
            with pytest.raises(NotFound):
                await root.cancel("0" * len(job.id))
    queued, cancelled = await backend.events("job.")
    assert (queued.signer, cancelled.signer) == ("ada", "root")
    assert cancelled.message == "cancelled by root (for ada)"
    changes = [(e["action"], e["signer"], e["jobs"]) for e in lines if e["event"] == "change"]
    assert changes == [("launch", "ada", [job.id]), ("cancel", "root", [job.id])]


async def test_a_wait_ends_though_the_refused_command_is_still_on_the_queue(backend, start):
    dispatch = shared_dispatcher(backend.scripts, (await start(limit(1))).live).dispatch

    async def linger(entry):
        await dispatch(entry)
        await asyncio.Event().wait()

    job = await backend.ada.submit({"run": "true"})
    async with backend.serving(linger):
        with pytest.raises(Refused, match="must be signed"):
            await backend.ada.wait(job.id, 5)


def test_the_worker_whose_policy_differs_is_named():
    lax = RunningWorker("a:1", ["east"], {"privileged": True})
    workers = [lax, RunningWorker("b:1", ["east"], {}), RunningWorker("c:1", ["west"], {})]
    [finding] = policy_findings(workers, None)
    assert "a:1 (east) differs from that of worker b:1 in: privileged" in finding.problem
    assert len(policy_findings(workers, Policy(privileged=True))) == 2
    assert not policy_findings([lax], Policy(privileged=True))
