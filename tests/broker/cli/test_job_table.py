"""The table of `broker jobs`."""

import asyncio
import json

from rich.cells import cell_len


async def table(cli, *flags):
    done = await asyncio.to_thread(cli.run, "jobs", *flags)
    assert max(map(cell_len, done.stdout.splitlines()), default=0) <= 100
    return [line.split() for line in done.stdout.splitlines()], done.stderr


async def test_a_long_queue_hides_neither_running_nor_ended_jobs(cli, backend):
    east = await backend.context()
    job = {"name": "微調整" * 20, "resources": {"accelerators": "L4:2"}, "num_nodes": 3}
    ids = await backend.queued(*[job | {"params": {"A": "x" * 90}}] * 123)
    await east.claim(3)
    await east.end(ids[0], "failed")
    await backend.bob.submit({})
    (head, *rows), note = await table(cli)
    assert head == ["ID", "NAME", "OWNER", "STATE", "GPUS", "AGE", "NOTE"]
    assert [row[0] for row in (*rows[:2], rows[-1])] == [ids[n][:8] for n in (1, 2, 0)]
    assert (len(rows), "3xL4:2" in rows[2], "Use --json" in note) == (100, True, True)
    assert "bob" in rows[-2] and "bob" not in str(await table(cli, "--mine"))
    assert [each["id"] for each in cli.json("jobs", "--mine")] == ids


async def test_a_group_shows_what_differs_and_sorts_by_it(cli, backend):
    east = await backend.context()
    results = [{"loss": 10}, {"loss": None}, {"loss": 9.5, "val": {"acc": 1 / 3}}, {"loss": 1e-3}]
    ids = await backend.queued(*({"group": "g", "params": {"LR": n, "SAME": 1}} for n in range(4)))
    await east.claim(4)
    for job_id, result in zip(ids, results, strict=True):
        await east.end(job_id, result=json.dumps(result))
    (head, *rows), _ = await table(cli, "--group", "g", "--sort", "result.loss")
    assert head == ["ID", "STATE", "AGE", "LR", "result.loss", "result.val.acc"]
    assert [row[3:] for row in rows] == [
        ["3", "0.001", "-"],
        ["2", "9.5", "0.333333"],
        ["0", "10", "-"],
        ["1", "-", "-"],
    ]
    assert cli.json("jobs", "--sort=-result.loss")[0]["id"] == ids[0]
    assert "has a value for result.los" in (await table(cli, "--sort", "result.los"))[1]
    assert "result.loss" in cli.run("jobs", "--sort", "loss", code=2).stderr


async def test_a_name_will_do_for_an_id_if_it_is_unique(cli, backend):
    only, *_ = await backend.queued({"name": "face"}, {"name": "twin"}, {"name": "twin"})
    others = await backend.bob.submit({"name": "theirs"})
    assert [cli.json("status", name)[0]["id"] for name in ("face", "theirs")] == [only, others.id]
    assert "Several jobs" in cli.run("status", "twin", code=2).stderr
    assert "give its id" in cli.run("cancel", "theirs", code=1).stderr


def test_watching_prints_the_table_again_when_it_changes(cli):
    cli.submit({"name": "first"})
    with cli.start("jobs", "--watch") as watching:
        assert "first" in watching.stdout.readline() + watching.stdout.readline()
        cli.submit({"name": "second"})
        assert "second" in "".join(watching.stdout.readline() for _ in range(3))
