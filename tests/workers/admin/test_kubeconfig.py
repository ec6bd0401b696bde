"""`broker kubeconfig`, against real RBAC. tests/real_node has it with a token controller."""

import json

import pytest
import yaml
from click.testing import CliRunner

from broker.cli import main
from tests.support.accounts import collection_of
from tests.support.kubeconfigs import RBAC
from tests.support.rbac import new_namespace, token_with, way_to, write_kubeconfig
from tests.support.rights import listed, rest_of, rights
from tests.support.waiting import eventually
from workers.cluster.permissions import ALWAYS, Permission
from workers.kube.auth.contexts import load_contexts
from workers.manifests.naming import is_brokers_secret
from workers.sandbox.rest import RestError

OURS = "broker/account"


@pytest.fixture
def command(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("workers.admin.accounts.apply._MAX_TOKEN_WAIT", 0)

    def run(*arguments, ways=None, code=0, **settings):
        (config := tmp_path / "workers.yaml").write_text(json.dumps({"kubernetes": settings}))
        admin = write_kubeconfig(tmp_path / "admin", ways or {"east": way_to(cluster)})
        environment = {"KUBECONFIG": str(admin), "BROKER_CONFIG": str(config)}
        done = CliRunner().invoke(
            main, ["kubeconfig", *arguments], env=environment, catch_exceptions=False
        )
        assert done.exit_code == code, done.stderr
        assert "eyJ" not in done.stderr  # as every token of an account starts
        assert cluster.plane.token not in done.output
        assert not (code and done.stdout)
        return done

    return run


@pytest.fixture
def space(prefix):
    """A namespace that does not exist yet."""
    return prefix


def versions(cluster):
    kinds = ("roles", "rolebindings", "clusterroles", "clusterrolebindings")
    paths = ["/api/v1/serviceaccounts", "/api/v1/secrets", *(f"{RBAC}/{each}" for each in kinds)]
    found = [cluster.get(path, labelSelector=OURS) for path in paths]
    found.append(cluster.get("/api/v1/namespaces"))
    return {each["metadata"]["resourceVersion"] for page in found for each in page["items"]}


def test_it_grants_the_list_and_nothing_more(command, cluster, space):
    first = command("--namespace", space)
    account = rest_of(first.stdout)
    eventually(lambda: rights(account, space) == listed())
    # Spelt out, so that widening the list is a decision.
    here, everywhere = rights(account, space)
    assert {(resource, verb) for _, resource, verb in everywhere} == {
        *(("nodes", "list"), ("nodes", "watch"), ("pods", "list"), ("pods", "watch")),
        ("runtimeclasses", "get"),
        *(
            (each, verb)
            for each in ("resourceslices", "resourceclaims")
            for verb in ("list", "watch")
        ),
    }
    assert {resource for _, resource, _ in here - everywhere} == {
        *("pods", "pods/log", "pods/exec", "pods/portforward", "secrets", "events"),
        *("resourceclaims", "limitranges", "resourcequotas"),
    }
    with pytest.raises(RestError, match="403"):
        account.get(f"/api/v1/namespaces/{space}/secrets")

    before = versions(cluster)
    again = command("--namespace", space)
    assert versions(cluster) == before
    assert ("created" in first.stderr, "created" in again.stderr) == (True, False)
    assert "expires at" in again.stderr
    assert rights(rest_of(again.stdout), space) == rights(account, space)


def test_each_run_widens_or_narrows_the_same_account(command, space):
    account = rest_of(command("--namespace", space, "--super-user").stdout)
    eventually(lambda: rights(account, space) == ({("*", "*", "*")},) * 2)
    for settings in ({"ports": "ingress", "remote_identity": "SERVICE_ACCOUNT"}, {}):
        command(namespace=space, **settings)
        eventually(lambda wanted=settings: rights(account, space) == listed(**wanted))
    assert "deleted ClusterRoleBinding" in command("--namespace-only", namespace=space).stderr
    eventually(lambda: rights(account, space) == listed(namespace_only=True))


def test_the_kubeconfig_stands_alone_and_keeps_the_names(command, cluster, space, tmp_path):
    place, user, _ = way_to(cluster)
    named = place | {"tls-server-name": "localhost"}
    ways = {"a": way_to(cluster), "arn:b/c": (named, user, space), "d": way_to(cluster, "unasked")}
    done = command("--context", "arn:b/c", "--context", "a", "--service-account", space, ways=ways)
    assert "only from this machine" in done.stderr
    (path := tmp_path / "generated").write_text(done.stdout)
    found = load_contexts({"KUBECONFIG": str(path)}, service_account_dir=tmp_path)
    assert found.current == "arn:b/c"
    assert {name: each.namespace for name, each in found.by_name.items()} == {
        "arn:b/c": space,
        "a": "default",
    }
    assert found.by_name["arn:b/c"].cluster.tls_server_name == "localhost"
    assert str(cluster.plane.folder) not in done.stdout
    assert len({each.user.token for each in found.by_name.values()}) == 2


def test_no_job_may_mount_the_token_and_deleting_it_revokes(command, cluster, space):
    account = rest_of(command("--namespace", space).stdout)
    secrets = f"/api/v1/namespaces/{space}/secrets"
    [secret] = cluster.get(secrets, labelSelector=OURS)["items"]
    assert is_brokers_secret(secret["metadata"]["name"])
    cluster.delete(secrets, labelSelector=OURS)

    def refused():
        try:
            rights(account, space)
        except RestError as error:
            return error.status == 401

    eventually(refused)


def test_an_existing_account_gets_a_token_and_no_rights(command, cluster):
    space = new_namespace(cluster)
    options = ("--existing", "--service-account", "theirs", "--namespace", space)
    assert "there is no service account theirs" in command(*options, code=1).stderr
    cluster.create(f"/api/v1/namespaces/{space}/serviceaccounts", {"metadata": {"name": "theirs"}})
    assert rights(rest_of(command(*options).stdout), space) == (set(), set())


def test_a_dry_run_needs_no_credentials_and_prints_what_a_run_makes(command, cluster, space):
    ways = {"east": way_to(cluster, token="refused")}
    for each in yaml.safe_load_all(command("--dry-run", namespace=space, ways=ways).stdout):
        cluster.create(collection_of(each), each)
    before = versions(cluster)
    account = rest_of(command(namespace=space).stdout)
    assert versions(cluster) == before
    eventually(lambda: rights(account, space) == listed())


def test_one_namespaces_administrator_is_refused_whole_or_served(command, cluster, space):
    own = new_namespace(cluster)
    manage = ("create", "get", "patch")
    held = [each for each in ALWAYS if not each.cluster_wide]
    held += [Permission(each, manage) for each in ("serviceaccounts", "serviceaccounts/token")]
    held += [
        Permission(each, manage, "rbac.authorization.k8s.io") for each in ("roles", "rolebindings")
    ]
    ways = {
        "all": way_to(cluster, space),
        "one": way_to(cluster, own, token=token_with(cluster, own, held)),
    }
    before = versions(cluster)
    refused = command(ways=ways, allowed_contexts="all", code=1).stderr
    assert refused.startswith("one: 403 Forbidden")
    assert "--namespace-only" in refused
    assert versions(cluster) == before

    account = rest_of(command("--namespace-only", "--context", "one", ways=ways).stdout)
    eventually(lambda: rights(account, own) == listed(namespace_only=True))


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ("--existing --super-user", {}, "only one of"),
        ("--namespace-only --super-user", {}, "only one of"),
        ("--namespace a/b", {}, "--namespace: 'a/b' is not"),
        ("--service-account ../x", {}, "--service-account: '../x' is not"),
        ("--service-account default", {}, "pods run as default"),
        ("--service-account trainer", {"remote_identity": "trainer"}, "pods run as trainer"),
        ("--namespace a", {"namespace": "b"}, "puts the jobs of east in b"),
        ("--context eest", {}, "Did you mean east"),
    ],
)
def test_bad_input_changes_nothing(command, cluster, arguments, settings, message):
    before = versions(cluster)
    assert message in command(*arguments.split(), code=2, **settings).stderr
    assert versions(cluster) == before
