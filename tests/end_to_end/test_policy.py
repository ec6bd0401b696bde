"""Policy, the hook and `broker render`, with a real worker and control plane."""

import json

from tests.support.jobs import job, pods_of
from tests.support.waiting import eventually

HOOK = """
import itertools, sys
calls = itertools.count()

def review(spec, owner):
    if spec.name == "refused":
        raise ValueError("not today")
    if spec.name == "crash":
        sys.exit(1)
    if spec.name == "invalid":
        return spec.model_copy(update={"num_nodes": 0})
    if spec.name == "rekeyed":
        return spec.as_dict() | {"key": "other"}
    return spec.model_copy(update={"envs": {"WHO": owner, "CALL": str(next(calls))}})
"""


def configured(name, **kubernetes):
    return {"name": name, "run": "true", "config": {"kubernetes": kubernetes}}


def test_a_policed_installation(installation, cluster, tmp_path):
    cluster.add_node("n", gpus=1)
    (tmp_path / "house_rules.py").write_text(HOOK)
    settings = {
        "policy": {"hook": "house_rules:review"},
        "kubernetes": {"custom_metadata": {"labels": {"a": "b"}}, "context_configs": {"eats": {}}},
    }
    worker = installation.start_worker(cluster, settings=settings, PYTHONPATH=str(tmp_path))
    assert "there is no context 'eats'" in worker.log
    client = installation.client
    unscheduled = {"spec": {"schedulerName": "absent"}}
    hasty = client.submit(configured("hasty", provision_timeout=1, pod_config=unscheduled))

    for sent, message in [
        (job("true", name="refused"), "policy.hook refused the job: not today"),
        (job("true", name="crash"), "policy.hook failed with SystemExit"),
        (job("true", name="invalid"), "policy.hook gave no valid job: num_nodes"),
        (job("true", name="rekeyed"), "policy.hook changed the job's key"),
        (configured("host", pod_config={"spec": {"hostPID": True}}), "policy.host_namespaces"),
        (configured("account", remote_identity="other"), "policy.service_accounts"),
        ({"run": "true", "resources": {"labels": {"broker/job": "x"}}}, "policy.broker_labels"),
    ]:
        ended = client.wait(client.submit(sent).id, 30)
        assert (ended.state, ended.reason) == ("rejected", "PolicyRefused"), ended
        assert message in ended.message
        assert not pods_of(cluster, ended)

    keyed = job('test "$WHO" = ada', key="once")
    first = client.wait(client.submit(keyed).id, 30)
    again = client.wait(client.submit(keyed).id, 30)
    assert (first.state, again.id, again.attempt) == ("succeeded", first.id, 1)

    path = tmp_path / "job.yaml"
    path.write_text("run: echo\nenvs: {A: file}\nresources: {accelerators: L4}")
    shown = installation.run("render", "--json", "--env", "A=line", path)
    pod = json.loads(shown.stdout)
    [main] = pod["spec"]["containers"]
    assert (pod["metadata"]["labels"]["a"], shown.returncode) == ("b", 0)
    assert {"name": "A", "value": "line"} in main["env"]
    assert main["resources"]["limits"]["nvidia.com/gpu"] == "1"
    path.write_text(json.dumps(configured("host", pod_config={"spec": {"hostPID": True}})))
    shown = installation.run("render", path)
    assert (shown.returncode, shown.stdout) == (1, "")
    assert "policy.host_namespaces" in shown.stderr
    namesakes = [job(), configured("host", pod_config={"spec": {"hostPID": True}})]
    path.write_text(json.dumps([each | {"name": "same"} for each in namesakes]))
    shown = installation.run("render", "--json", path)
    assert (shown.returncode, len(shown.stdout.splitlines())) == (1, 1)

    eventually(lambda: "ProvisionTimeout" in [a.reason for a in client.status(hasty.id).attempts])
