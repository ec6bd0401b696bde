"""`broker check`, and the manual that goes with it."""

import json
import re

import pytest

from tests.support.checkout import ROOT
from tests.support.rbac import (
    allowing,
    new_namespace,
    silent_server,
    token_with,
    way_to,
    write_kubeconfig,
)
from workers.admin.config_file import read_settings
from workers.cluster.permissions import Permission, permissions_for
from workers.cluster.selection import config_of
from workers.kube.auth.contexts import KubeContext
from workers.sandbox.redis_server import RedisServer

MANUAL = (ROOT / "docs/operate/clusters.md").read_text()


def test_every_fault_is_named_with_its_remedy(installation, cluster, tmp_path):
    cluster.add_node("node")
    space = new_namespace(cluster)
    some = [Permission("pods", ("create", "get", "list")), Permission("secrets", ("get",))]
    unsafe = ["--appendonly", "no", "--maxmemory-policy", "allkeys-lru"]
    with silent_server() as (_, silent), RedisServer(tmp_path / "redis", unsafe) as redis:
        ways = {
            "good": way_to(cluster),
            "twin": way_to(cluster),
            "weak": way_to(cluster, space, token=token_with(cluster, space, some)),
            "expired": way_to(cluster, token="expired-token"),
            "silent": way_to(cluster, server=silent),
            "homeless": way_to(cluster, "no-such-namespace"),
            "nameless": way_to(cluster, new_namespace(cluster)),
        }
        result = installation.run(
            *("check", "--json", "--redis-url", redis.url),
            clusters=[write_kubeconfig(tmp_path / "config", ways)],
            settings=allowing(*ways, context_configs={"nameless": {"remote_identity": "absent"}}),
        )
    assert (result.returncode, result.stderr) == (1, "")
    assert redis.password not in result.stdout
    assert "expired-token" not in result.stdout
    of_redis, *rest = map(json.loads, result.stdout.splitlines())
    assert [each["remedy"] for each in of_redis["findings"]] == [
        "set `maxmemory-policy noeviction`",
        "set `appendonly yes` and `appendfsync always`",
    ]
    reports = {each["name"]: each for each in rest}
    good = reports.pop("good")
    assert (good["ok"], good["authentication"], good["gpus"]) == (True, "token", {"L4": 4})
    assert reports["weak"]["missing_permissions"] == [
        *("watch pods", "patch pods", "delete pods"),
        *("create secrets", "update secrets", "delete secrets"),
        *("get pods/log", "get pods/exec", "create pods/exec"),
        *("get pods/portforward", "create pods/portforward"),
        *("list events", "watch events"),
        *("list limitranges", "watch limitranges", "list resourcequotas", "watch resourcequotas"),
        *(
            "list nodes",
            "watch nodes",
            "list pods in all namespaces",
            "watch pods in all namespaces",
        ),
        "get runtimeclasses",
        *("list resourceslices", "watch resourceslices"),
        *("list resourceclaims in all namespaces", "watch resourceclaims in all namespaces"),
        *("create resourceclaims", "patch resourceclaims", "delete resourceclaims"),
    ]
    remedies = {
        "twin": "allow only one",
        "weak": "resources: [pods], verbs: [watch, patch, delete]",
        "expired": "log in again",
        "silent": f"check that {silent} is running",
        "homeless": "kubectl create namespace no-such-namespace",
        "nameless": "correct remote_identity",
    }
    for name, report in reports.items():
        assert not report["ok"]
        assert remedies[name] in report["findings"][0]["remedy"]
        assert report["reachable"] == (name != "silent")
    assert cluster.pods() == cluster.get("/api/v1/secrets")["items"] == []


@pytest.fixture
def manuals_site(tmp_path):
    example, _ = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
    (path := tmp_path / "workers.yaml").write_text(example)
    return config_of(read_settings(str(path)), KubeContext("east", "", "default", ""), "broker")


def test_the_manual_lists_every_permission(manuals_site):
    assert manuals_site.namespace == "ml"
    for each in permissions_for(manuals_site):
        scope = "cluster" if each.cluster_wide else "namespace"
        resource = f"{each.resource}.{each.group}".rstrip(".")
        assert f"| `{resource}` | {', '.join(each.verbs)} | {scope} |" in MANUAL
