"""These tests run inside `real-node.sh`, which tests/support/real_node.py starts for them."""

import os
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.clusters import RealNode
from tests.support.real_data import ODD
from tests.support.real_node import INSIDE
from tests.support.s3 import Store
from tests.support.waiting import eventually
from workers.sandbox.rest import Rest


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    is_entrance = collection_path.name == "test_enter.py"
    return True if is_entrance == INSIDE else None


@pytest.fixture(scope="session")
def real_node(tmp_path_factory) -> RealNode:
    """Shared, and rid of pods only between files, so tell yours apart by name or label.

    Its calls are the administrator's, but its `kubeconfig` is the one that `broker kubeconfig`
    prints. So every worker here has only the permissions that are listed.
    """
    if not INSIDE:
        pytest.skip("runs inside real-node.sh: name only tests of tests/real_node")
    path = Path(os.environ["KUBECONFIG"])
    config = yaml.safe_load(path.read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
    tls.load_cert_chain(user["client-certificate"], user["client-key"])
    generated = tmp_path_factory.mktemp("account") / "kubeconfig"
    generated.write_bytes(subprocess.check_output([sys.executable, "-m", "broker", "kubeconfig"]))
    return RealNode(
        config["current-context"],
        generated,
        Rest(cluster["server"], tls),
        node=os.environ["REAL_NODE_NAME"],
        image=os.environ["REAL_NODE_IMAGE"],
    )


@pytest.fixture(scope="module", autouse=True)
def _no_pods_of_earlier_files(request):
    """A test's worker is killed as it ends, perhaps before it has lifted its last finalizer."""
    if INSIDE:
        eventually(request.getfixturevalue("real_node").remove_pods)


@pytest.fixture(scope="session", autouse=True)
def starting_store(request):
    """SeaweedFS takes no writes for its first 15 s, so it starts before the first test."""
    if not any("store" in test.fixturenames for test in request.session.items) or not INSIDE:
        yield None
        return
    store = Store(Path("/var/lib/seaweedfs"))  # /var/lib is this cluster's own
    yield store
    store.server.kill()


@pytest.fixture
def store(starting_store, tmp_path):
    files = {"data/set/a/b": "deep", f"data/{ODD}/c": "odd", "open/free": "free"}
    for path, text in files.items():
        (tmp_path / "seed" / path).parent.mkdir(parents=True)
        (tmp_path / "seed" / path).write_text(text)
    starting_store.server.wait_until(starting_store.answers, "SeaweedFS")
    starting_store.rclone("copy", tmp_path / "seed", ":s3:")
    return starting_store
