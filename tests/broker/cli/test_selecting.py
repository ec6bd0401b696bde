"""Commands on real Redis, with the ledger driven by the test."""

import pytest
from click.testing import CliRunner

from broker import InvalidInput
from broker.cli import main
from workers.ledger.jobs import JobsRequest


def ids(jobs):
    return [job["id"] for job in jobs]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["wait"], "Give ids"),
        (["cancel"], "Give ids"),
        (["retry"], "Give ids"),
        (["cancel", "abcd", "--group", "g"], "not both"),
        (["cancel", "--state", "queued", "--group", ""], "it is empty"),
        (["retry", "--state", "faild"], "Did you mean failed"),
        (["jobs", "--csv", "--json"], "not both"),
        (["events", "--no-ack"], "need --consumer-group"),
        (["events", "--consumer-group", "g", "--job", "abcd"], "its own position"),
        (["events", "--consumer-group", "g", "--ack", "1-0", "-f"], "reads no events"),
        (["events", "--consumer-group", "g", "--ack", "x"], "not an event's id"),
    ],
)
def test_bad_usage(cli, args, words):
    done = CliRunner().invoke(main, args, env=cli.env)
    assert (done.exit_code, done.stdout) == (2, "")
    assert words in done.stderr


async def test_an_unset_variable_does_not_select_every_jobs_events(backend, cli):
    await backend.queued({})
    done = CliRunner().invoke(main, ["events", "--job", ""], env=cli.env)
    assert (done.exit_code, done.stdout) == (1, "")


@pytest.mark.parametrize("command", ["cancel", "retry", "reprioritize --priority 1", "requeue"])
def test_selecting_nothing_to_change_is_said_alike(cli, command):
    done = CliRunner().invoke(main, [*command.split(), "--group", "typo"], env=cli.env)
    assert (done.exit_code, done.stdout) == (0, "")
    assert done.stderr == f"No jobs of ada match, so there is nothing to {command.split()[0]}.\n"


async def test_a_job_in_place_of_its_id_is_explained(backend):
    with pytest.raises(InvalidInput, match=r"job\.id"):
        await backend.bob.wait(await backend.bob.submit({}))


async def test_a_timeout_is_written_as_in_a_job_file(backend, cli):
    [job_id] = await backend.queued({})
    done = CliRunner().invoke(main, ["wait", job_id, "--timeout", "0m0.01s"], env=cli.env)
    assert done.exit_code == 4


async def test_cancel_selects_ones_own_jobs_and_wait_everyones(backend, cli):
    bobs = (await backend.bob.submit({"group": "g"})).id
    mine, other = await backend.queued({"group": "g"}, {"group": "h"})
    assert ids(cli.json("cancel", "--group", "g")) == [mine]
    await backend.drain()
    assert await backend.states(mine, other, bobs) == ["cancelled", "queued", "queued"]
    assert "nothing to cancel" in cli.run("cancel", "--group", "g").stderr
    assert set(ids(cli.json("wait", "--group", "g", "--timeout", "0", code=4))) == {mine, bobs}
    assert ids(cli.json("wait", "--group", "g", "--owner", "ada", code=1)) == [mine]
    assert "No jobs match" in cli.run("wait", "--group", "typo", code=1).stderr


async def test_retry_selects_what_did_not_succeed(backend, cli):
    bobs = (await backend.bob.submit({"group": "g", "name": "bobs"})).id
    await backend.drain()
    await backend.ledger.cancel(JobsRequest("bob", [bobs]))
    good, bad, _ = await backend.queued(
        *({"group": "g", "name": n} for n in ("good", "bad", "live"))
    )
    east = await backend.context()
    await east.claim(2)
    await east.end(good)
    await east.end(bad, "failed")

    [again] = cli.json("retry", "--group", "g")
    assert (again["name"], again["group"], again["new"]) == ("bad", "g", True)
    assert "Retried 0 jobs; 1 had a retry already" in cli.run("retry", bad[:8]).stderr
    assert [job["name"] for job in cli.json("retry", "--state", "succeeded")] == ["good"]
    [taken] = cli.json("retry", "--owner", "bob")
    assert (taken["name"], taken["owner"]) == ("bobs", "ada")


async def test_latest_counts_the_retry_in_place_of_the_failure(backend, cli):
    good, bad = await backend.queued({"group": "g"}, {"group": "g", "run": "old"})
    east = await backend.context()
    await east.claim(2)
    await east.end(good)
    await east.end(bad, "failed")
    assert "runs the old code" in cli.run("retry", "--memory", "64", "--", bad).stderr
    await backend.drain()
    [second] = await east.claim()
    await east.end(second, "failed")
    assert "old code" not in cli.run("retry", "--group", "g", "--", "new --fixed").stderr
    await backend.drain()
    [third] = await east.claim()
    await east.end(third)
    spec = (await backend.ada.status(third)).spec
    assert (spec["run"], "memory" in spec["resources"]) == ("new --fixed", True)

    def ids(*args):
        return [job["id"] for job in cli.json(*args)]

    assert ids("jobs", "--group", "g") == [good, bad, second, third]
    assert ids("jobs", "--group", "g", "--latest", "--state", "failed") == []
    assert ids("wait", "--group", "g", "--latest") == [good, third]
    assert ids("wait", bad, "--latest") == ids("jobs", bad, "--latest") == [third]
    assert CliRunner().invoke(main, ["wait", "--group", "g"], env=cli.env).exit_code == 1


async def test_events_are_printed_until_acknowledged(backend, cli):
    await backend.queued({}, {})
    group = ("events", "--consumer-group", "billing")
    first, second = cli.json(*group, "--no-ack")
    assert cli.json(*group, "--ack", first["id"]) == []
    assert cli.json(*group) == [second]
    assert cli.json(*group) == []
    _, kept = await backend.queued({}, {})
    await backend.redis.xtrim(backend.keys.events, 1, approximate=False)
    assert "CursorExpired" in cli.run(*group, code=1).stderr
    assert [event["job_id"] for event in cli.json(*group, "--skip-expired")] == [kept]


async def test_render_needs_a_context_that_is_ready(backend, cli):
    east = await backend.context()
    await east.record.set_status(ready=False, message="its API server is down", gpus=None)
    done = CliRunner().invoke(main, ["render", "--", "true"], env=cli.env)
    assert (done.exit_code, done.stdout) == (3, "")
    assert "east: its API server is down" in done.stderr
