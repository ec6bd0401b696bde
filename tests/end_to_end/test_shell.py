"""`broker shell` at a terminal, on the sandbox's nodes."""

import os
import pty
import select
import subprocess
from contextlib import contextmanager

from tests.support.forking import BROKER
from tests.support.jobs import job
from tests.support.waiting import eventually


class Screen:
    def __init__(self, descriptor, process):
        self.text, self.process, self._descriptor = "", process, descriptor

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    def shows(self, text):
        def has_come():
            while select.select([self._descriptor], [], [], 0)[0]:
                self.text += os.read(self._descriptor, 4096).decode()
            return text in self.text

        try:
            eventually(has_come, 40)
        except AssertionError:
            raise AssertionError(f"{text!r} is not in {self.text!r}") from None


@contextmanager
def shell(installation, *arguments):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    command = [*BROKER, "shell", *arguments]
    with subprocess.Popen(command, env=installation.environment(), **streams) as process:
        try:
            yield Screen(ours, process)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_a_shell_waits_is_left_and_joined_and_frees_its_gpu(installation, cluster):
    cluster.add_node("node", gpus=1)
    installation.start_worker(cluster)
    client = installation.client
    busy = client.submit(job(gpus="L4:1"))
    installation.until(busy, state="running")
    with shell(installation, "--gpus", "L4:1") as screen:
        screen.shows("Waiting: east:")
        assert "ada 1" in installation.run("gpus").stdout
        assert busy.id[:8] in installation.run("status", "shell").stdout.split("Who holds")[1]
        client.cancel(busy.id)
        screen.shows("Ctrl-]")
        screen.type("echo 42 >note; echo $((6 * 7))nd\n")
        screen.shows("42nd")
        screen.type("\x1d")
        screen.shows("You have left")
        assert screen.process.wait(30) == 0
    with shell(installation, "shell") as screen:
        screen.shows("Ctrl-]")
        screen.type("exit $(cat note)\n")
        code = screen.process.wait(30)
        screen.shows("")
        assert code == 42, screen.text
    assert client.wait("shell", 30).state == "succeeded"


def test_a_shell_lasts_while_someone_is_attached_and_no_longer(installation, cluster):
    cluster.add_node("node")
    installation.start_worker(cluster)
    with shell(installation, "--idle", "5") as screen:
        screen.shows("Ctrl-]")
        screen.type("sleep 7; echo $((6 * 7))nd\n")
        screen.shows("42nd")
    assert installation.client.wait("shell", 30).state == "succeeded"
    assert "Nobody was attached" in next(installation.client.logs("shell")).text
