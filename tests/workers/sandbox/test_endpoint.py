"""Logs and exec from the node agent, asked for through a real API server."""

import asyncio
import hashlib
import http.client
import io
import random
import socket
import ssl
import tarfile

import pytest

from tests.support.clusters import PODS
from tests.support.waiting import eventually
from workers.kube.api import Api
from workers.kube.auth.contexts import load_contexts
from workers.kube.pod_streams import PodStreams, RemoteFailure
from workers.sandbox.agent.logs import FILE_BYTES
from workers.sandbox.nodes import node_manifest
from workers.sandbox.ports import ReservedPort
from workers.sandbox.rest import RestError

POD = f"{PODS}/job"


@pytest.fixture
async def api(cluster):
    cluster.add_node("node")
    contexts = load_contexts({"KUBECONFIG": str(cluster.kubeconfig)})
    async with Api(contexts.by_name[cluster.name]) as api:
        yield api


def container(name, script, **more):
    return {"name": name, "image": "none", "command": ["sh", "-c", script], **more}


def start(cluster, script, main=None, **spec):
    spec |= {"restartPolicy": "Never", "containers": [container("main", script, **(main or {}))]}
    return cluster.create(PODS, {"metadata": {"name": "job"}, "spec": spec})


def until(cluster, state, kind="containerStatuses"):
    eventually(lambda: any(state in c["state"] for c in cluster.get(POD)["status"].get(kind, ())))


def start_with_init(cluster, script="true"):
    """Its init container waits for the file `ready` in a volume that `main` starts in."""
    waits = container(
        "first",
        "until [ -e ready ]; do sleep 0.02; done; echo fetched",
        workingDir="/in",
        volumeMounts=[{"name": "code", "mountPath": "/in"}],
    )
    mounts = [
        {"name": "code", "mountPath": "/code", "subPath": "tree"},
        {"name": "code", "mountPath": "/code/deep/extra", "subPath": "other"},
    ]
    main = {"workingDir": "/code", "volumeMounts": mounts}
    pod = start(
        cluster, script, main, initContainers=[waits], volumes=[{"name": "code", "emptyDir": {}}]
    )
    until(cluster, "running", "initContainerStatuses")
    return pod


def streams(api):
    return PodStreams(api, "default", "job")


async def log(api, **params):
    pieces = []
    async with streams(api).log(**params) as read:
        while data := await read():
            pieces.append(data)
    return b"".join(pieces)


async def run(api, name, *command, stdin=None):
    said = {"stdout": b"", "stderr": b""}
    async with streams(api).execute(name, command, stdin=stdin is not None) as running:
        for place in range(0, len(stdin or b""), 2**16):
            await running.write(stdin[place : place + 2**16])
        await running.close_input()
        async for stream, data in running.output():
            said[stream] += data
    return running.exit_code, said["stdout"], said["stderr"]


async def test_a_log_is_selected_by_count_and_by_time(cluster, api):
    start(cluster, "echo one; sleep 1; echo two >&2; echo; printf three")
    until(cluster, "terminated")
    assert await log(api) == b"one\ntwo\n\nthree"
    assert await log(api, tailLines=2) == b"\nthree"
    assert await log(api, tailLines=0) == b""
    stamped = (await log(api, timestamps=True)).decode().split("\n")
    assert [line.split(" ")[1] for line in stamped] == ["one", "two", "", "three"]
    assert await log(api, sinceTime=f"{stamped[1][:19]}Z") == b"two\n\nthree"


async def test_following_lasts_as_long_as_the_container(cluster, api, tmp_path):
    start(
        cluster, f"printf be; until [ -e {tmp_path}/go ]; do sleep 0.02; done; echo gun; echo end"
    )
    until(cluster, "running")
    async with streams(api).log(follow=True) as receive:
        assert await receive() == b"be"
        (tmp_path / "go").touch()
        rest = b""
        while data := await receive():
            rest += data
    assert rest == b"gun\nend\n"


async def test_a_noisy_pod_takes_bounded_room_and_leaves_none(cluster, api):
    pod = start(cluster, "seq 1000000")
    until(cluster, "terminated")
    folder = cluster.plane.folder / "agent/logs" / pod["metadata"]["uid"]
    assert sum(each.stat().st_size for each in folder.glob("main/*")) < 2.5 * FILE_BYTES
    kept = [int(line) for line in (await log(api)).split()]
    assert kept == list(range(kept[0], 1000001))
    assert 1 < kept[0] < 900000
    cluster.delete(POD)
    eventually(lambda: not folder.exists())


async def test_a_simulated_pod_has_an_empty_log_and_no_files(cluster, api):
    pod = start(cluster, "echo ran", {"env": [{"name": "BROKER_SANDBOX_SECONDS", "value": "0"}]})
    until(cluster, "terminated")
    assert await log(api) == await log(api, follow=True) == b""
    assert not list(cluster.plane.folder.glob(f"agent/*/{pod['metadata']['uid']}"))


