"""Paging and filtering, held to what the client lists."""

import pytest

from broker.dashboard import job_table
from broker.dashboard.job_table import ROWS, JobTable
from broker.query.jobs import JobReader
from broker.query.listing import Selector
from broker.store.address import Address
from broker.store.connection import Connection
from tests.support.jobs import job
from tests.support.waiting import eventually


@pytest.fixture
async def pages(installation):
    connection = Connection(Address.resolve(installation.redis_url, installation.prefix), 10)

    async def read(text="", **filters):
        table = JobTable(connection, JobReader(connection), Selector(**filters))
        found = [await table.page(text)]
        while found[-1].older:
            assert len(found) < 100
            found.append(await table.page(text, found[-1].older))
        return found

    yield read
    await connection.close()


def ids(pages):
    return [each.id for page in pages for each in page.jobs]


def sweep(name, count):
    return job(gpus="L4:1", name=name, group=name, matrix={"N": list(range(count))})


async def test_pages_hold_each_job_once(installation, cluster, pages, monkeypatch):
    cluster.add_node("a", gpus=2, agent=False)
    worker = installation.start_worker(cluster)
    ada, bob = installation.client, installation.client_of("bob")
    [first, *_] = ada.submit_many([sweep("Early", 30)])
    eventually(lambda: len(list(ada.jobs(state="starting"))) == 2)
    cancelled = bob.submit_many([sweep("middle", 700)])[::20]
    ada.submit_many([sweep("late", ROWS)])
    eventually(lambda: not list(ada.jobs(state="submitted")))
    bob.cancel_many(each.id for each in cancelled)
    assert worker.stop() == 0
    ada.submit_many([sweep("untaken", 40)])
    bob.submit_many([sweep("untaken", 40)])

    for filters in [
        {},
        {"owner": "ada"},
        {"state": ["cancelled", "starting"]},
        {"state": ["submitted"], "owner": "bob"},
        {"group": "middle", "state": ["cancelled"]},
        {"context": "east", "state": ["starting"]},
    ]:
        listed = [each.id for each in ada.jobs(**filters, newest_first=True)]
        found = await pages(states=filters.pop("state", ()), **filters)
        assert ids(found) == listed != []
        assert {len(page.jobs) for page in found[:-1]} <= {ROWS}
    assert len(await pages(group="late")) == 1
    assert ids(await pages(owner="nobody")) == []
    assert len(ids(await pages("n=699"))) == 1
    assert len(ids(await pages("N=24  LAT"))) == 1
    assert ids(await pages(group="lat")) == ids(await pages(group="late"))
    assert len(by_part := await pages(group="midd")) > 1
    assert ids(by_part) == ids(await pages(group="middle"))
    pinned = ada.submit(job(gpus="L4:1", infra="k8s/west"))
    waiting = ("submitted", "queued")
    assert pinned.id in ids(await pages(context="west", states=waiting))
    assert ids(await pages(context="east", states=waiting)) == ids(await pages(states=waiting))[1:]

    monkeypatch.setattr(job_table, "MAX_SEARCHED", 100)
    stopped, *rest = await pages(" eARL")
    assert (stopped.jobs, 100 <= stopped.searched < 700) == ([], True)
    assert ids(rest) == [each.id for each in ada.jobs(group="Early", newest_first=True)]
    assert [ids([page]) for page in await pages(first.id[:8])] == [[first.id]]
