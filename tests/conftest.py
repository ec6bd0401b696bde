"""What all tests share."""

import gc

import pytest

# A test process has a large heap of modules and tests, which Python would walk far too often.
gc.set_threshold(50_000)

pytest.register_assert_rewrite("tests.support")

pytest_plugins = [
    "tests.support.fixtures",
    "tests.support.git_server",
    "tests.support.real_node",
    "tests.support.tiers",
]


def pytest_collection_finish():
    gc.freeze()
