"""Other installs of kube-broker. Each is made on first use, and shared."""

import pytest

from tests.compat.installs import Install, clone
from tests.support.checkout import ROOT
from tests.support.versions import NEWEST_PYTHON, RELEASE_1, fetch

TEST_TOOLS = (
    "fakeredis",
    "hypothesis",
    "jsonschema",
    "numpy",
    "pytest",
    "pytest-asyncio",
    "pytest-timeout",
)


@pytest.fixture(scope="session")
def release_1_source(tmp_path_factory):
    return clone(RELEASE_1, tmp_path_factory.mktemp("release-1-source"))


@pytest.fixture(scope="session")
def release_1(release_1_source, tmp_path_factory):
    """Its client and its worker, with the libraries that it was released with."""
    pins = release_1_source / "constraints.txt"
    install = Install(tmp_path_factory.mktemp("release-1"))
    return install.add("--constraint", pins, f"{release_1_source}[worker]")


@pytest.fixture(scope="session")
def lowest(tmp_path_factory):
    """The lowest version of each library that pyproject.toml allows."""
    install = Install(tmp_path_factory.mktemp("lowest"))
    return install.add("--resolution", "lowest-direct", f"{ROOT}[worker]").add(*TEST_TOOLS)


@pytest.fixture(scope="session")
def newest_worker(tmp_path_factory):
    """The newest Python, and the newest libraries that a worker can have."""
    install = Install(tmp_path_factory.mktemp("newest-worker"), fetch("python", NEWEST_PYTHON))
    return install.add(f"{ROOT}[worker]")


@pytest.fixture(scope="session")
def newest_client(tmp_path_factory):
    """The same with the newest redis-py, which a client gets. arq keeps it from a worker."""
    install = Install(tmp_path_factory.mktemp("newest-client"), fetch("python", NEWEST_PYTHON))
    # The tests of the client run parts of a worker in their own process.
    return install.add(f"{ROOT}[worker]", *TEST_TOOLS).add("--upgrade", "redis[hiredis]")
