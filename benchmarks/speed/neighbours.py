"""What one owner's heavy input does to another owner's jobs, and to the worker."""

import resource
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from http.client import HTTPConnection
from statistics import median

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.rig import Rig, cpu_seconds, megabytes, rig
from benchmarks.speed import other_owner
from benchmarks.speed.figures import Figure
from benchmarks.speed.neighbour_cases import CASES, Scene, WrongResult, add_nodes
from benchmarks.speed.scenery import start_installation
from broker import BrokerError
from workers.monitoring.loop_lag import TICK_SECONDS, WINDOW_SECONDS
from workers.sandbox.nodes import node_manifest
from workers.sandbox.ports import LOOPBACK, ReservedPort
from workers.sandbox.processes import Process

# Far past the bound. A worker that runs away must not take the machine with it.
_MAX_WORKER_BYTES = 2 * 10**9


def measure(cases: Iterable[str] = CASES) -> Iterator[Figure]:
    with rig() as servers:
        add_nodes(servers)
        servers.create_all("Node", [node_manifest("free", "Tesla-T4", 100, 200, "1Ti")])
        servers.start_agent()
        for name in cases:
            yield from _measure_case(servers, name)


class _Probes:
    """The other owner's process, and the waits that it has reported."""

    def __init__(self, servers: Rig, name: str) -> None:
        self._log = servers.folder / f"other-owner-{name}.log"
        command = [sys.executable, "-m", other_owner.__name__]
        self.process = Process(command, env=servers.environment(name), log=self._log)

    def after_one_more(self) -> list[float]:
        count = len(self._waits())
        self.process.wait_until(lambda: len(self._waits()) > count, "The other owner", 300)
        return self._waits()

    def _waits(self) -> list[float]:
        self.process.require_running("The other owner")
        return [float(line) for line in self._log.read_text().splitlines()]


def _measure_case(servers: Rig, name: str) -> list[Figure]:
    """With a new worker, so that its peaks are this case's own."""
    port = ReservedPort()
    worker = start_installation(servers, name, f"--listen={port.number}")
    resource.prlimit(worker.pid, resource.RLIMIT_DATA, (_MAX_WORKER_BYTES, _MAX_WORKER_BYTES))
    scene, probes = Scene(servers, name), _Probes(servers, name)
    try:
        warm_up = len(probes.after_one_more())
        began, cpu = time.perf_counter(), cpu_seconds(worker)
        try:
            remark, failures = CASES[name](scene) or "", []
        except (BrokerError, TimeoutError, WrongResult) as error:
            remark, failures = "", [_failure(name, str(error))]
        waits = probes.after_one_more()[warm_up:]
        if not worker.running:
            return [_failure(name, f"the worker ended: {worker.last_output()}")]
        if (seconds := time.perf_counter() - began) > WINDOW_SECONDS:
            failures.append(_failure(name, "it took longer than the metric keeps a stall"))
        cost = f"{cpu_seconds(worker) - cpu:.1f} s of CPU in {seconds:.0f} s"
        spread = f"the worst of {len(waits)}; median {median(waits):.2f} s"
        stall = (_loop_lag(port.number) + TICK_SECONDS) * 1000
        lost = servers.log_of(worker).count('"serving"') - 1
        return [
            *failures,
            Figure(f"{name}: another owner's pod", max(waits), "s", ("at most", 1), spread),
            Figure(f"{name}: the loop's longest stall", stall, "ms", ("at most", 250), cost),
            Figure(f"{name}: leases lost", lost, "", ("at most", 0), remark),
            Figure(f"{name}: the worker's peak memory", megabytes(worker), "MB", ("at most", 400)),
        ]
    finally:
        probes.process.kill()
        worker.kill()


def _failure(name: str, why: str) -> Figure:
    return Figure(f"{name}: went wrong", 1, "", ("at most", 0), why)


def _loop_lag(port: int) -> float:
    with closing(HTTPConnection(LOOPBACK, port, timeout=30)) as connection:
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
    [lag] = (each for each in families if each.name == "broker_worker_loop_lag_seconds")
    return max(sample.value for sample in lag.samples)
