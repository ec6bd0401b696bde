"""The real `helm`, with a home of its own."""

import json
import subprocess

from tests.support.checkout import ROOT
from tests.support.requirements import require_programs

CHART = ROOT / "deploy" / "chart"


class Helm:
    def __init__(self, folder, kubeconfig):
        [self.program] = require_programs("helm")
        self.environment = {"HOME": str(folder), "KUBECONFIG": str(kubeconfig)}

    def run(self, *arguments, values=None):
        return subprocess.run(
            [self.program, *arguments, *(["--values", "-"] if values is not None else [])],
            input=json.dumps(values),
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=150,
        )

    def install(self, namespace, values, *more):
        """Or upgrades. The release is called `broker`."""
        done = self.run(
            "upgrade", "--install", "broker", CHART, "--namespace", namespace, *more, values=values
        )
        assert done.returncode == 0, done.stderr
        return done
