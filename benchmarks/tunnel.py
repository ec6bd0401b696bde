"""`broker exec` beside `kubectl exec`, into one real container. Needs what real-node.sh does.

python -m benchmarks.tunnel
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks.speed.figures import Figure, wait_for
from broker import Client
from workers.manifests.naming import pod_name
from workers.sandbox import programs
from workers.sandbox.folders import private_folder, write_private
from workers.sandbox.processes import Process
from workers.sandbox.redis_server import RedisServer

_SCRIPT = Path(__file__).parents[1] / "tests" / "support" / "real-node.sh"
_KUBERNETES = "etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl"
_MEGABYTES, _ECHOES, _TURNS = 200, 300, 3
_BROKER = [sys.executable, "-m", "broker"]


def _start(way: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run([*way, "true"], stdin=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - began) * 1000


def _round_trip(way: list[str]) -> float:
    pipe, samples = subprocess.PIPE, []
    with subprocess.Popen([*way, "cat"], stdin=pipe, stdout=pipe, bufsize=0) as process:
        assert process.stdin and process.stdout
        for _ in range(_ECHOES):
            began = time.perf_counter()
            process.stdin.write(b".")
            assert process.stdout.read(1) == b"."
            samples.append(time.perf_counter() - began)
        process.stdin.close()
    return median(samples) * 1000


def _upload(way: list[str]) -> float:
    data, began = bytes(_MEGABYTES * 10**6), time.perf_counter()
    counted = subprocess.run([*way, "wc", "-c"], input=data, capture_output=True, check=True)
    assert int(counted.stdout) == len(data)
    return _MEGABYTES / (time.perf_counter() - began)


def _download(way: list[str]) -> float:
    command = [*way, "dd", "if=/dev/zero", "bs=1000000", f"count={_MEGABYTES}"]
    began = time.perf_counter()
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    assert len(done.stdout) == _MEGABYTES * 10**6
    return _MEGABYTES / (time.perf_counter() - began)


def _compare(ours: list[str], kubectl: list[str]) -> None:
    measures: list[tuple[str, str, Callable[[list[str]], float]]] = [
        ("a command that does nothing", "ms", _start),
        ("a keystroke's round trip", "ms", _round_trip),
        ("into the pod", "MB/s", _upload),
        ("out of the pod", "MB/s", _download),
    ]
    for name, unit, measure in measures:
        turns = [(measure(ours), measure(kubectl)) for _ in range(_TURNS)]
        own, theirs = map(median, zip(*turns, strict=True))
        detail = f"{own:.1f} {unit} against {theirs:.1f}"
        print(Figure(f"{name}, against kubectl exec", own / theirs, "x", detail=detail), flush=True)


def _inside(folder: Path) -> None:
    with RedisServer(folder / "redis") as redis:
        settings = json.dumps({"default_image": os.environ["REAL_NODE_IMAGE"]})
        for name in [name for name in os.environ if name.startswith("BROKER_")]:
            del os.environ[name]
        os.environ.update(BROKER_REDIS_URL=redis.url, BROKER_USER="bench")
        command = [*_BROKER, "worker", "--config", write_private(folder / "workers.yaml", settings)]
        worker = Process(command, env=os.environ, log=folder / "worker.log")
        try:
            with Client(redis.url) as client:
                job = client.submit({"run": "sleep 900", "resources": {"cpus": 1, "memory": 0.2}})
                wait_for(lambda: client.status(job.id).state == "running", 120, step=0.2)
            pod = pod_name("broker", job.id, job.name, 1, 0)
            kubectl = ["kubectl", f"--cache-dir={folder}", "exec", "-i", pod, "--"]
            _compare([*_BROKER, "exec", job.id, "--"], kubectl)
        finally:
            worker.kill()


def main() -> int:
    with private_folder() as folder:
        if "REAL_NODE_NAME" in os.environ:
            _inside(folder)
            return 0
        programs.find("redis-server")  # There is no network inside.
        for name in _KUBERNETES.split():
            (folder / name).symlink_to(programs.find(name))
        return subprocess.call(["bash", _SCRIPT, folder, sys.executable, "-m", "benchmarks.tunnel"])


if __name__ == "__main__":
    sys.exit(main())
