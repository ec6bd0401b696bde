"""Runs the other tests of this folder, when they are part of a larger run.

They mostly wait for a kubelet, so they are shared out between two throwaway clusters.
"""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.checkout import ROOT
from tests.support.real_node import command_line
from workers.sandbox.processes import Process

HERE = Path(__file__).parent
SECONDS = 900
# The first two need SeaweedFS, which is then started once.
FIRST = [HERE / f"test_{name}.py" for name in ("data", "together", "code", "secrets", "deploy")]
SHARES = {"data": FIRST, "the rest": [HERE, *(f"--ignore={each}" for each in FIRST)]}


@pytest.mark.slow
@pytest.mark.timeout(SECONDS + 300)
@pytest.mark.parametrize("share", SHARES)
def test_everything_that_needs_a_real_kubelet(tmp_path: Path, share: str) -> None:
    options = ["-v", "--durations=0", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'inner'}"]
    command = command_line(tmp_path, [*SHARES[share], *options])
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    report = tmp_path / "report"
    run = Process(command, env=env, cwd=ROOT, log=report)
    try:
        with suppress(subprocess.TimeoutExpired):
            run.wait(SECONDS)
    finally:
        run.stop(grace=30)  # the script removes its cgroups when asked to end
    print(report.read_text(errors="replace"))
    if code := run.wait():
        pytest.fail(f"real-node.sh ended with {code}; the inner report follows", pytrace=False)
