"""The worker's account and the jobs' accounts, under real RBAC."""

import json
import shutil
import subprocess
import sys

from tests.support.kubeconfigs import Kubeconfigs
from tests.support.rbac import (
    allowing,
    new_namespace,
    run_on,
    token_with,
    way_to,
    write_kubeconfig,
)
from tests.support.waiting import eventually
from workers.cluster.permissions import permissions_for
from workers.cluster.selection import config_of
from workers.config.settings import Settings
from workers.kube.auth.contexts import KubeContext

# `broker worker`, but for where the service account is mounted.
WORKER_IN_A_POD = """
import os, pathlib, sys
from broker.store.address import Address
from workers.admin.config_file import read_settings
from workers.kube.auth.contexts import load_contexts
from workers.runtime.service import serve

load = lambda: load_contexts(os.environ, service_account_dir=pathlib.Path(sys.argv[1]))
serve(Address.resolve(None), read_settings(os.environ["BROKER_CONFIG"]), (), load)
"""


def needed(remote_identity=None):
    settings = Settings.model_validate({"kubernetes": {"remote_identity": remote_identity}})
    return permissions_for(config_of(settings, KubeContext("any", "", "default", ""), "any"))


def test_each_remote_identity_with_just_the_listed_permissions(installation, cluster, tmp_path):
    cluster.add_node("node", gpus=8)
    identities = {
        "own": "SERVICE_ACCOUNT",
        "named": "trainer",
        "local": "LOCAL_CREDENTIALS",
        "none": "NO_UPLOAD",
        "unset": None,
    }
    spaces = {name: new_namespace(cluster) for name in identities}
    tokens = {name: token_with(cluster, spaces[name], needed(identities[name])) for name in spaces}
    accounts = f"/api/v1/namespaces/{spaces['named']}/serviceaccounts"
    cluster.create(accounts, {"metadata": {"name": "trainer"}})
    config = write_kubeconfig(
        tmp_path / "config", {name: way_to(cluster, token=tokens[name]) for name in spaces}
    )
    overrides = {name: {"namespace": spaces[name]} for name in spaces}
    by_context = {name: each for name, each in identities.items() if each}
    for name in by_context:
        overrides[name]["remote_identity"] = by_context if name != "named" else "trainer"
    settings = allowing(*spaces, context_configs=overrides)

    checked = installation.run("check", clusters=[config], settings=settings)
    assert checked.returncode == 0, checked.stdout
    assert "warning" not in checked.stdout
    assert checked.stdout.count("GPUs: 8 L4") == len(spaces)

    worker = installation.start_worker(config, settings=settings, ready=spaces)
    script = f"until [ -e {tmp_path}/go ]; do sleep 0.1; done"
    jobs = {name: run_on(installation, name, run=script) for name in spaces}
    seen = {}
    for name, job in jobs.items():
        installation.until(job, state="running")
        [pod] = cluster.pods(f"broker/job={job.id}")
        assert pod["metadata"]["namespace"] == spaces[name]
        assert tokens[name] not in json.dumps(pod)
        seen[name] = pod["spec"]["serviceAccountName"], "serviceAccountToken" in json.dumps(pod)
    assert seen == {
        "own": ("broker-job", True),
        "named": ("trainer", True),
        **dict.fromkeys(("local", "none", "unset"), ("default", False)),
    }

    installation.client.cancel((cancelled := jobs.pop("none")).id)
    installation.until(cancelled, state="cancelled")
    (tmp_path / "go").touch()
    for job in jobs.values():
        installation.until(job, state="succeeded")
    eventually(lambda: not cluster.pods())
    assert "forbidden" not in worker.log.lower()


def test_the_in_cluster_context_is_served_beside_the_kubeconfigs(installation, cluster, tmp_path):
    cluster.add_node("node")
    namespace = new_namespace(cluster)
    (mount := tmp_path / "serviceaccount").mkdir()
    (mount / "namespace").write_text(namespace)
    in_namespace = [each for each in needed() if not each.cluster_wide]
    (mount / "token").write_text(token_with(cluster, namespace, in_namespace))
    shutil.copy(cluster.plane.authority, mount / "ca.crt")
    environment = installation.environment(
        cluster,
        settings={"kubernetes": {"allowed_contexts": "all"}},
        KUBERNETES_SERVICE_HOST="127.0.0.1",
        KUBERNETES_SERVICE_PORT=str(cluster.plane.port),
        BROKER_IN_CLUSTER_CONTEXT_NAME="home",
    )
    script = 'echo "\\"$BROKER_IN_CLUSTER_CONTEXT_NAME\\"" > "$BROKER_RESULT"'
    with subprocess.Popen(
        [sys.executable, "-c", WORKER_IN_A_POD, mount], env=environment
    ) as worker:
        try:
            eventually(lambda: sum(each.ready for each in installation.client.contexts()) == 2)
            jobs = {name: run_on(installation, name, run=script) for name in ("home", "east")}
            for name, job in jobs.items():
                assert installation.until(job, state="succeeded").result == name
        finally:
            worker.kill()
    spaces = {each.name: each.namespace for each in installation.client.contexts()}
    assert spaces == {"home": namespace, "east": "default"}


def test_a_job_outlasts_the_tokens_of_an_exec_plugin(installation, cluster, tmp_path):
    cluster.add_node("node")
    files = Kubeconfigs(tmp_path)
    files.grant(token=token_with(cluster, "default", needed()), expirationTimestamp="SOON")
    user = files.plugin('sed "s/SOON/$(date -u -d +2sec +%FT%TZ)/" "$HERE/grant"')
    config = write_kubeconfig(files.path, {"lab": way_to(cluster, **user)})
    installation.start_worker(config, ready=["lab"])

    job = run_on(installation, "lab", run="sleep 6")
    installation.until(job, state="running")
    runs = files.plugin_runs
    assert installation.until(job, state="succeeded").attempt == 1
    eventually(lambda: not cluster.pods())
    assert files.plugin_runs > runs
