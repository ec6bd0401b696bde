"""compose.yaml with no container engine: its own command lines, run as processes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.checkout import ROOT
from tests.support.requirements import require_programs
from tests.support.waiting import eventually
from workers.sandbox.ports import ReservedPort
from workers.sandbox.processes import Process


class Stack:
    """A copy of the checkout's deployment files, and a shell in it."""

    def __init__(self, folder, kubeconfig):
        self.folder = folder
        shutil.copytree(ROOT / "deploy", folder / "deploy")
        shutil.copy(ROOT / "compose.yaml", folder)
        self.ports = {each: ReservedPort() for each in (6379, 9464, 8470)}
        self.processes = {}
        programs = require_programs("redis-server", "docker-compose", "helm", "kubectl")
        (tools := folder / "bin").mkdir()
        for each in (*programs, programs[0].with_name("redis-cli")):
            (tools / each.name).symlink_to(each)
        self.base = {
            "PATH": os.pathsep.join([str(tools), str(Path(sys.executable).parent), os.defpath]),
            "PYTHONPATH": str(ROOT),
            "HOME": str(folder),
        }
        self.environment = self.base | {
            "KUBECONFIG": str(kubeconfig),
            "REDIS_PORT": self.port(6379),
            "BROKER_USER": "ada",
        }

    def port(self, usual):
        return str(self.ports[usual].number)

    def shell(self, script, code=0, **environment):
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=self.folder,
            env=self.environment | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def services(self, options=""):
        done = self.shell(f"docker-compose {options} config --format json")
        assert not done.stderr
        return json.loads(done.stdout)["services"]

    def up(self, services, *names):
        """In this order, each once the one before is healthy."""
        for name in names:
            self._start(name, services[name])

    def down(self):
        for name, process in reversed(self.processes.items()):
            process.kill()
            print(f"--- {name}\n{self.log(name)[-4000:]}")
        self.processes.clear()

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def _start(self, name, service):
        def here(text):
            """What a container's mounts and network would make of it."""
            for mount in service.get("volumes", ()):
                if mount["type"] == "bind":
                    text = text.replace(mount["target"], mount["source"])
            text = text.replace("@redis:6379", f"@127.0.0.1:{self.port(6379)}")
            for usual in (9464, 8470):
                for host in ("0.0.0.0", "127.0.0.1"):
                    if f"{host}:{usual}" in text:
                        return text.replace(f"{host}:{usual}", f"127.0.0.1:{self.port(usual)}")
            return self.port(6379) if text == "6379" else text

        command = [here(each) for each in service["command"]]
        if "build" in service:
            command.insert(0, "broker")  # the image's ENTRYPOINT
        else:
            command += ["--bind", "127.0.0.1", "--port", self.port(6379)]
        variables = self.base | {key: here(each) for key, each in service["environment"].items()}
        (home := self.folder / name).mkdir(exist_ok=True)
        process = Process(
            ["env", *command], env=variables, cwd=home, log=self.folder / f"{name}.log"
        )
        self.processes[name] = process

        def healthy():
            assert process.running, self.log(name)
            check = [here(each) for each in service["healthcheck"]["test"][1:]]
            return not subprocess.run(check, env=variables, capture_output=True).returncode

        if "healthcheck" in service:
            # Each check costs a process, so the first waits until it may well pass.
            signs = ("Ready to accept", '"serving"')
            eventually(lambda: not process.running or any(s in self.log(name) for s in signs), 60)
            eventually(healthy, 60)
