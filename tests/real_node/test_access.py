"""exec, cp and port-forward, as a user runs them, into real containers."""

import fcntl
import os
import pty
import random
import re
import select
import signal
import struct
import subprocess
import termios
import urllib.request
from contextlib import contextmanager

import pytest

from broker import Refused
from tests.support.forking import BROKER
from tests.support.jobs import no_pod_is_left
from tests.support.waiting import eventually
from tests.support.workers import Installation

SERVER = "mkdir /tmp/www; cd /tmp/www; exec python3 -m http.server 8000 --bind 127.0.0.1"


class Job:
    """A running job of ada's with two ranks, and a shell that holds only the Redis URL."""

    def __init__(self, installation):
        self.installation, self.client = installation, installation.client
        self.env = installation.environment()
        spec = {"run": SERVER, "num_nodes": 2, "resources": {"cpus": 0.1, "memory": "100Mi"}}
        self.id = installation.until(self.client.submit(spec), state="running").id

    def broker(self, *arguments, stdin=b"", code=0, cwd=None, **env):
        done = subprocess.run(
            [*BROKER, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            env=self.env | env,
            cwd=cwd,
            timeout=90,
        )
        assert b"Traceback" not in done.stderr, done.stderr.decode()
        assert done.returncode == code, done.stderr.decode()
        return done

    @contextmanager
    def start(self, *arguments, **options):
        with subprocess.Popen([*BROKER, *arguments], env=self.env, **options) as process:
            try:
                yield process
            finally:
                process.kill()


@pytest.fixture(scope="module")
def job(redis_url, real_node, tmp_path_factory):
    installation = Installation(redis_url, "access", tmp_path_factory.mktemp("access"))
    settings = {"default_image": real_node.image, "owners": {"root": {"admin": True}}}
    try:
        installation.start_worker(real_node, settings=settings)
        running = Job(installation)
        yield running
        installation.client.cancel(running.id)
        installation.client.wait(running.id, 60)
        no_pod_is_left(real_node)  # or the worker's end would leave one for later tests to find
    finally:
        installation.close()


def test_exec_keeps_the_streams_apart_and_gives_the_exit_code(job):
    data = random.Random(1).randbytes(5_000_000)
    script = 'cat; echo "rank $RANK $1" >&2; exit 7'
    odd = "$(x) 'a' &b=c 🚀"
    command = ["exec", job.id[:8], "--rank", 1, "--", "sh", "-c", script, "sh", odd]
    done = job.broker(*command, stdin=data, code=7)
    assert done.stdout == data
    assert done.stderr.decode() == f"rank 1 {odd}\n"


def test_exec_from_python(job):
    done = job.client.exec(job.id, ["wc", "-c"], stdin=b"four")
    assert (done.exit_code, done.stdout.strip(), done.stderr) == (0, b"4", b"")


def test_what_cannot_be_done_says_why(job):
    assert b"absent" in job.broker("exec", job.id, "--", "absent", code=127).stderr
    assert b"absent" in job.broker("exec", job.id, "-n", "--", "absent", code=1).stderr
    assert b"no rank 2" in job.broker("exec", job.id, "--rank", 2, "--", "true", code=1).stderr
    waiting = job.client.submit({"run": "true", "after": [job.id]})
    assert b"not running" in job.broker("exec", waiting.id, "--", "true", code=1).stderr


def test_only_the_owner_and_admins_get_in(job):
    with pytest.raises(Refused, match="does not belong to bob"):
        job.installation.client_of("bob").exec(job.id, ["touch", "/tmp/bob"])
    refused = job.broker("port-forward", job.id, ":8000", code=1, BROKER_USER="bob")
    assert b"does not belong to bob" in refused.stderr
    admin = job.installation.client_of("root")
    assert admin.exec(job.id, ["test", "-e", "/tmp/bob"]).exit_code == 1


def test_a_terminal_is_resized_and_given_back(job):
    near, far = pty.openpty()
    before, screen = termios.tcgetattr(far), bytearray()

    def resize(rows, columns):
        fcntl.ioctl(near, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def shows(text, typing=b""):
        os.write(near, typing)
        while select.select([near], [], [], 0.1)[0]:
            screen.extend(os.read(near, 4096))
        return text in screen

    resize(30, 100)
    with job.start("exec", job.id, "-it", "--", "sh", stdin=far, stdout=far, stderr=far) as process:
        eventually(lambda: shows(b"# "))
        eventually(lambda: shows(b"30 100", b"stty size\r"))
        resize(40, 120)
        process.send_signal(signal.SIGWINCH)
        eventually(lambda: shows(b"40 120", b"stty size\r"))
        os.write(near, b"python3 -uc 'print(6 * 7); input()'\r")
        eventually(lambda: shows(b"\n42"))
        eventually(lambda: shows(b"KeyboardInterrupt", b"\x03"))
        eventually(lambda: shows(b"never", b"exit 5\r") or process.poll() is not None)
        assert process.wait() == 5
    assert termios.tcgetattr(far) == before
    os.close(near)
    os.close(far)


def test_cp_both_ways(job, tmp_path):
    files = {"big": random.Random(2).randbytes(3_000_000), "sub/-a $b 'c' é": b"odd", "empty": b""}
    for name, content in files.items():
        (path := tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    (tmp_path / "data/link").symlink_to("big")

    job.broker("cp", "data", f"{job.id}:/tmp/in/", cwd=tmp_path)
    job.broker("cp", f"{job.id}:/tmp/in/data", "back", cwd=tmp_path)
    job.broker("cp", "data/big", f"{job.id}:/tmp/renamed", cwd=tmp_path)
    job.broker("cp", f"{job.id}:/tmp/renamed", ".", cwd=tmp_path)
    missing = job.broker("cp", f"{job.id}:/tmp/absent", "nothing", code=1, cwd=tmp_path)

    assert {name: (tmp_path / "back" / name).read_bytes() for name in files} == files
    assert str((tmp_path / "back/link").readlink()) == "big"
    assert (tmp_path / "renamed").read_bytes() == files["big"]
    assert b"/tmp/absent: no such file" in missing.stderr
    assert sorted(each.name for each in tmp_path.iterdir()) == ["back", "data", "renamed"]


def test_port_forward_reaches_a_port_that_listens_on_the_pods_loopback(job):
    data = random.Random(3).randbytes(3_000_000)
    eventually(
        lambda: job.client.exec(job.id, ["nc", "127.0.0.1", "8000", "-e", "true"]).exit_code == 0
    )
    job.client.exec(job.id, ["sh", "-c", "cat > /tmp/www/file"], stdin=data)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with job.start("port-forward", job.id, ":8000", ":9", **options) as process:
        served, shut = (
            re.fullmatch(r"Forwarding (127.0.0.1:\d+) -> \d+\n", process.stdout.readline())[1]
            for _ in range(2)
        )
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with pytest.raises(ConnectionError):
            browser.open(f"http://{shut}/", timeout=30)
        assert "refused" in process.stderr.readline()
        for _ in range(3):
            assert browser.open(f"http://{served}/file", timeout=30).read() == data


def test_a_worker_that_dies_ends_the_command_with_an_error(job, real_node):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with job.start("exec", job.id, "--", "sh", "-c", "echo in; sleep 100", **options) as process:
        assert process.stdout.readline() == b"in\n"
        job.installation.workers[-1].stop()
        assert process.wait(30) == 3
        assert b"The tunnel to the job broke" in process.stderr.read()
    job.installation.start_worker(real_node, settings={"default_image": real_node.image})
    assert job.client.exec(job.id, ["true"]).exit_code == 0
