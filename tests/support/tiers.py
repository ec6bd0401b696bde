"""Sorts the tests into tiers by their fixtures, and holds each test to its tier.

`make test-fast` runs the tests that have none of the markers `control_plane`, `heavy` and `slow`.
`make test` adds the first two kinds, and `make test-all` the third.
"""

import os
import tempfile
from functools import cache
from pathlib import Path

import pytest
from hypothesis import is_hypothesis_test

_MARKER_BY_FIXTURE = {
    "server_programs": "control_plane",
    "browser": "slow",
    "real_node": "slow",
}
# What takes a while to start, and which few tests need, is started in one xdist process only.
_GROUP_BY_FIXTURE = ("browser", "own_cluster", "second_cluster")

_ADVICE = "This test starts a control plane, so it must ask for the fixture server_programs."


@pytest.hookimpl(tryfirst=True)  # before `-m` and xdist read the markers
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture, marker in _MARKER_BY_FIXTURE.items():
            if fixture in item.fixturenames:
                item.add_marker(marker)
        if is_hypothesis_test(item.function):
            item.add_marker("heavy")
        if group := next((each for each in _GROUP_BY_FIXTURE if each in item.fixturenames), None):
            item.add_marker(pytest.mark.xdist_group(group))
    # The slowest go first, so that no process is left to run one alone at the end.
    items.sort(key=_place)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Without a marker, a test, its fixtures and its children find an etcd that refuses to run."""
    with pytest.MonkeyPatch.context() as patch:
        if not _markers(item) & {"control_plane", "slow"}:
            patch.setenv("PATH", _refusing_etcd().name, prepend=os.pathsep)
        return (yield)


def _markers(item):
    return {marker.name for marker in item.iter_markers()}


def _place(item):
    markers = _markers(item)
    return (
        item.path.name != "test_enter.py",
        "slow" not in markers,
        "control_plane" not in markers,
        "xdist_group" not in markers,
        "heavy" not in markers,
    )


@cache
def _refusing_etcd():
    folder = tempfile.TemporaryDirectory()
    program = Path(folder.name, "etcd")
    program.write_text(f"#!/bin/sh\necho '{_ADVICE}'\nexit 1\n")
    program.chmod(0o755)
    return folder
