"""Programs behave as they do in a terminal. All jobs are sent at once, to save time."""

from pathlib import Path

from tests.support.jobs import no_pod_is_left, pod_of
from tests.support.logs import Following
from tests.support.programs import SAVED, SAVER, STOPS, send_endings, stop_all
from tests.support.real_jobs import job, start
from tests.support.waiting import eventually

NO_HANDLER = ["python3", "-c", "import time; print('ready'); time.sleep(600)"]
# The pause image has BusyBox at this path, and no /bin/sh.
NO_SHELL = [
    "/bin/busybox",
    "awk",
    'BEGIN { print "ready"; fflush(); while (1) getline <"/dev/ptmx" }',
]
ALIAS = "localhost/tools:alias"
SIDECAR = {"name": "agent", "restartPolicy": "Always"}
LONG_LINE = """
python3 -c 'print(end="".join(f"{n:09} " for n in range(1_100_000)))'
until [ -e /tmp/rotated ]; do sleep 0.1; done
python3 -c 'print(end="".join(f"{n:09} " for n in range(1_100_000, 1_120_000)))'
"""


def small(run, **resources):
    return job(run, cpus=0.01, **resources)


def command(words, **resources):
    return small(None, **resources) | {"command": words, "envs": {"SAVER": SAVER}}


def beside_a_sidecar(given, image):
    sidecar = SIDECAR | {
        "image": image,
        "command": ["sh", "-c", "trap exit TERM; sleep 600 & wait"],
    }
    return given | {
        "config": {"kubernetes": {"pod_config": {"spec": {"initContainers": [sidecar]}}}}
    }


def test_programs_behave_as_in_a_terminal(installation, real_node, tmp_path):
    client, image = start(installation, real_node), real_node.image
    long = client.submit(small(f"echo up; until [ -e /tmp/go ]; do sleep 0.1; done; {LONG_LINE}"))
    following = Following(client, long)
    following.until("up")
    client.exec(long.id, ["touch", "/tmp/go"])
    check_endings = send_endings(client, small, image, tmp_path)

    with_bash, without = {"SAVER": SAVER}, {"SAVER": SAVER, "PATH": "/none"}
    jobs = {
        "bash": small(STOPS["script"].run) | {"envs": with_bash},
        "substitution": small(STOPS["whole output"].run) | {"envs": with_bash},
        "busybox": small(STOPS["two filters"].run) | {"envs": without},
        "shell command": command(["bash", "-c", STOPS["stderr too"].run]),
        "no shell": command(NO_SHELL, image_id="localhost/pause:test"),
        "sidecar": beside_a_sidecar(command(NO_HANDLER), image),
        # By another name, the image is not known to have a shell.
        "sidecar, own image": beside_a_sidecar(command(NO_HANDLER, image_id=ALIAS), image),
    }
    saving = dict.fromkeys(("bash", "substitution", "busybox", "shell command"), SAVED)
    logs = stop_all(client, jobs)
    assert logs.pop("sidecar, own image")[-1] == "KeyboardInterrupt"
    assert logs == saving | {"no shell": ("ready",), "sidecar": ("ready",)}
    check_endings()

    uid = pod_of(real_node, long)["metadata"]["uid"]
    eventually(lambda: list(Path("/var/log/pods").glob(f"*_{uid}/main/0.log.*")))
    client.exec(long.id, ["sh", "-c", "(sleep 0.2; touch /tmp/rotated) >/dev/null 2>&1 &"])
    shown = "".join(following.to_the_end()[1:])
    written = "".join(f"{n:09} " for n in range(1_120_000))
    # The kubelet may not serve the last 16 KB that the runtime held for the old file.
    lost = len(written) - len(shown)
    assert 0 <= lost <= 2**14
    assert (shown == written[: 11_000_000 - lost] + written[11_000_000:]) is True
    no_pod_is_left(real_node)
