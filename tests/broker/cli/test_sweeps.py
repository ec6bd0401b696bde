import os
import pty
import re
from contextlib import suppress

import pytest

from broker.model.matrix import MAX_COMBINATIONS, MAX_JOBS
from tests.support.checkout import ROOT


def dry(terminal, *args, **options):
    return terminal.json("submit", "--dry-run", *args, **options)


def test_options_override_alternatives_and_fill_variables(offline, write):
    write(".env", "A=file\nB=file\n")
    job = """
resources:
  any_of: [{accelerators: "H100:8", infra: k8s/west, cpus: 2}, {accelerators: "A100:8"}]
envs: {A: null, B: null, C: null}
matrix: {D: [1, 2]}
"""
    flags = "--gpus L4:1 --context east --memory 8 --image python:3.12 --num-nodes 2 --name n"
    flags += " --group g --key k --priority -1 --env B=b=c --env-file .env --env C --env D=3"
    [spec] = dry(offline, "-", *flags.split(), stdin=job, C="mine")
    assert spec.pop("resources") == {
        "accelerators": ["L4:1"],
        "infra": "k8s/east",
        "memory": "8G",
        "image_id": "python:3.12",
        "any_of": [{"cpus": "2"}, {}],
    }
    assert spec.pop("envs") == {"A": "file", "B": "b=c", "C": "mine"}
    assert spec.pop("params") == {"D": "3"}
    assert spec == {"name": "n", "key": "k", "group": "g", "priority": -1, "num_nodes": 2}


@pytest.mark.parametrize(
    ("words", "printed"),
    [
        (["--", "ls", "--json"], '{"command":["ls","--json"]}'),
        (["--", "nvidia-smi"], '{"command":["nvidia-smi"]}'),
        (["--", "ls | wc"], '{"run":"ls | wc"}'),
        (["-", "--", "ls", "a b"], """{"setup":"s","run":"ls 'a b'"}"""),
    ],
)
def test_a_command_needs_no_file(offline, words, printed):
    done = offline.run("submit", "--dry-run", "--json", *words, stdin="setup: s\nrun: r")
    assert done.stdout.strip() == printed


def test_a_folder_is_read_in_sorted_order(offline, write):
    for name in ("b.yaml", "a.YML", ".hidden.yaml", "notes.txt"):
        write(f"jobs/{name}", f"name: {name}")
    assert [job["name"] for job in dry(offline, "jobs")] == ["a.YML", "b.yaml"]


def test_all_errors_come_together_and_nothing_is_sent(cli, write):
    files = write("a.yaml", "run: x"), write("b.yaml", "run: x\nssh: [1]"), write("c.yaml", "r: x")
    rows = write("r.csv", "A,B\n1,2\n3\n")
    done = cli.run("submit", *files, "--rows", rows, "--cpus", "x", "--env", "UNSET_ONE", code=2)
    places = [line.split(": ")[0] for line in done.stderr.splitlines()]
    assert places == ["--cpus", "--env UNSET_ONE", "r.csv:3", "b.yaml:2", "c.yaml:1"]
    assert cli.json("jobs") == []


def test_cloud_fields_give_one_warning_or_a_strict_error(offline, write):
    files = [write(name, "run: x\nresources:\n  disk_tier: best") for name in ("a.yml", "b.yml")]
    assert offline.run("submit", "--dry-run", *files).stderr.count("resources.disk_tier") == 1
    done = offline.run("submit", "--dry-run", "--strict", *files, code=2)
    assert "b.yml:3: resources.disk_tier" in done.stderr


def test_an_extended_sweep_adds_only_what_is_missing(cli, write):
    args = "submit", write("a.yaml", "run: x"), "--rows", "-", "--key", "k"
    assert "2 new, 0 already" in cli.run(*args, stdin="A\n1\n2\n").stderr
    assert "1 new, 2 already" in cli.run(*args, stdin="A\n3\n2\n1\n").stderr
    assert len(cli.json("jobs")) == 3


def test_one_key_for_different_jobs_is_refused(cli):
    done = cli.run("submit", "-", "--key", "k", stdin="[{run: a}, {run: b}]", code=1)
    assert "a key or params of its own" in done.stderr
    assert cli.json("jobs") == []


@pytest.mark.parametrize("job", ["run: |\n  a\n  b\n", "{}"])
def test_a_dry_run_reads_back_the_same(offline, write, job):
    rows = write("r.csv", 'no,B\n010,"é😀 ""x"" \\"\n\x1b[1m,"a\nb"\n')
    printed = offline.run("submit", "--dry-run", write("a.yaml", job), "--rows", rows).stdout
    assert "\x1b" not in printed
    assert dry(offline, "-", stdin=printed) == dry(offline, "a.yaml", "--rows", rows)


def test_a_terminal_shows_a_bar(cli):
    ours, theirs = pty.openpty()
    cli.env["TERM"] = "xterm"
    shown = b""
    with cli.start("submit", "--", "true", stderr=theirs) as process:
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
        assert process.wait() == 0
    os.close(ours)
    assert b"1/1 sent" in shown


def test_the_manuals_examples_run(cli):
    manual = (ROOT / "docs/jobs/submitting.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", manual, re.DOTALL))
    done = cli.shell(script)
    assert "Submitted 6 jobs: 2 new, 4 already known by key." in done.stderr
    assert f"{MAX_COMBINATIONS:,} combinations" in manual
    assert f"{MAX_JOBS:,} jobs" in manual


def test_fit_takes_overrides_and_expands_a_matrix(cli, installation, cluster):
    installation.start_worker(cluster)
    fits = cli.json("fit", "-", "--name", "n", "--env", "B=3", stdin="matrix: {A: [1, 2], B: [1]}")
    assert [(each["name"], each["params"]) for each in fits] == [
        ("n", {"A": "1", "B": "3"}),
        ("n", {"A": "2", "B": "3"}),
    ]
    assert [each["context"] for each in cli.json("fit", "--gpus", "L4:1")] == ["east"]
    assert len(installation.client.fit_many([{"matrix": {"A": [1, 2, 3]}}])) == 3
