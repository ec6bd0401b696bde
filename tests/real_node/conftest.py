"""These tests run inside `real-node.sh`, which `test_enter.py` starts once for all of them."""

import os
import ssl
from pathlib import Path

import pytest
import yaml

from tests.support.clusters import RealNode
from workers.sandbox.rest import Rest

_INSIDE = "REAL_NODE_NAME" in os.environ


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    is_entrance = collection_path.name == "test_enter.py"
    return True if is_entrance == _INSIDE else None


@pytest.fixture(scope="session")
def real_node() -> RealNode:
    """Shared and never reset, so tell your pods apart by name or label."""
    if not _INSIDE:
        pytest.skip("runs inside real-node.sh: use `pytest tests/real_node`")
    path = Path(os.environ["KUBECONFIG"])
    config = yaml.safe_load(path.read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
    tls.load_cert_chain(user["client-certificate"], user["client-key"])
    return RealNode(
        config["current-context"],
        path,
        Rest(cluster["server"], tls),
        node=os.environ["REAL_NODE_NAME"],
        image=os.environ["REAL_NODE_IMAGE"],
    )
