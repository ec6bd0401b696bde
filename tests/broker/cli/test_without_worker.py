"""Against real Redis, where jobs stay `submitted`."""

import json
import os
import pty
import signal

JOB_KEYS = {
    *("id", "name", "owner", "key", "group", "params", "state", "reason", "message"),
    *("context", "attempt", "exit_code", "result", "stale"),
}


def names(jobs):
    return [job["name"] for job in jobs]


def test_a_submitted_job_is_listed_and_explained(cli):
    [job] = cli.submit({"name": "a", "run": "echo hi"})
    assert job.keys() >= JOB_KEYS
    assert (job["state"], job["owner"], job["attempt"]) == ("submitted", "ada", 0)
    assert [each["id"] for each in cli.json("jobs")] == [job["id"]]
    assert cli.json("status", job["id"][:8])[0]["spec"] == {"name": "a", "run": "echo hi"}
    shown = cli.run("status", job["id"]).stdout
    assert "No worker has taken the job yet" in shown
    assert "run: echo hi" in shown


def test_jobs_are_everyones_unless_selected(cli):
    cli.submit({"name": "a", "group": "g"})
    cli.submit({"name": "b"}, BROKER_USER="bo")
    assert names(cli.json("jobs", "--state", "Submitted,queued")) == ["a", "b"]
    assert names(cli.json("jobs", "--owner", "bo")) == ["b"]
    assert names(cli.json("jobs", "--group", "g")) == ["a"]
    assert cli.run("jobs", "--context", "east").stderr == "No jobs match.\n"


def test_the_table_shows_the_newest_and_json_shows_all(cli):
    cli.submit(*({"name": f"n{n}"} for n in range(1200)))
    table = cli.run("jobs")
    shown = [line.split()[1] for line in table.stdout.splitlines()]
    assert shown == ["NAME", *(f"n{n}" for n in range(1100, 1200))]
    assert "100 of the jobs" in table.stderr
    assert len(cli.json("jobs")) == 1200


def test_the_table_tells_the_jobs_of_a_sweep_apart(cli):
    cli.submit({"matrix": {"LR": ["0.1", "9" * 1000]}})
    heading, short, long = cli.run("jobs").stdout.splitlines()
    assert (heading.split()[-1], short.split()[-1]) == ("NOTE", "LR=0.1")
    assert long.endswith("9...")


def test_one_bad_job_sends_none(cli):
    cli.submit(*[{"run": "a"}] * 1200, {"rnu": "a"}, code=2)
    assert cli.json("jobs") == []


def test_a_key_gives_the_same_job_or_a_conflict(cli):
    cli.submit({"key": "k", "run": "a"})
    again = cli.run("submit", "-", stdin="[{key: k, run: a}, {run: b}]")
    assert again.stderr == "Submitted 2 jobs: 1 new, 1 already known by key.\n"
    assert "KeyConflict" in cli.run("submit", "-", stdin="{key: k, run: b}", code=1).stderr


def test_the_redis_url_goes_before_or_after_the_command(offline, redis_url, prefix):
    wrong = offline.env["BROKER_REDIS_URL"]
    for args in (
        ["--redis-url", redis_url, "jobs"],
        ["--redis-url", wrong, "jobs", "--redis-url", redis_url],
    ):
        assert offline.run(*args, BROKER_PREFIX=prefix).stderr == "There are no jobs.\n"


def test_no_context_is_said_on_stderr(cli):
    for args in (["gpus"], ["gpus", "--nodes", "--json"], ["contexts"]):
        done = cli.run(*args)
        assert done.stdout == ""
        assert done.stderr.startswith("No context is registered.")
    cli.run("secret", "create", "s", "--inline", "A=b", code=3)


def test_an_unknown_job_is_exit_code_1(cli):
    for command in ("status", "wait", "cancel"):
        assert "abcdef" in cli.run(command, "abcdef", code=1).stderr


def test_a_timeout_prints_the_jobs_as_they_stand(cli):
    [job] = cli.submit({"run": "a"}, flags=["--wait", "--timeout", "0.1"], code=4)
    assert job["state"] == "submitted"


def test_users_text_is_not_markup_or_control_codes(cli):
    [job] = cli.submit({"name": "[red]a\x9b\u202e", "run": "\x1b[2J\x07\r"})
    for args in (["jobs"], ["status", job["id"]], ["status", job["id"], "--json"]):
        shown = cli.run(*args).stdout
        assert "[red]a" in shown
        assert shown.replace("\n", "").isprintable()
    assert "\\x1b[2J" in cli.run("submit", "-", stdin='{"\\u001b[2J": 1}', code=2).stderr


def test_a_reader_that_leaves_early_does_not_halve_a_submission(cli):
    (cli.folder / "many.jsonl").write_text('{"run": "a"}\n' * 3000)
    with cli.start("submit", "--json", "many.jsonl") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read().endswith("Submitted 3,000 jobs.\n")
        assert process.wait() == 141
    assert len(cli.json("jobs")) == 3000


def test_ctrl_c_leaves_the_jobs_and_says_so(cli):
    [job] = cli.submit({"run": "a"})
    with cli.start("wait", job["id"], "--json") as process:
        assert "the jobs wait for a worker" in process.stderr.readline()
        assert process.stderr.readline() == "0/1 ended: 1 submitted\n"
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate()
    assert process.returncode == 130
    assert errors.startswith("Interrupted. The jobs go on")
    assert json.loads(output)["id"] == job["id"]


def test_progress_is_live_on_a_terminal(cli):
    [job] = cli.submit({"run": "a"})
    cli.env["TERM"] = "xterm"
    screen, terminal = pty.openpty()
    with cli.start("wait", job["id"], stderr=terminal) as process:
        os.close(terminal)
        seen = b""
        while b"1 submitted" not in seen:
            seen += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert job["id"] in process.communicate()[0]
    os.close(screen)
    assert b"\x1b[" in seen
