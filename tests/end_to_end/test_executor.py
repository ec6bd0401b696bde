"""Python functions as jobs, on the sandbox's nodes."""

import os
import sys
import time
from concurrent.futures import CancelledError, wait
from pathlib import Path

import pytest

from broker import Executor, InvalidInput, JobFailed
from broker.executor import packing
from tests.support.waiting import eventually


def test_values_exceptions_and_cancelling(installation, cluster, monkeypatch):
    cluster.add_node("node")
    installation.start_worker(cluster)
    client, large = installation.client, os.urandom(3_000_000)
    # The interpreter behind the virtual environment, which has no cloudpickle of its own.
    path = f"{Path(sys.executable).resolve().parent}:{os.defpath}"

    class Diverged(Exception):
        pass

    def diverge(step):
        raise Diverged(step)

    with Executor(client, envs={"PATH": path}, resources={"cpus": 1, "memory": 1}) as pool:
        echoed = pool.submit(lambda data, times: data * times, large, times=2)
        raised, died = pool.submit(diverge, 7), pool.submit(os._exit, 9)
        endless = pool.submit(time.sleep, 600)
        assert list(pool.map(pow, [2, 3], [3, 2])) == [8, 9]
        eventually(endless.running)
        assert endless.cancel()
        assert not wait([endless], 60).not_done
    assert echoed.result() == large * 2
    with pytest.raises(Diverged, match="7") as caught:
        raised.result()
    assert "in diverge" in str(caught.value.__cause__)
    with pytest.raises(JobFailed, match="exited with code 9"):
        died.result()
    with pytest.raises(CancelledError):
        endless.result()
    assert client.status(endless.job_id).state == "cancelled"
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(print)
    with pytest.raises(InvalidInput, match="cannot have run"):
        Executor(client, run="true")

    monkeypatch.setattr(packing, "_RUN", packing._RUN.replace(packing._VERSION, "3.4"))
    with (
        Executor(client, envs={"PATH": path}) as pool,
        pytest.raises(JobFailed, match="has Python"),
    ):
        pool.submit(print).result()
