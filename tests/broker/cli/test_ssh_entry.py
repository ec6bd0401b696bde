"""What `broker ssh` does with no job. tests/real_node/test_ssh.py has the rest."""

import subprocess

import pytest
from click.testing import CliRunner

from broker.cli import main
from tests.support.ssh_keys import new_key


@pytest.fixture
def broker_ssh(tmp_path):
    env = {"HOME": str(tmp_path), "XDG_CONFIG_HOME": None, "BROKER_SIGNING_KEY": None}
    env |= {"BROKER_REDIS_URL": f"unix://{tmp_path}/no-redis"}
    return lambda *words: CliRunner().invoke(main, ["ssh", *map(str, words)], env=env)


def test_the_entry_is_one_that_ssh_reads(broker_ssh, tmp_path):
    key = new_key(tmp_path / "mine")
    (tmp_path / "config").write_text(broker_ssh("--config", "-i", key).stdout)
    asked = ["ssh", "-G", "-F", tmp_path / "config", "3f9c-1.broker"]
    read = subprocess.run(asked, capture_output=True, text=True, check=True).stdout
    assert f"identityfile {key}\n" in read
    assert f"BROKER_REDIS_URL=unix://{tmp_path}/no-redis " in read
    assert not (tmp_path / ".config").exists()


def test_the_entry_holds_no_password_and_the_key_is_made_once(broker_ssh, tmp_path):
    done = broker_ssh("--config", "--redis-url", f"unix://:hush@{tmp_path}/no-redis")
    assert "hush" not in done.output
    assert "left out" in done.stderr
    key, public = (tmp_path / ".config" / "broker" / name for name in ("ssh-key", "ssh-key.pub"))
    assert key.stat().st_mode & 0o777 == 0o600
    before = key.read_text(), public.read_text()
    public.unlink()
    assert broker_ssh("--config").exit_code == 0
    assert (key.read_text(), public.read_text()) == before


def test_bad_input_is_named(broker_ssh, tmp_path):
    (tmp_path / "swapped.pub").write_text(new_key(tmp_path / "key").read_text())
    for words, said in {
        (): "Give a job's ID",
        ("--config", "-i", tmp_path / "absent"): "absent.pub: cannot read",
        ("--config", "-i", tmp_path / "swapped"): "not an OpenSSH public key",
        ("--proxy", "root@train.broker"): "is not a job's host",
    }.items():
        done = broker_ssh(*words)
        assert (done.exit_code, said in done.stderr) == (2, True), done.output
