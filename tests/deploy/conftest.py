import pytest

from tests.deploy.stack import Stack


@pytest.fixture
def stack(tmp_path):
    """Its administrator's kubeconfig is `admin` in its folder, for the test to write."""
    made = Stack(tmp_path, tmp_path / "admin")
    yield made
    made.down()
