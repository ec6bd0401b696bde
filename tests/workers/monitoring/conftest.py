import shutil
import subprocess

import pytest

from tests.ledger.bench import Bench
from tests.support.requirements import unavailable


@pytest.fixture
async def bench(redis_url, prefix):
    async with Bench(redis_url, prefix) as opened:
        yield opened


@pytest.fixture
def promtool():
    program = shutil.which("promtool") or unavailable("promtool is not on PATH")

    def run(*arguments, stdin=""):
        done = subprocess.run([program, *arguments], input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run
