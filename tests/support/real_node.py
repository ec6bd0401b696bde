"""Running pytest inside `real-node.sh`, which gives it a cluster with a real kubelet."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.checkout import ROOT
from tests.support.requirements import require_programs, unavailable

INSIDE = "REAL_NODE_NAME" in os.environ

_SCRIPT = Path(__file__).with_name("real-node.sh")
_KUBERNETES = "etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl"


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    """A run of nothing but tests/real_node starts again inside, with the same arguments."""
    paths = [Path(each.partition("::")[0]).resolve() for each in config.args]
    wanted = all(
        p.is_relative_to(ROOT / "tests/real_node") and p.stem != "test_enter" for p in paths
    )
    if INSIDE or not wanted or config.option.help or config.option.collectonly:
        return None
    with tempfile.TemporaryDirectory() as folder:
        try:
            command = command_line(Path(folder), config.invocation_params.args)
        except (pytest.skip.Exception, pytest.fail.Exception) as lack:
            raise pytest.UsageError(lack.msg) from None
        with subprocess.Popen(command) as script:
            # Ctrl-C reaches the script too, which then needs time to remove its cgroups.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            return script.wait()


def command_line(folder: Path, arguments) -> list[str]:
    """It runs pytest inside. `folder` gets links to the cluster's programs."""
    _require_a_machine_for_containers()
    # Fetched now, because there is no network inside.
    require_programs("redis-server", "weed", "helm")
    for path in require_programs(*_KUBERNETES.split(), "rclone"):
        (folder / path.name).symlink_to(path)
    words = ["bash", _SCRIPT, folder, sys.executable, "-m", "pytest", *arguments]
    return [str(word) for word in words]


def _require_a_machine_for_containers() -> None:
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
