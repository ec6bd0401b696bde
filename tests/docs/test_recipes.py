"""The manual's recipes, run as they stand against one worker."""

import http.client
import re
import sys
from contextlib import closing, suppress

import pytest

from tests.support.checkout import blocks
from tests.support.shell import path_with_broker
from tests.support.terminal import Terminal
from tests.support.waiting import eventually
from workers.sandbox.ports import ReservedPort


@pytest.fixture
def cli(installation, cluster, tmp_path):
    cluster.add_node("node")
    installation.start_worker(cluster)
    (tmp_path / "home").mkdir()
    return Terminal(tmp_path / "home", installation.environment())


def follow(cli, page):
    return cli.shell("".join(blocks(f"docs/{page}.md", "sh")))


def test_outputs_and_a_sweep_to_its_best_model(cli):
    follow(cli, "jobs/outputs")
    assert (cli.folder / "loss.svg").read_text() == "curve\n"
    said = follow(cli, "jobs/sweeps").stdout
    assert re.search(r"LR +result.loss\n.* 0.001 +0.001\n", said)
    assert (cli.folder / "best.pt").read_text() == "weights for 0.001\n"
    assert len(list(cli.folder.glob("runs/LR=*/model.pt"))) == 3


def test_a_nightly_pipeline_is_safe_to_repeat(cli):
    assert "3 new" in follow(cli, "jobs/pipelines").stderr
    assert re.search(r'"result":\{"loss":0.25}}]\nweights', cli.run("logs", "evaluate").stdout)
    assert cli.json("status", "alert")[0]["reason"] == "Skipped"
    assert "0 new" in follow(cli, "jobs/pipelines").stderr


def test_slurms_habits_and_a_shell(cli):
    follow(cli, "start/slurm")
    first, second = cli.json("wait", "--owner", "ada")
    assert cli.json("status", second["id"])[0]["spec"]["after"] == [first["id"]]
    assert follow(cli, "jobs/interactive").stdout == "hello from east\n"
    for flags, cause in ((["--gpus", "H100:1"], "H100"), (["--context", "eats"], "mean east")):
        warning = cli.run("submit", *flags, "--", "true").stderr.partition("no context can run")[2]
        assert cause in warning


def test_functions_and_optuna(cli):
    (cli.folder / "example.py").write_text("\n".join(blocks("docs/jobs/functions.md", "python")))
    best, found = cli.shell(f"{sys.executable} example.py").stdout.splitlines()
    assert best.startswith("{'rate': 0.01,") and found.startswith("{'rate': ")


def test_a_notebook_is_reached_and_its_work_is_kept(cli, tmp_path):
    """A web server stands in for Jupyter, which is too large to install for this."""
    jupyter = tmp_path / "jupyter"
    jupyter.write_text(
        f'#!/bin/sh\necho work > "$7/a"\nexec {sys.executable} -m http.server $5 -b 127.0.0.1'
    )
    jupyter.chmod(0o755)
    reserved = ReservedPort()
    port, path = reserved.number, path_with_broker(f"{tmp_path}:/usr/bin:/bin")
    [notebook] = blocks("docs/jobs/interactive.md", "yaml")
    cli.run("submit", "-", "--env", f"PORT={port}", "--env", f"PATH={path}", stdin=notebook)
    with cli.start("port-forward", "--wait", "notebook", f":{port}") as forward:
        address = forward.stdout.readline().split()[1]

        def fetched():
            with suppress(OSError), closing(http.client.HTTPConnection(address)) as connection:
                connection.request("GET", "/notebooks/a")
                return connection.getresponse().read()

        assert eventually(fetched) == b"work\n"
    cli.shell("broker cancel notebook; ! broker wait notebook; broker cp notebook:notebooks .")
    assert (cli.folder / "notebooks/a").read_text() == "work\n"