async def test_an_archive_reaches_the_working_folder_through_an_init_container(cluster, api):
    content, archive = random.Random(1).randbytes(3_000_000), io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name in ("tree/a", "other/b"):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    pod = start_with_init(cluster, "cat a deep/extra/b | sha256sum")
    with pytest.raises(RestError, match="waiting to start"):
        cluster.get(f"{POD}/log")
    unpacked = await run(api, "first", "tar", "-xf", "-", "-C", "/in", stdin=archive.getvalue())
    assert unpacked == (0, b"", b"")
    assert await run(api, "first", "touch", "ready") == (0, b"", b"")
    until(cluster, "terminated")
    assert cluster.log(pod).split()[0] == hashlib.sha256(content * 2).hexdigest()
    assert await log(api, container="first") == b"fetched\n"
    until(cluster, "terminated", "initContainerStatuses")
    with pytest.raises(RemoteFailure, match="container not found"):
        await run(api, "first", "true")


async def test_a_command_has_its_own_streams_and_exit_code(cluster, api):
    start_with_init(cluster)
    script = "cat; echo bad >&2; exit 3"
    assert await run(api, "first", "sh", "-c", script, stdin=b"in") == (3, b"in", b"bad\n")
    assert await run(api, "first", "true", stdin=bytes(1_000_000)) == (0, b"", b"")
    with pytest.raises(RemoteFailure, match="Cannot run no-such-program"):
        await run(api, "first", "no-such-program")
    async with streams(api).execute("first", ["sh", "-c", "echo up; exec sleep 60"]) as running:
        async for _ in running.output():
            await asyncio.to_thread(cluster.delete, POD)
    assert running.exit_code == 137


async def test_a_main_container_gives_a_terminal_and_its_ports(cluster, api):
    start(cluster, "exec sleep 60")
    until(cluster, "running")
    script = "trap 'stty size; exit 5' INT; echo up; while :; do sleep 0.02; done"
    said = b""
    async with streams(api).execute("main", ["sh", "-c", script], stdin=True, tty=True) as running:
        await running.resize(91, 17)
        async for _, data in running.output():
            if (said := said + data) == b"up\r\n":
                await running.write(b"\x03")
    assert (running.exit_code, said) == (5, b"up\r\n^C17 91\r\n")

    async def shout(reader, writer):
        writer.write((await reader.readline()).upper())
        writer.close()

    port = ReservedPort()
    async with streams(api).forward(port.number) as connection:
        with pytest.raises(RemoteFailure, match="connection refused"):
            await anext(connection.output())
    server = await asyncio.start_server(shout, "127.0.0.1", port.number)
    async with server, streams(api).forward(port.number) as connection:
        await connection.write(b"hello\n")
        assert [data async for data in connection.output()] == [b"HELLO\n"]


def test_a_node_without_an_agent_is_never_dialled(cluster):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        node = node_manifest("bare", agent=False)
        node["status"]["daemonEndpoints"] = {"kubeletEndpoint": {"Port": listener.getsockname()[1]}}
        cluster.add_node_manifest(node)
        start(cluster, "true", nodeName="bare")
        with pytest.raises(RestError, match="no preferred addresses"):
            cluster.get(f"{POD}/log")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_the_port_takes_the_api_server_s_certificate_only(cluster):
    folder = cluster.plane.folder

    def status(identity):
        tls = ssl.create_default_context(cafile=folder / "kubelet-ca.crt")
        if identity:
            tls.load_cert_chain(folder / f"{identity}.crt", folder / f"{identity}.key")
        port = cluster.plane.agent_port.number
        connection = http.client.HTTPSConnection("127.0.0.1", port, context=tls, timeout=10)
        try:
            connection.request("GET", "/containerLogs/default/none/main")
            return connection.getresponse().status
        finally:
            connection.close()

    assert status("kubelet-client") == 404
    for other in (None, "server"):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            status(other)


def test_exec_and_cp_reach_a_job_and_ssh_is_refused(installation, cluster, tmp_path):
    cluster.add_node("node")
    installation.start_worker(cluster)
    job = installation.client.submit({"run": "sleep 60", "ssh": True})
    job = installation.until(job, state="running")
    (tmp_path / "sent").write_text("there and back")
    assert installation.run("cp", str(tmp_path / "sent"), f"{job.id}:").returncode == 0
    assert installation.run("exec", job.id, "mv", "sent", "moved").returncode == 0
    assert installation.run("cp", f"{job.id}:moved", str(tmp_path)).returncode == 0
    assert (tmp_path / "moved").read_text() == "there and back"
    assert "SSH does not work in the sandbox" in installation.run("ssh", job.id).stderr
