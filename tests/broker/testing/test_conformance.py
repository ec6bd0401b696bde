"""What a service sees. Each test runs on a FakeBroker's fakeredis, and on a real Redis."""

import threading

import pytest

from broker import InvalidInput, KeyConflict, NotFound, Refused
from broker.testing import FakeBroker
from tests.support.waiting import eventually

RULES = {"owners": {"shop": {"may_act_for": ["shop/*", "root"]}, "root": {"admin": True}}}
ENDINGS = ["job.succeeded", "job.failed", "job.cancelled", "job.rejected"]


@pytest.fixture(params=["fakeredis", "redis"])
def fake(request, prefix):
    url = request.getfixturevalue("redis_url") if request.param == "redis" else None
    with FakeBroker(RULES, url=url, prefix=prefix) as started:
        yield started


@pytest.fixture
def shop(fake):
    return fake.client("shop")


def test_a_job_fails_is_evicted_and_succeeds(fake, shop):
    _, job = shop.submit_many([{"retries": 1, "resources": {"accelerators": "L4:2"}}] * 2)
    assert fake.start(job.id).state == "running"
    assert fake.fail(job.id, 3, log="no data").reason == "Backoff"
    assert fake.evict(job.id).state == "queued"
    threading.Thread(target=fake.finish, args=(job.id, {"loss": 0.5})).start()
    assert ((done := shop.wait(job.id, 30)).result, done.attempt) == ({"loss": 0.5}, 3)
    tries = ["job.queued", "job.starting", "job.running"] * 3
    assert [each.type for each in shop.events(job=job.id)] == [*tries, "job.succeeded"]
    assert [line.text for line in shop.logs(job.id, attempt=1)] == ["no data"]
    assert shop.status(job.id).attempts[0].accelerators == "L4:2"
    with pytest.raises(Refused, match="It is succeeded"):
        fake.start(job.id)


def test_keys_dependencies_caps_secrets_and_cancelling(fake, shop):
    capped = {"group": "g", "max_parallel": 1}
    first, second, last = shop.submit_many(
        [capped | {"name": "a", "key": "k"}, capped, {"after": ["a"]}], confirm=True
    )
    assert (shop.find("k").id, shop.find("k", params={"N": 1})) == (first.id, None)
    with pytest.raises(KeyConflict):
        shop.submit({"key": "k"})
    with pytest.raises(Refused, match="max_parallel"):
        fake.start(second.id)
    fake.fail(first.id)
    assert shop.status(last.id).reason == "DependencyFailed"
    fake.start(second.id)
    shop.cancel(second.id)
    assert shop.wait(second.id, 30).state == "cancelled"
    assert shop.create_secret("db", {"A": "1"}, owner="shop/1")[0].status == "stored"
    assert ([each.keys for each in shop.secrets(owner="shop/1")], shop.secrets()) == ([["A"]], [])
    assert shop.delete_secret("db", owner="shop/1")[0].status == "deleted"


def test_a_service_acts_for_its_own_users_and_for_nobody_else(fake, shop):
    job = shop.submit({"key": "k"}, owner="shop/1", confirm=True)
    assert (job.owner, job.actor, job.state) == ("shop/1", "shop", "queued")
    assert shop.find("k", owner="shop/1").id == job.id
    assert shop.cancel(job.id).state == "cancelled"
    assert {(e.owner, e.actor) for e in shop.events(job=job.id)} == {("shop/1", "shop")}
    assert shop.retry(job.id, owner="shop/1").owner == "shop/1"
    others = fake.client("ada").submit({})
    with pytest.raises(Refused, match="does not belong to shop"):
        shop.cancel(others.id)
    for sender, owner in (("shop", "ada"), ("shop", "root"), ("ada", "shop/1")):
        with pytest.raises(Refused, match=f"{sender} may not act for {owner}"):
            fake.client(sender).submit({}, owner=owner, confirm=True)
    with pytest.raises(InvalidInput):
        shop.submit({}, owner="")


def test_each_job_of_a_refused_launch_gets_an_ending_and_leaves_its_key_free(fake, shop):
    specs = [{"key": "k", "group": "g", "tags": {"order": 1}}, {"name": "plain"}]
    sent = shop.submit_many(specs, owner="ada")
    events = eventually(lambda: list(shop.events(types=ENDINGS)))
    assert [(e.job_id, e.state, e.reason, e.seq, e.group, e.tags) for e in events] == [
        (sent[0].id, "rejected", "Unauthenticated", 0, "g", {"order": "1"}),
        (sent[1].id, "rejected", "Unauthenticated", 0, None, {}),
    ]
    assert [each.type for each in shop.events(job=sent[1].id)] == ["job.rejected"]
    assert fake.client("ada").submit(specs[0], confirm=True).state == "queued"
    with pytest.raises(NotFound) as caught:
        shop.set_max_parallel("absent", 1)
    assert isinstance(caught.value, Refused)


def test_tags_select_jobs_events_and_usage(fake, shop):
    gpu = {"resources": {"accelerators": "L4:1"}}
    tags = [{"order": 1, "kind": "a"}, {"order": 1, "kind": "a"}, {"order": 2, "kind": "a"}]
    sent = shop.submit_many(gpu | {"tags": each} for each in tags)
    assert sent[2].tags == {"order": "2", "kind": "a"}
    fake.finish(sent[2].id)
    assert [job.id for job in shop.jobs(tags={"order": 1, "kind": "a"})] == [j.id for j in sent[:2]]
    assert {each.job_id for each in shop.events(tags={"order": "2"})} == {sent[2].id}
    [used], [all_used] = shop.usage(tags={"order": 2}), shop.usage()
    assert used.gpu_hours == pytest.approx(all_used.gpu_hours, abs=2e-3 / 3600)
    assert shop.usage(tags={"order": 1}) == []


async def test_a_consumer_hears_only_what_matters_and_takes_over_from_a_dead_one(fake, shop):
    def end(owner, group):
        return fake.finish(shop.submit({"group": group}, owner=owner).id).id

    wanted = {"owner": "shop/*", "group": "g", "types": ENDINGS}
    end("shop/1", "g")
    assert list(shop.consume("billing", from_now=True, **wanted)) == []
    ids = [end("shop/1", "g"), end("shop", "g"), end("shop/2", "h"), end("shop/2", "g")]
    taken = [each.job_id for each in shop.consume("billing", consumer="dies", **wanted)]
    assert taken == [ids[0], ids[3]] == [each.job_id for each in shop.events(**wanted)][1:]
    assert list(shop.consume(group="billing", consumer="lives")) == []
    async with fake.async_client("shop") as client:
        events = client.consume("billing", consumer="lives", follow=True, claim_after=0.2)
        claimed = [await anext(events), await anext(events)]
        assert [each.job_id for each in claimed] == taken
        await client.ack("billing", *claimed)
    assert list(shop.consume("billing", consumer="dies")) == []
    with pytest.raises(InvalidInput, match=r"job\.succeeded"):
        shop.events(types=["succeeded"])
