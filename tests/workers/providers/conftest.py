from tests.workers.manifests.conftest import inputs  # noqa: F401 (a fixture)
