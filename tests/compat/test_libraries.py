"""The client's own tests, at both ends of the range of its libraries."""

import re
import tomllib

import pytest

from tests.compat.installs import Install, run
from tests.support.checkout import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

CLIENT_TESTS = (
    "tests/broker/archive",
    "tests/broker/cli/test_offline.py",
    "tests/broker/client",
    "tests/broker/jobfiles",
    "tests/broker/model",
    "tests/broker/query",
    "tests/broker/store",
    "tests/broker/submit",
    "tests/broker/tunnel",
    "tests/docs/test_job_file_manual.py",
    "tests/deploy/test_redis_users.py::test_tls_checks_the_host_name_and_the_authority",
    "tests/workers/kube/test_connections.py::"
    "test_certificates_without_key_identifiers_are_accepted_as_kubectl_does",
    "tests/workers/kube/test_connections.py::"
    "test_an_intermediate_authority_suffices_and_a_path_prefix_is_kept",
)


def run_client_tests(install):
    options = ["-q", "-x", "-p", "no:cacheprovider", "--basetemp", install.folder / "tests"]
    run(install.python, "-m", "pytest", *options, *CLIENT_TESTS)


def test_the_lowest_libraries(lowest):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in project["dependencies"]:
        name, bound = re.match(r"([\w-]+).*>=([0-9.]+)", requirement).groups()
        assert f"{lowest.version_of(name)}.".startswith(f"{bound}."), name
    run_client_tests(lowest)


def test_the_newest_libraries_on_the_newest_python(newest_client):
    assert int(newest_client.version_of("redis").partition(".")[0]) >= 8
    run_client_tests(newest_client)


def test_the_client_can_be_installed_beside_skypilot(tmp_path):
    Install(tmp_path).add("--dry-run", f"{ROOT}[dashboard]", "skypilot[kubernetes]==0.14.1")
