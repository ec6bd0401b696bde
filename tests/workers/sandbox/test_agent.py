"""The node agent, seen through a real API server."""

import json
from pathlib import Path

import pytest

from tests.support.clusters import NODES, PODS, Cluster
from tests.support.waiting import eventually

SECRETS = "/api/v1/namespaces/default/secrets"
HOLD = {"finalizers": ["example.com/hold"]}
# Prints its process id once the trap is set.
WAITS = "trap '{}' TERM; echo $$$$; while :; do sleep 0.05; done"


@pytest.fixture(autouse=True)
def _node(cluster: Cluster):
    cluster.add_node("node")


def start(cluster, script="true", env=(), name="job", metadata=None, spec=None, **container):
    main = {"name": "main", "image": "none", "command": ["sh", "-c", script], "env": list(env)}
    spec = {"restartPolicy": "Never", "containers": [main | container], **(spec or {})}
    return cluster.create(PODS, {"metadata": {"name": name, **(metadata or {})}, "spec": spec})


def values(**variables):
    return [{"name": name, "value": value} for name, value in variables.items()]


def status(cluster, name="job"):
    return cluster.get(f"{PODS}/{name}")["status"]


def state(cluster, kind, name="job"):
    def current():
        containers = status(cluster, name).get("containerStatuses", ())
        return containers and containers[0]["state"].get(kind)

    return eventually(current)


def process_of(cluster, pod):
    return Path("/proc", eventually(lambda: cluster.log(pod)).strip())


@pytest.mark.parametrize(
    ("script", "phase", "reason", "code"),
    [
        ("true", "Succeeded", "Completed", 0),
        ("exit 3", "Failed", "Error", 3),
        ("kill -KILL $$$$", "Failed", "Error", 137),
    ],
)
def test_the_exit_code_is_the_real_one(cluster, script, phase, reason, code):
    start(cluster, script)
    ended = state(cluster, "terminated")
    assert (ended["reason"], ended["exitCode"]) == (reason, code)
    assert (status(cluster)["phase"], status(cluster)["podIP"]) == (phase, "127.0.0.1")


def test_a_missing_program_is_a_start_error(cluster):
    start(cluster, command=["no-such-program"])
    ended = state(cluster, "terminated")
    assert (ended["reason"], ended["exitCode"]) == ("StartError", 128)
    assert "no-such-program" in ended["message"]


def test_variables_are_worked_out_as_by_a_kubelet(cluster):
    cluster.create(SECRETS, {"metadata": {"name": "keys"}, "stringData": {"token": "$(A)"}})
    env = [
        *values(A="a", B="$(A) $$(A) $(LATER) $$ $", LATER="x"),
        {"name": "C", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "token"}}},
        {"name": "D", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
    ]
    pod = start(cluster, 'printf "%s|" "$B" "$C" "$D" "$(A)" "${PYTEST_VERSION-none}"', env)
    state(cluster, "terminated")
    assert cluster.log(pod) == "a $(A) $(LATER) $ $|$(A)|node|a|none|"


def test_the_termination_message_is_reported(cluster):
    env = values(RESULT="/broker/result")
    start(
        cluster, """echo '{"loss": 1}' >"$RESULT" """, env, terminationMessagePath="/broker/result"
    )
    assert json.loads(state(cluster, "terminated")["message"]) == {"loss": 1}


def test_variables_that_name_a_volume_lead_to_its_files(cluster):
    cluster.create(SECRETS, {"metadata": {"name": "keys"}, "stringData": {"token": "t"}})
    item = {"path": "name", "fieldRef": {"fieldPath": "metadata.name"}}
    volumes = [
        {"name": "keys", "secret": {"secretName": "keys"}},
        {"name": "self", "downwardAPI": {"items": [item]}},
        {"name": "scratch", "emptyDir": {}},
    ]
    pod = start(
        cluster,
        'cat "$TOKEN" "$SELF/name" >"$SCRATCH/both" && cat "$SCRATCH/both"',
        values(TOKEN="/mnt/keys/token", SELF="/mnt/self", SCRATCH="/mnt/scratch"),
        spec={"volumes": volumes},
        volumeMounts=[{"name": v["name"], "mountPath": f"/mnt/{v['name']}"} for v in volumes],
    )
    state(cluster, "terminated")
    assert cluster.log(pod) == "tjob"


