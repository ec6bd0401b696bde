"""What must hold after any fault."""

from tests.support.jobs import Gate, job, types_of
from tests.support.waiting import eventually

QUICK = {"lease": 2, "fence": 1}
ONE_RUN = ["job.queued", "job.starting", "job.running", "job.succeeded"]


class Probe:
    """A job that notes each of its runs, and ends once its gate is open."""

    def __init__(self, installation, name, *, quick=False, **fields):
        self.gate = Gate(installation.folder / name)
        self._installation = installation
        if quick:
            self.gate.open()
        self.id = installation.client.submit(job(self.gate.script, name=name, **fields)).id

    def running(self, attempt=1):
        details = self._installation.until(self, state="running", attempt=attempt)
        eventually(lambda: str(attempt) in self.gate.runs)
        return details

    def ends(self, state, *, runs):
        client = self._installation.client
        self._installation.until(self, state=state)
        numbers = [event.seq for event in client.events(job=self.id)]
        assert numbers == list(range(1, len(numbers) + 1))
        assert types_of(client, self).count(f"job.{state}") == 1
        assert self.gate.runs == runs

    def succeeds_once(self):
        self.gate.open()
        self.ends("succeeded", runs=["1"])
        assert types_of(self._installation.client, self) == ONE_RUN


def events_of(installation, kind):
    return [event for event in installation.client.events() if event.type == kind]


def succeeds(result):
    assert result.returncode == 0, result.stderr
    return result


def is_refused(result, words):
    assert result.returncode != 0
    assert words in result.stderr
    assert "Traceback" not in result.stderr
