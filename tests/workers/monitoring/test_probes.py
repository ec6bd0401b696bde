import os
import signal
import socket
from pathlib import Path

from tests.support.metrics import Port
from tests.support.proxies import RedisProxy
from tests.support.waiting import eventually
from workers.monitoring.health import HealthClient
from workers.monitoring.server import bind


def test_processes_share_one_port_and_only_a_stuck_one_fails_liveness(
    installation, cluster, tmp_path
):
    with socket.socket() as closed, RedisProxy(installation.redis_url) as wire:
        closed.bind(("127.0.0.1", 0))
        down = tmp_path / "down.yaml"
        down.write_text(
            f"clusters: [{{name: d, cluster: {{server: 'https://127.0.0.1:{closed.getsockname()[1]}'}}}}]\n"
            "users: [{name: d, user: {token: t}}]\n"
            "contexts: [{name: down, context: {cluster: d, user: d}}]\n"
        )
        port = Port.of_new_worker(
            installation,
            cluster,
            down,
            settings={"kubernetes": {"allowed_contexts": ["east", "down"]}},
            arguments=["--processes", "2"],
            ready=["east"],
            BROKER_REDIS_URL=wire.url,
        )
        assert port.get("/readyz") == (503, "not ok\neast: active\ndown: connecting\n")
        assert port.get("/healthz") == (200, "ok\n")
        errors = "broker_worker_api_errors_total"
        eventually(lambda: port.value(errors, context="down", kind="no_answer"))
        assert port.value(errors, context="east") == 0
        assert port.value("broker_context_ready", context="down") == 0

        wire.cut()
        assert port.get("/healthz") == (200, "ok\n")
        assert "Redis does not answer" in port.get("/readyz")[1]
        names = {each.name: each.value for each in port.samples()}
        assert names["broker_worker_redis_up"] == 0
        assert all(name.startswith("broker_worker_") for name in names)
        wire.mend()
        assert port.value("broker_worker_redis_up") == 1

        parent = port.worker.process.pid
        child = int(Path(f"/proc/{parent}/task/{parent}/children").read_text().split()[1])
        os.kill(child, signal.SIGSTOP)
        try:
            assert port.get("/healthz") == (503, "not ok\ndown: stuck\n")
        finally:
            os.kill(child, signal.SIGCONT)
        assert port.get("/healthz") == (200, "ok\n")
        assert port.worker.stop() == 0
        assert "Traceback" not in port.worker.log


async def test_a_process_that_has_ended_is_not_taken_for_stuck():
    ours, theirs = socket.socketpair()
    theirs.close()
    client = HealthClient(ours, ["east"])
    for _ in range(2):
        assert [(each.role, each.ready) for each in await client.ask(30)] == [("refused", False)]


def test_every_address_means_ipv4_too():
    hosts = ["127.0.0.1", "::1"] if socket.has_dualstack_ipv6() else ["127.0.0.1"]
    with bind("::", 0) as listener:
        for host in hosts:
            socket.create_connection((host, listener.getsockname()[1]), timeout=5).close()


def test_every_address_on_a_machine_without_ipv6(monkeypatch):
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: False)
    with bind("::", 0) as listener:
        assert listener.getsockname()[0] == "0.0.0.0"


def test_a_busy_port_is_refused_before_any_work(installation):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        number = taken.getsockname()[1]
        result = installation.run("worker", "--listen", number)
    assert result.returncode == 2
    assert f"cannot use port {number} of 127.0.0.1: Address already in use." in result.stderr
    assert installation.client.contexts() == []
