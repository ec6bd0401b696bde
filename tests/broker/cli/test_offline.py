"""What needs no Redis."""

import re

import pytest
from click.testing import CliRunner

from broker.cli import main
from tests.support.checkout import ROOT


def imported(done):
    return set(re.findall(r"\| +(\w+)", done.stderr))


def test_help_lists_the_plugins_and_imports_nothing_heavy(offline):
    done = offline.run("--help", PYTHONPROFILEIMPORTTIME="1")
    assert "Start Redis, two local clusters" in done.stdout
    assert "click" in imported(done)
    assert not imported(done) & {"pydantic", "redis", "rich", "yaml"}


def test_the_manual_lists_the_commands_as_help_does():
    listed = CliRunner().invoke(main, ["--help"]).stdout.partition("and exit.\n\n")[2]
    tables = (ROOT / "docs/reference/cli.md").read_text().partition("\n## ")[0]
    words = re.findall(r"^(?:(\w.*):$|  ([a-z-]+))", listed, re.MULTILINE)
    assert words == re.findall(r"^\| (?:(\w.*?) \||`([a-z-]+))", tables, re.MULTILINE)
    assert {name for _, name in words} >= {*main.commands, "worker"}
    assert "..." not in listed


def test_json_output_does_not_import_rich(cli):
    args = ("submit", "-", "--wait", "--timeout", "0", "--json")
    done = cli.run(*args, stdin="run: a", code=4, PYTHONPROFILEIMPORTTIME="1")
    assert imported(done) & {"redis", "rich"} == {"redis"}


def test_a_broken_plugin_spoils_only_itself(offline):
    plugin = offline.folder / "extra-1.dist-info"
    plugin.mkdir()
    (plugin / "METADATA").write_text("Name: extra\nVersion: 1\n")
    (plugin / "entry_points.txt").write_text("[broker.commands]\nextra = absent_module:extra\n")
    assert "extra" in offline.run("--help").stdout
    assert "absent_module" in offline.run("extra", "--flag", code=1).stderr


@pytest.mark.parametrize("command", ["", *main.commands, "secret create"])
def test_each_help_has_examples(command):
    assert "Examples:" in CliRunner().invoke(main, [*command.split(), "--help"]).stdout


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_dry_run_prints_what_can_be_submitted_again(offline, flags):
    first = offline.run("submit", "--dry-run", ROOT / "examples/sweep.yaml", *flags).stdout
    assert first.count("Training") == 12
    assert offline.run("submit", "--dry-run", "-", *flags, stdin=first).stdout == first


def test_a_dry_run_prints_nothing_if_any_job_is_wrong(offline):
    done = offline.run("submit", "--dry-run", "-", stdin="- run: a\n- rnu: b", code=2)
    assert done.stdout == ""
    assert done.stderr == "Error: <stdin>:2: rnu: unknown field. Did you mean run?\n"


def test_a_dry_run_finds_a_key_with_two_specs(offline):
    jobs = [{"key": "k", "run": "a"}, {"key": "k", "run": "b"}]
    assert offline.submit(*jobs, flags=["--dry-run"], code=1) == []


@pytest.mark.parametrize(
    "command",
    [
        *("submit -", "jobs", "status abcdef", "wait abcdef", "cancel abcdef"),
        *("events", "gpus", "contexts", "secret create s --inline A=b"),
    ],
)
def test_no_redis_is_one_line_and_exit_code_3(offline, command):
    done = offline.run(*command.split(), "--json", stdin="run: a", code=3)
    assert done.stdout == ""
    assert re.fullmatch("Error: Cannot reach Redis at unix://.*\n", done.stderr)


@pytest.mark.parametrize(
    "command",
    [
        "submit - --timeout 5",
        "wait abcdef --timeout nan",
        "wait abcdef --timeout -1",
        "jobs --state runing",
        "gpus --redis-url=",
    ],
)
def test_bad_usage_is_exit_code_2(offline, command):
    assert "Error: " in offline.run(*command.split(), code=2).stderr


@pytest.mark.parametrize(
    "words",
    [
        "create s --inline hunter2",
        "create s --inline A= hunter2",
        "create s --inline A=b B=hunter2",
        "create s --inline A=b --hunter2",
        "create s --inline hunter2/x==",
        "create s --inline A=hunter2 --inline A=hunter2",
        "create s --kind A=hunter2 --inline A=b",
        "create A=hunter2 --inline A=b",
        "create s A=hunter2",
        "create s --inlin=A=hunter2",
        "A=hunter2",
        "--hunter2",
    ],
)
def test_a_misplaced_secret_is_never_echoed(offline, words):
    done = offline.run("secret", *words.split(), code=2)
    assert "Error: " in done.stderr
    assert "hunter2" not in done.stdout + done.stderr
