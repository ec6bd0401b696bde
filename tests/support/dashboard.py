"""`broker dashboard` as a real process, on a free port of loopback."""

import json
import re
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from tests.support import forking
from tests.support.forking import BROKER
from tests.support.waiting import eventually


class Dashboard:
    def __init__(self, port: int, log: Path):
        self.port, self.log = port, log
        self.url = f"http://127.0.0.1:{port}/"

    def get(self, path="", headers=None, method="GET"):
        """The status, headers and text."""
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request(method, f"/{path}", headers=headers or {})
            response = connection.getresponse()
            return response.status, response.headers, response.read().decode()

    def json(self, path):
        status, _, text = self.get(path)
        assert status == 200, text
        return json.loads(text)


@contextmanager
def dashboard(environment, folder: Path, program=BROKER) -> Iterator[Dashboard]:
    """It must stop cleanly, and have logged no crash."""
    log = folder / f"dashboard-{uuid.uuid4().hex}.log"
    # Away from any signing key that the developer has.
    environment = {**environment, "XDG_CONFIG_HOME": str(folder)}
    arguments = ["dashboard", "--listen", "0"]
    process = forking.start(arguments, environment, stdout=log, stderr=log, program=program)

    def listening():
        assert process.poll() is None, log.read_text()
        return re.search(r"http://127\.0\.0\.1:(\d+)/\n", log.read_text())

    try:
        yield Dashboard(int(eventually(listening)[1]), log)
        process.terminate()
        assert process.wait(10) == 0, log.read_text()
        assert "Traceback" not in log.read_text(), log.read_text()
    finally:
        process.kill()
        process.wait()