def test_a_pod_waits_for_its_missing_secret(cluster):
    start(cluster, env=[{"name": "A", "valueFrom": {"secretKeyRef": {"name": "late", "key": "k"}}}])
    expected = {"reason": "CreateContainerConfigError", "message": 'secret "late" not found'}
    assert state(cluster, "waiting") == expected
    cluster.create(SECRETS, {"metadata": {"name": "late"}, "stringData": {"k": "v"}})
    assert state(cluster, "terminated")["exitCode"] == 0


def test_a_missing_secret_volume_is_a_warning(cluster):
    start(cluster, spec={"volumes": [{"name": "keys", "secret": {"secretName": "absent"}}]})
    assert state(cluster, "waiting") == {"reason": "ContainerCreating"}
    [event] = eventually(
        lambda: cluster.get("/api/v1/events", fieldSelector="reason=FailedMount")["items"]
    )
    assert 'volume "keys" : secret "absent" not found' in event["message"]


@pytest.mark.parametrize(("on_term", "grace", "code"), [("exit 7", 30, 7), ("", 1, 137)])
def test_deletion_asks_first_and_then_kills(cluster, on_term, grace, code):
    process = process_of(cluster, start(cluster, WAITS.format(on_term), metadata=HOLD))
    cluster.delete(f"{PODS}/job", gracePeriodSeconds=grace)
    assert state(cluster, "terminated")["exitCode"] == code
    assert not process.exists()
    cluster.patch(f"{PODS}/job", {"metadata": {"finalizers": None}})
    eventually(lambda: not cluster.pods())


def test_a_deadline_ends_the_pod(cluster):
    start(cluster, "exec sleep 100", spec={"activeDeadlineSeconds": 1})
    state(cluster, "terminated")
    assert (status(cluster)["phase"], status(cluster)["reason"]) == ("Failed", "DeadlineExceeded")


def test_a_lost_node_takes_its_processes_and_reports_nothing(cluster):
    process = process_of(cluster, start(cluster, WAITS.format("")))
    state(cluster, "running")
    cluster.delete(f"{NODES}/node")
    eventually(lambda: not process.exists())
    assert status(cluster)["phase"] == "Running"


def test_a_restarted_agent_runs_nothing_twice(cluster):
    pod = start(cluster, WAITS.format(""))
    process = process_of(cluster, pod)
    cluster.agent.stop()
    assert not process.exists()
    cluster.agent.start()
    assert state(cluster, "terminated")["reason"] == "ContainerStatusUnknown"
    assert cluster.log(pod).split() == [process.name]


def test_only_annotated_nodes_are_served_however_late_they_come(cluster):
    cluster.add_node("silent", agent=False)
    start(cluster, name="ignored", spec={"nodeName": "silent"})
    start(cluster, spec={"nodeName": "late"})
    cluster.add_node("late")
    assert state(cluster, "terminated")["exitCode"] == 0
    assert status(cluster, "ignored")["phase"] == "Pending"


@pytest.mark.parametrize(("seconds", "code"), [("0.05", 5), ("soon", 128)])
def test_a_simulated_run_starts_no_process(cluster, seconds, code):
    env = values(BROKER_SANDBOX_SECONDS=seconds, BROKER_SANDBOX_EXIT_CODE="5")
    pod = start(cluster, "echo ran", env)
    assert state(cluster, "terminated")["exitCode"] == code
    assert cluster.log(pod) == ""


def test_a_pod_with_a_bucket_is_not_run_without_it(cluster):
    start(cluster, spec={"volumes": [{"name": "broker-copy-0", "emptyDir": {}}]})
    assert "do not work in the sandbox" in state(cluster, "terminated")["message"]


def test_a_simulated_rank_waits_for_its_peers(cluster):
    timer = values(BROKER_SANDBOX_SECONDS="0")
    waiter = {"initContainers": [{"name": "await-peers", "image": "none"}]}
    for name in ("job", "abandoned"):
        start(cluster, env=timer, name=name, spec=waiter, metadata=HOLD)
        assert state(cluster, "waiting", name)["reason"] == "PodInitializing"
        assert status(cluster, name)["podIP"]

    cluster.delete(f"{PODS}/abandoned")
    assert state(cluster, "terminated", "abandoned")["reason"] == "ContainerStatusUnknown"
    assert status(cluster)["phase"] == "Pending"
    cluster.patch(f"{PODS}/job", {"metadata": {"annotations": {"broker/peer-lines": "127.0.0.1"}}})
    assert state(cluster, "terminated")["exitCode"] == 0
