import shutil
import subprocess

import pytest

from tests.support.requirements import unavailable


@pytest.fixture
def promtool():
    program = shutil.which("promtool") or unavailable("promtool is not on PATH")

    def run(*arguments, stdin=""):
        done = subprocess.run([program, *arguments], input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run
