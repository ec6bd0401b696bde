import socket

from tests.monitoring.port import Port
from tests.support.waiting import eventually


def test_a_standby_is_ready_and_then_takes_over(installation, cluster):
    first = Port.of_new_worker(installation, cluster)
    second = Port.of_new_worker(installation, cluster, ready=False)
    assert first.address.startswith("127.0.0.1:")
    assert first.get("/readyz") == (200, "ok\neast: active\n")
    eventually(lambda: second.get("/readyz") == (200, "ok\neast: standby\n"))
    assert second.get("/healthz") == (200, "ok\n")
    assert first.worker.stop() == 0
    assert "Traceback" not in first.worker.log
    eventually(lambda: second.get("/readyz") == (200, "ok\neast: active\n"))


def test_processes_share_one_port(installation, cluster, second_cluster):
    port = Port.of_new_worker(installation, cluster, second_cluster, arguments=["--processes", "2"])
    assert port.get("/readyz") == (200, "ok\neast: active\nwest: active\n")
    assert port.worker.stop() == 0


def test_a_busy_port_is_refused_before_any_work(installation, cluster):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        number = taken.getsockname()[1]
        result = installation.run("worker", "--listen", number, clusters=[cluster])
    assert result.returncode == 2
    assert f"cannot use port {number} of 127.0.0.1: Address already in use." in result.stderr
    assert installation.client.contexts() == []
