"""What all tests share."""

import gc

# A test process has a large heap of modules and tests, which Python would walk far too often.
gc.set_threshold(50_000)

pytest_plugins = [
    "tests.support.fixtures",
    "tests.support.git_server",
    "tests.support.real_node",
    "tests.support.tiers",
]


def pytest_collection_finish():
    gc.freeze()
