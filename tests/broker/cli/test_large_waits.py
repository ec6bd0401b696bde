"""A timeout bounds the reading of a large selection."""

import pytest
from click.testing import CliRunner

from broker import Client, Timeout
from broker.cli import main
from broker.query import deadline
from broker.query.jobs import JobReader
from workers.ledger.jobs import JobsRequest


@pytest.fixture
def reads(monkeypatch):
    """The ids that have been read. Only one page may be read late."""
    ids, stored = [], JobReader.stored
    monkeypatch.setattr(deadline, "MAX_LATE_READS", 500)
    monkeypatch.setattr(JobReader, "stored", lambda me, page: ids.extend(page) or stored(me, page))
    return ids


async def test_a_wait_stops_reading_unless_all_jobs_have_ended(backend, cli, reads):
    ids = await backend.queued(*[{"group": "g"}] * 1500)

    def wait():
        arguments = ["wait", "--group", "g", "--timeout", "0", "--json"]
        return CliRunner().invoke(main, arguments, env=cli.env)

    for ended in (ids[:1], ids[1:-1]):
        await backend.ledger.cancel(JobsRequest("ada", ended))
        reads.clear()
        done = wait()
        assert done.exit_code == 4
        assert "after reading 500 jobs" in done.output
        assert len(reads) <= 501
        reads.clear()
        with pytest.raises(Timeout):
            await backend.ada.wait_many(ids, 0)
        with Client(backend.url, prefix=backend.prefix) as client, pytest.raises(Timeout):
            list(client.as_completed(ids, 0))
        assert len(reads) <= 2 * 501
    await backend.ledger.cancel(JobsRequest("ada", ids[-1:]))
    assert len(await backend.ada.wait_many(ids, 0)) == 1500
    done = wait()
    assert (done.exit_code, done.output.count('"state":"cancelled"')) == (1, 1500)
