"""A Redis with the users that the manual gives, behind TLS and a unix socket."""

import os
import re
import subprocess

from tests.support.authority import Authority
from tests.support.checkout import ROOT
from workers.sandbox.ports import ReservedPort
from workers.sandbox.redis_server import RedisServer

PREFIX = "team"


def documented_users():
    [script] = re.findall(
        r"```sh\n(.*?)```", (ROOT / "docs/operate/security.md").read_text(), re.DOTALL
    )
    env = {f"{role.upper()}_PASSWORD": f"pw-{role}" for role in ("client", "monitor", "worker")}
    env |= {"BROKER_PREFIX": PREFIX, "PATH": os.environ["PATH"]}
    return subprocess.check_output(["sh", "-c", script], cwd=ROOT, env=env, text=True)


class GuardedRedis:
    def __init__(self, folder):
        self.folder, self.port = folder, ReservedPort()
        authority = Authority("private", bare=True)
        certificate, key = authority.issue("localhost")
        # The default user is how the test sees Redis start, and reads its ACL log.
        users = documented_users().replace("user default off ~* &* +@all", "")
        for name, text in {
            "ca": authority.pem,
            "crt": certificate,
            "key": key,
            "users": users,
        }.items():
            (folder / name).write_text(text)
        options = (
            f"--include users --unixsocket socket --tls-port {self.port.number} "
            "--tls-cert-file crt --tls-key-file key --tls-auth-clients no"
        )
        self.server = RedisServer(folder, options.split())

    def tls(self, role, host="localhost"):
        place = f"{host}:{self.port.number}?ssl_ca_certs={self.folder}/ca"
        return f"rediss://broker-{role}:pw-{role}@{place}"

    def unix(self, role):
        return f"unix://broker-{role}:pw-{role}@{self.folder}/socket"
