"""The Helm chart, installed in a real API server. tests/real_node runs its pods."""

import pytest
import yaml

from tests.support.helm import CHART, Helm
from tests.support.kubeconfigs import RBAC
from tests.support.rbac import new_namespace
from tests.support.rights import listed, rest_as, rights
from tests.support.waiting import eventually
from workers.admin.accounts.chart import chart_permissions
from workers.admin.config_file import read_settings

IMAGE = {"image": {"repository": "registry.example/kube-broker"}}


@pytest.fixture
def helm(cluster, tmp_path):
    return Helm(tmp_path, cluster.kubeconfig)


def test_the_chart_follows_the_code():
    assert (CHART / "permissions.yaml").read_text() == chart_permissions(), "run `make permissions`"
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert f'\nversion = "{version}"\n' in (CHART.parents[1] / "pyproject.toml").read_text()


def test_the_roles_follow_the_values(helm, cluster, tmp_path):
    home, jobs = new_namespace(cluster), new_namespace(cluster)
    helm.install(home, IMAGE)
    account = rest_as(cluster, home, "broker-worker")
    eventually(lambda: rights(account, home) == listed())

    def template():
        path = f"/apis/apps/v1/namespaces/{home}/deployments/broker-worker"
        return cluster.get(path)["spec"]["template"]

    first = template()
    strictest = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.patch(f"/api/v1/namespaces/{home}", {"metadata": {"labels": strictest}})
    pod = {"metadata": {"name": "trial"}, "spec": first["spec"]}
    cluster.create(f"/api/v1/namespaces/{home}/pods?dryRun=All", pod)

    own = {"namespace": jobs, "ports": "ingress"}
    shared = {"ports": "loadbalancer", "remote_identity": "SERVICE_ACCOUNT"}
    config = {
        "kubernetes": shared | {"context_configs": {"east": own}},
        "retention": {"max_log_bytes": 512_000_000},
    }
    helm.install(home, IMAGE | {"context": "east", "config": config})
    wanted = listed(ports="ingress", remote_identity="SERVICE_ACCOUNT")
    eventually(lambda: rights(account, jobs) == wanted)
    eventually(lambda: rights(account, home) == (wanted[1], wanted[1]))
    assert template()["metadata"]["annotations"] != first["metadata"]["annotations"]
    files = cluster.get(f"/api/v1/namespaces/{home}/configmaps/broker-worker")["data"]
    (path := tmp_path / "workers.yaml").write_text(files["workers.yaml"])
    assert read_settings(str(path)).retention.max_log_bytes == 512_000_000

    values = {"rbac": {"namespaceOnly": True}, "config": {"kubernetes": {"ports": "loadbalancer"}}}
    helm.install(home, IMAGE | values)
    eventually(lambda: rights(account, home) == listed(namespace_only=True, ports="loadbalancer"))

    assert helm.run("uninstall", "broker", "--namespace", home).returncode == 0
    for kind in ("roles", "rolebindings", "clusterroles", "clusterrolebindings"):
        assert not [
            each
            for each in cluster.get(f"{RBAC}/{kind}")["items"]
            if home in str(each) and each["metadata"]["name"].startswith("kube-broker-chart")
        ]


def test_the_optional_parts(helm):
    values = IMAGE | {
        "rbac": {"create": False},
        "serviceAccount": {"existing": "theirs"},
        "podMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
        "nodeSelector": {"pool": "system"},
    }
    assert helm.run("lint", "--strict", CHART, values=values).returncode == 0
    rendered = yaml.safe_load_all(helm.run("template", CHART, values=values).stdout)
    kinds = {each["kind"]: each for each in rendered}
    assert set(kinds) == {"ConfigMap", "Deployment", "PodDisruptionBudget", "PodMonitor"}
    pod = kinds["Deployment"]["spec"]["template"]
    assert pod["spec"]["serviceAccountName"] == "theirs"
    assert pod["spec"]["nodeSelector"] == {"pool": "system"}
    monitor = kinds["PodMonitor"]
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "no image is published"),
        (IMAGE | {"rbac": {"namespaceonly": True}}, "namespaceonly"),
        (IMAGE | {"config": {"kubernetes": {"ports": "nodeport"}}}, "write one of ingress"),
        (IMAGE | {"config": {"kubernetes": {"remote_identity": {"*": "a"}}}}, "give one name"),
    ],
)
def test_bad_values_are_refused(helm, values, message):
    done = helm.run("template", CHART, values=values)
    assert done.returncode == 1
    assert message in done.stderr
