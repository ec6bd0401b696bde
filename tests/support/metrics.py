"""Reading metrics, from a worker's HTTP port or straight from Redis."""

from http.client import HTTPConnection

from prometheus_client.parser import text_string_to_metric_families

from broker.store.connection import Connection
from tests.support.waiting import eventually
from workers.monitoring.metrics import Scrape
from workers.monitoring.snapshot import read_snapshot


class Port:
    def __init__(self, worker):
        self.worker = worker
        self.address = eventually(lambda: worker.logged("listening"))[0]["address"]

    @classmethod
    def of_new_worker(cls, installation, *clusters, arguments=(), **options):
        arguments = ["--listen", "0", *arguments]
        return cls(installation.start_worker(*clusters, arguments=arguments, **options))

    def get(self, path):
        connection = HTTPConnection(self.address, timeout=20)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def samples(self):
        status, text = self.get("/metrics")
        assert status == 200, text
        return [each for family in text_string_to_metric_families(text) for each in family.samples]

    def value(self, name, **labels):
        """The sum of the series that have these labels, or None if there is none."""
        found = [
            each.value
            for each in self.samples()
            if each.name == name and labels.items() <= each.labels.items()
        ]
        return sum(found) if found else None


async def scrape(backend):
    connection = Connection(backend.address, 10)
    snapshot = await read_snapshot(connection)
    await connection.close()
    samples = [each for family in Scrape([], snapshot).collect() for each in family.samples]
    return {(each.name, *each.labels.values()): each.value for each in samples}
