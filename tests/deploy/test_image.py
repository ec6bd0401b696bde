"""The real Dockerfile, and then the chart with that image in a cluster that has only IPv6."""

import os
from contextlib import ExitStack

import pytest

from tests.support.checkout import ROOT
from tests.support.image import build_image
from tests.support.real_node import command_line
from workers.sandbox.processes import Process

INNER = ROOT / "tests/real_node/with_our_image.py"


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_image_is_built_and_runs_jobs_from_the_chart(tmp_path):
    command = command_line(tmp_path, [INNER, "-p", "no:cacheprovider", f"--basetemp={tmp_path}/in"])
    archive, report = build_image(tmp_path), tmp_path / "report"
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    env |= {"REAL_NODE_IPV6": "1", "REAL_NODE_ARCHIVE": str(archive)}
    with ExitStack() as afterwards:
        afterwards.callback(archive.unlink)
        run = Process(command, env=env, cwd=ROOT, log=report)
        afterwards.callback(run.stop, grace=30)  # The script removes its cgroups when asked to end.
        assert run.wait(600) == 0, report.read_text(errors="replace")
