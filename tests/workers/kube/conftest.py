import pytest

from tests.support.authority import Authority
from tests.support.clusters import ClusterView
from tests.support.kubeconfigs import Kubeconfigs
from workers.sandbox.control_plane import ControlPlane
from workers.sandbox.folders import private_folder


@pytest.fixture
def configs(tmp_path):
    return Kubeconfigs(tmp_path)


@pytest.fixture(scope="session")
def authority():
    return Authority("clients")


@pytest.fixture(scope="session")
def own_cluster(server_programs, authority):
    """A cluster that trusts `authority`'s client certificates, and that tests may restart."""
    with private_folder() as folder:
        (folder / "clients.crt").write_text(authority.pem)
        with ControlPlane("own", folder, ["--client-ca-file=clients.crt"]) as plane:
            cluster = ClusterView(plane.name, plane.kubeconfig, plane.rest)
            cluster.plane = plane
            yield cluster
