"""The rules of the tests themselves, and the helpers that could fail without a sign."""

import os
import re
import signal
import subprocess

import pytest

from tests.support import forking
from tests.support.checkout import ROOT
from tests.support.shell import path_with_broker
from tests.support.waiting import eventually
from workers.sandbox.control_plane import ControlPlane
from workers.sandbox.errors import SandboxError


def imports_in(folder):
    return {
        (str(path.relative_to(ROOT)), module)
        for path in (ROOT / folder).rglob("*.py")
        for module in re.findall(r"^ *(?:from|import) ([\w.]+)", path.read_text(), re.MULTILINE)
    }


def test_a_fast_test_cannot_start_a_control_plane(tmp_path):
    with pytest.raises(SandboxError, match="must ask for the fixture server_programs"):
        ControlPlane("east", tmp_path).start()


def test_a_cluster_gives_its_test_the_marker(cluster, request):
    assert request.node.get_closest_marker("control_plane")


def test_nothing_is_imported_from_a_test_or_a_conftest():
    forbidden = re.compile(r"tests\.(.*\.)?(test_\w+|conftest)$")
    assert {each for each in imports_in("tests") if forbidden.match(each[1])} == set()


def test_the_benchmarks_import_nothing_from_the_tests():
    assert {each for each in imports_in("benchmarks") if each[1].startswith("tests")} == set()


def test_no_folder_of_tests_is_a_package():
    """With an __init__.py, tests/broker or tests/workers could be imported as the real one."""
    assert list((ROOT / "tests").rglob("__init__.py")) == []


def test_a_forked_broker_has_its_own_variables_folder_and_streams(tmp_path):
    """The plugin is found in the working folder, as it is by `python -m broker`."""
    (plugin := tmp_path / "probe-1.dist-info").mkdir()
    (plugin / "METADATA").write_text("Name: probe\nVersion: 1\n")
    (plugin / "entry_points.txt").write_text("[broker.commands]\nprobe = probe:probe\n")
    (tmp_path / "probe.py").write_text(
        "import click, os, sys\n"
        "@click.command()\n"
        "def probe():\n"
        "    print(input(), os.environ['WORD'], 'tests.support.preload' in sys.modules)\n"
        "    print('said', file=sys.stderr)\n"
        "    sys.exit(7)\n"
    )
    env = os.environ | {"WORD": "set"}
    done = forking.run(["probe"], env, stdin="read\n", cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (7, "read set True\n", "said\n")
    anew = forking.run(["probe"], env | {"TZ": "Asia/Tokyo"}, stdin="read\n", cwd=tmp_path)
    assert (anew.returncode, anew.stdout) == (7, "read set False\n")

    options = {"cwd": tmp_path, "env": env | {"PATH": path_with_broker()}, "text": True}
    script = "echo piped | broker probe 2>&1; echo $?"
    said = subprocess.check_output(["sh", "-c", script], **options)
    assert sorted(said.splitlines()) == ["7", "piped set True", "said"]


def test_a_forked_broker_can_be_waited_for_and_killed(redis_url, prefix, tmp_path):
    env = os.environ | {"BROKER_REDIS_URL": redis_url, "BROKER_PREFIX": prefix}
    log = tmp_path / "log"
    process = forking.start(["events", "--follow"], env, stdout=log, stderr=log)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.1)
    process.kill()
    assert eventually(process.poll) == -signal.SIGKILL
