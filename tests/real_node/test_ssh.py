"""OpenSSH and rsync into real containers, and between ranks. HOME is a temporary folder."""

import random
import subprocess
import urllib.request

import pytest
from click.testing import CliRunner

from broker.cli import main
from tests.support.owned_objects import SECRETS, objects_of
from tests.support.ssh_keys import new_key
from tests.support.terminal import Terminal
from tests.support.waiting import eventually
from tests.support.workers import Installation

AWKWARD = 'it\'s "a" $(B) `c` \\\nsecond line'
LOCKED_DOWN = {
    "runAsUser": 1000,
    "runAsGroup": 1000,
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
}
# Each rank reaches both, by address and by name, though one is still in its setup.
MEET = """for peer in $SKYPILOT_NODE_IPS rank-1; do ssh -n "$peer" 'echo $RANK'; done >/dev/shm/m
mv /dev/shm/m /dev/shm/met
exec python3 -m http.server 8000"""


def changed(**main):
    return {"kubernetes": {"pod_config": {"spec": {"containers": [main]}}}}


JOBS = {
    "root": {
        "num_nodes": 2,
        "setup": '[ "$RANK" = 0 ] || sleep 1; echo "root:!:1::::::" >/etc/shadow',
        "run": MEET,
        "envs": {"TEXT": AWKWARD},
        "config": changed(workingDir="/tmp"),
    },
    "user": {
        "num_nodes": 2,
        "command": ["sh", "-c", MEET],
        "config": changed(securityContext=LOCKED_DOWN),
    },
    "bare": {"num_nodes": 2, "setup": "rm /usr/sbin/sshd", "run": "echo went on; sleep 600"},
    "nameless": {"run": "sleep 600", "config": changed(securityContext={"runAsUser": 4321})},
    "closed": {"run": "sleep 600", "ssh": False},
}


class Desk(Terminal):
    """A user's shell, with running jobs by name and the printed entry in a file."""

    def tool(self, *words, code=0, stdin=""):
        done = subprocess.run(
            words,
            input=stdin,
            capture_output=True,
            text=True,
            cwd=self.folder,
            env=self.env,
            timeout=20,
        )
        assert done.returncode == code, done.stderr
        return done

    def ssh(self, *words, **options):
        return self.tool("ssh", "-F", "config", *words, **options)


@pytest.fixture(scope="module")
def desk(redis_url, real_node, tmp_path_factory):
    installation = Installation(redis_url, "ssh", tmp_path_factory.mktemp("ssh"))
    client, home = installation.client, installation.folder / 'a 100% "odd" ho\'me'
    home.mkdir()
    env = installation.environment(HOME=str(home), XDG_CONFIG_HOME="", SSH_AUTH_SOCK="")
    desk = Desk(home, env)
    try:
        hasty = {"pod_config": {"spec": {"terminationGracePeriodSeconds": 1}}}
        settings = {"default_image": real_node.image, "kubernetes": hasty}
        installation.start_worker(real_node, settings=settings)
        client.create_secret("hf", {"TOKEN": "hush-hush"})
        common = {"ssh": True, "resources": {"cpus": 0.05, "memory": "100Mi", "ports": 8000}}
        sent = client.submit_many([common | each for each in JOBS.values()])
        (home / "config").write_text(CliRunner().invoke(main, ["ssh", "--config"], env=env).stdout)
        desk.client = client
        desk.ids = {
            name: installation.until(job, state="running").id
            for name, job in zip(JOBS, sent, strict=True)
        }
        yield desk
        assert len(objects_of(real_node, SECRETS)) == 3
        client.cancel_many(desk.ids.values())
        client.wait_many(list(desk.ids.values()), 60)
        eventually(lambda: not objects_of(real_node, SECRETS) and not real_node.pods("broker/job"))
        assert sorted(each.name for each in (home / ".config" / "broker").iterdir()) == [
            "ssh-key",
            "ssh-key.pub",
        ]
        assert not (home / ".ssh").exists()
    finally:
        installation.close()


def test_a_session_has_the_jobs_variables(desk):
    script = 'printf "%s|" "$PWD" "$RANK" "$TOKEN" "$TEXT" "$(cat)"; echo oops >&2; exit 7'
    done = desk.run("ssh", desk.ids["root"][:8], "--rank", "1", "--", script, stdin="in", code=7)
    assert (done.stdout, done.stderr) == (f"/tmp|1|hush-hush|{AWKWARD}|in|", "oops\n")


def test_rsync_and_scp_copy_both_ways(desk):
    data = random.Random(1).randbytes(2_000_000)
    (desk.folder / "sent").write_bytes(data)
    there = f"{desk.ids['root']}.broker:/tmp/a file"
    desk.tool("rsync", "-s", "-e", "ssh -F config", "sent", there)
    desk.tool("scp", "-F", "config", there, "back")
    assert (desk.folder / "back").read_bytes() == data


def test_a_locked_down_job_gives_its_user_a_terminal(desk):
    host = f"{desk.ids['user']}-1.broker"
    typed = 'echo "$(id -un) $RANK $(test -t 0 && echo terminal)"; exit\n'
    assert "user 1 terminal" in desk.ssh("-tt", f"user@{host}", stdin=typed).stdout
    assert "runs as user, not as root" in desk.ssh(host, "true", code=255).stderr


@pytest.mark.parametrize("name", ["root", "user"])
def test_ranks_reach_each_other_with_no_prompt(desk, name):
    job = desk.ids[name]
    for rank in (0, 1):
        met = eventually(
            lambda r=rank: desk.client.exec(job, ["cat", "/dev/shm/met"], rank=r).stdout
        )
        assert met == b"0\n1\n1\n"


def test_another_key_is_turned_away(desk):
    new_key(desk.folder / "other")
    lines = (desk.folder / "config").read_text().splitlines()
    kept = [line for line in lines if "IdentityFile" not in line]
    (desk.folder / "other-config").write_text("\n".join([*kept, "IdentityFile other"]))
    done = desk.tool("ssh", "-F", "other-config", f"{desk.ids['root']}.broker", "true", code=255)
    assert "Permission denied (publickey)" in done.stderr


def test_what_is_missing_is_said(desk):
    eventually(lambda: "went on" in [line.text for line in desk.client.logs(desk.ids["bare"])])
    assert any("has no sshd" in line.text for line in desk.client.logs(desk.ids["bare"]))
    for name, words in {
        "bare": "has no sshd",
        "nameless": "runs as user 4321",
        "closed": "Submit it with `ssh: true`",
    }.items():
        done = CliRunner().invoke(main, ["ssh", desk.ids[name], "--config"], env=desk.env)
        assert (done.exit_code, words in done.stderr) == (1, True), done.output


def test_the_address_in_status_answers(desk):
    [endpoint] = desk.client.status(desk.ids["root"]).endpoints

    def answer():
        try:
            return urllib.request.urlopen(f"http://{endpoint.address}/", timeout=5).status
        except OSError:
            return None

    assert eventually(answer) == 200
