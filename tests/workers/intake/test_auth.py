"""Forged, replayed and honest commands, on a real Redis."""

import time
from dataclasses import replace

import pytest

from broker import AsyncClient
from broker.errors import Refused
from broker.model.commands import Command
from broker.model.signing import Route, public_key_of
from broker.store.signing_key import KeyFile
from tests.support.backend import Backend, payload
from workers.config.live import LiveSettings
from workers.config.settings import Settings
from workers.intake.shared_queue import shared_dispatcher


class ContextConfig(Backend):
    def __init__(self, url, prefix, folder):
        super().__init__(url, prefix)
        self.folder = folder
        self.key = {name: KeyFile(folder / name).create() for name in ("ada", "bob", "root", "any")}
        public = {name: [public_key_of(key)] for name, key in self.key.items()}
        owners = {
            "ada": {"public_keys": public["ada"]},
            "bob": {"public_keys": public["any"] + public["bob"]},
            "root": {"public_keys": public["root"], "admin": True},
            "keyless": {"admin": True},
            "*": {"public_keys": public["any"]},
        }
        self.take = shared_dispatcher(self.scripts, LiveSettings(Settings(owners=owners))).dispatch
        self.route = Route(prefix, "", "launch")

    def client(self, owner, key):
        return AsyncClient(self.url, owner=owner, prefix=self.prefix, signing_key=self.folder / key)

    def launch(self, key="ada", route=None, **changes):
        fields = {"id": "c1", "owner": "ada", "time": int(time.time()), "body": '{"jobs":[{}]}'}
        return (route or self.route).sign(Command(version=1, **fields | changes), self.key[key])

    async def outcome(self, *commands):
        """The new events: a refusal's reason, or else the type."""
        before = len(await self.events())
        for command in commands:
            await self.push(payload("launch", command.model_dump()))
        await self.drain(self.take)
        new = (await self.events())[before:]
        return [each.reason or each.type for each in new if each.type != "job.rejected"]


@pytest.fixture
async def site(redis_url, prefix, tmp_path):
    async with ContextConfig(redis_url, prefix, tmp_path) as started:
        yield started


async def test_a_forgery_neither_acts_nor_uses_up_the_id_nor_answers(site):
    honest = site.launch()
    changes = [
        {"signature": None},
        {"signature": "é!"},
        {"signature": ""},
        {"id": "c2"},
        {"owner": "bob"},
        {"time": honest.time + 1},
        {"time": honest.time + 0.5},
        {"body": '{"jobs":[{},{}]}'},
    ]
    routes = [{"prefix": "other"}, {"context": "east"}, {"function": "cancel"}]
    forged = [honest.model_copy(update=each) for each in changes]
    forged += [site.launch(route=replace(site.route, **each)) for each in routes]
    forged += [site.launch("bob"), site.launch("any"), site.launch("any", owner="keyless")]
    assert await site.outcome(*forged) == ["Unauthenticated"] * len(forged)
    assert not await site.redis.exists(site.keys.handled)
    assert await site.outcome(site.launch("bob", owner="bob", body="")) == ["InvalidCommand"]
    assert not await site.redis.exists(site.keys.reply(site.route.reply_id(honest)))
    assert await site.outcome(honest, honest) == ["job.queued"]


async def test_who_may_sign_for_whom(site):
    pairs = [("bob", "bob"), ("any", "eve"), ("root", "ada"), ("root", "keyless")]
    commands = [site.launch(key, owner=owner) for key, owner in pairs]
    assert await site.outcome(*commands) == ["job.queued"] * 4


async def test_a_replay_does_nothing_after_its_id_is_trimmed(site):
    now = int(time.time())
    plain, fast = site.launch(), site.launch(id="fast", time=now + 3600)
    far = site.launch(id="far", time=now + 2 * 86400)
    assert await site.outcome(plain, fast) == ["job.queued"] * 2
    assert await site.outcome(far) == ["InvalidCommand"]
    await site.redis.hset(site.keys.meta, "forgotten", now + 600)
    await site.redis.zremrangebyscore(site.keys.handled, 0, now + 600)
    assert await site.redis.zrange(site.keys.handled, 0, -1) == ["fast:ada", "far:ada"]
    assert await site.outcome(plain, fast, far) == ["InvalidCommand"]
    assert await site.outcome(site.launch(id="edge", time=now + 600)) == ["InvalidCommand"]


async def test_only_its_owner_or_an_admin_cancels_a_job(site):
    async with site.client("ada", "ada") as ada:
        job = await ada.submit({"run": "true"})
        assert (await ada.status(job.id)).state == "submitted"
    for owner, key, state in [
        ("bob", "bob", "queued"),
        ("root", "bob", "queued"),
        ("root", "root", "cancelled"),
    ]:
        async with site.client(owner, key) as client:
            await client.cancel(job.id)
        await site.drain(site.take)
        assert await site.states(job.id) == [state]


@pytest.mark.parametrize(("owner", "cause"), [("ada", "matches no key"), ("keyless", "no key for")])
async def test_the_wrong_key_ends_a_wait(site, owner, cause):
    async with site.client(owner, "bob") as client:
        job = await client.submit({"run": "true"})
        async with site.serving(site.take):
            with pytest.raises(Refused, match=cause):
                await client.wait(job.id, 20)
