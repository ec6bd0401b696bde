"""Runs the other tests of this folder against a real kubelet, in one throwaway cluster.

REAL_NODE_PYTEST_ARGS goes to the inner pytest: for example `-k memory -x`.
"""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.requirements import require_programs, unavailable
from workers.sandbox.processes import Process

HERE = Path(__file__).parent
SCRIPT = HERE.parent / "support" / "real-node.sh"
KUBERNETES = "etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl"
SECONDS = 600


def require_a_machine_for_containers() -> None:
    if os.geteuid() != 0:
        unavailable("real containers need root")
    tools = ["containerd", "ctr", "runc", "busybox", "ip", "openssl", "unshare"]
    for program in [*tools, "/usr/lib/cni/bridge", "/usr/bin/python3", "/usr/bin/fusermount3"]:
        if not shutil.which(program):
            unavailable(f"real containers need {program}; .ci/run names the Debian packages")
    if not Path("/sys/fs/cgroup/memory").is_dir():
        unavailable("real-node.sh needs cgroup v1 or hybrid")
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        unavailable("real containers need the right to make namespaces")


@pytest.mark.timeout(SECONDS + 300)
def test_everything_that_needs_a_real_kubelet(tmp_path: Path) -> None:
    require_a_machine_for_containers()
    # Fetched now, because there is no network inside.
    require_programs("redis-server", "weed", "helm")
    programs = tmp_path / "bin"
    programs.mkdir()
    for path in require_programs(*KUBERNETES.split(), "rclone"):
        (programs / path.name).symlink_to(path)

    inner = [sys.executable, "-m", "pytest", HERE, "-v", "-p", "no:cacheprovider"]
    inner += [f"--basetemp={tmp_path / 'inner'}"]
    inner += shlex.split(os.environ.get("REAL_NODE_PYTEST_ARGS", ""))
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    report = tmp_path / "report"
    run = Process(["bash", SCRIPT, programs, *inner], env=env, cwd=HERE.parents[1], log=report)
    try:
        with suppress(subprocess.TimeoutExpired):
            run.wait(SECONDS)
    finally:
        run.stop(grace=30)  # the script removes its cgroups when asked to end
    print(report.read_text(errors="replace"))
    if code := run.wait():
        pytest.fail(f"real-node.sh ended with {code}; the inner report follows", pytrace=False)
