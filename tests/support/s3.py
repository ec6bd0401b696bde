"""SeaweedFS on the bridge of real-node.sh's cluster."""

import json
import os
import subprocess
import urllib.error
import urllib.request

from tests.support.requirements import require_programs
from workers.sandbox.processes import Process

HOST = "10.88.0.1"
ENDPOINT = f"http://{HOST}:8333"
PASSWORD = "s3cret-Of-ada"


class Store:
    """`ada` may do anything, `reader` only read, and anyone may read the bucket `open`."""

    def __init__(self, folder):
        weed, self._rclone = require_programs("weed", "rclone")
        identities = [
            {"name": name, "actions": actions}
            | {"credentials": [{"accessKey": name, "secretKey": PASSWORD}]}
            for name, actions in (("ada", ["Admin"]), ("reader", ["Read", "List"]))
        ]
        identities.append({"name": "anonymous", "actions": ["Read:open", "List:open"]})
        folder.mkdir()
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        options = f"-ip={HOST} -dir={folder} -s3 -s3.config={folder}/s3.json -volume.max=50"
        options += " -master.volumeSizeLimitMB=16 -master.telemetry=false -master.peers=none"
        # Its sockets have fixed names in /tmp, so it gets a /tmp of its own.
        apart = 'exec 3<"$0"; mount -t tmpfs tmpfs /tmp && exec /proc/self/fd/3 server "$@"'
        argv = ["unshare", "--mount", "sh", "-c", apart, weed, *options.split()]
        self.server = Process(argv, env={"PATH": os.defpath}, cwd=folder, log=folder / "log")

    def answers(self):
        try:
            return urllib.request.urlopen(f"{ENDPOINT}/healthz", timeout=5).status == 200
        except urllib.error.URLError:
            return False

    def rclone(self, *words):
        options = f"--s3-provider=Other --s3-endpoint={ENDPOINT} --s3-access-key-id=ada"
        options += f" --s3-secret-access-key={PASSWORD} --config=/dev/null"
        argv = [self._rclone, *options.split(), *words]
        return subprocess.run(argv, env={}, check=True, stdout=subprocess.PIPE, text=True).stdout

    def read(self, path):
        return self.rclone("cat", f":s3:{path}")
