from tests.ledger.conftest import bench  # noqa: F401
