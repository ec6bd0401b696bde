import codecs
import json
import os

import pytest
import yaml

from broker.errors import InvalidInput
from tests.support.checkout import ROOT
from tests.support.kubeconfigs import entry, new_account, whoami
from workers.kube.api import Api
from workers.kube.errors import ApiError, CredentialError

TOKEN = "s3cr3t-t0ken"
CLEAN = f"""\
current-context: lab
clusters:
- name: c
  cluster:
    server: https://127.0.0.1:1
users:
- name: u
  user:
    token: {TOKEN}
contexts:
- name: lab
  context:
    cluster: c
    user: u
    namespace: team
"""
AS_JSON = json.dumps(yaml.safe_load(CLEAN), indent="\t")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\t\n").encode(),
        f"---\n{CLEAN}preferences: null\n---\n".encode(),
        AS_JSON.encode(),
        codecs.BOM_UTF8 + AS_JSON.encode(),
        AS_JSON.encode("utf-16"),
    ],
    ids=["clean", "bom", "utf16", "crlf", "tabs", "markers", "json", "json-bom", "json-utf16"],
)
def test_ordinary_files_read_alike(configs, content):
    configs.path.write_bytes(content)
    context = configs.load().by_name["lab"]
    assert (context.server, context.namespace) == ("https://127.0.0.1:1", "team")
    assert context.user.token == TOKEN
    assert TOKEN not in repr((context, context.user, configs.load()))


@pytest.mark.parametrize("text", ["010", "1.10", "no", "12:30", "2024-01-01", "1_000", "42", "="])
def test_unquoted_values_stay_as_typed(configs, text):
    configs.path.write_text(CLEAN.replace("team", text))
    assert configs.load().by_name["lab"].namespace == text


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (CLEAN.replace(TOKEN, f"{TOKEN}: x"), "line 9: .*not valid YAML"),
        (CLEAN.replace(TOKEN, f"*{TOKEN}"), "line 9: .*not valid YAML"),
        (CLEAN.replace(TOKEN, f"{TOKEN}\0"), "line 9: .*not valid YAML"),
        (CLEAN.replace(TOKEN, f"!{TOKEN} x"), "line 9: .*not valid YAML"),
        (CLEAN.replace(TOKEN, f"[{TOKEN}]"), "line 9: .*`token` must be text"),
        (CLEAN.replace(f"token: {TOKEN}", f"token:{TOKEN}"), "line 9: .*`user` must be a mapping"),
        (CLEAN.replace("token: ", "as-groups: "), "line 9: .*`as-groups` must be a list"),
        (CLEAN.replace("token: ", "Token: "), "line 9: .*spelt `token`"),
        (CLEAN.replace("server: ", "proxyURL: "), "line 5: .*spelt `proxy-url`"),
        (CLEAN + "- name: lab\n", "line 16: .*two entries are named 'lab'"),
        (CLEAN.replace("    token", "\ttoken"), "line 9: .*Replace the tabs"),
        (CLEAN.replace("context: lab", "context:\xa0lab"), "Replace the no-break spaces"),
        (f"```yaml\n{CLEAN}```", "line 1: .*Markdown fence"),
        (TOKEN, "line 1: .*must be a mapping"),
        ("- " * 2000, "not valid YAML"),
    ],
    ids=range(15),
)
def test_a_malformed_file_gets_one_message_without_its_token(configs, content, complaint):
    configs.path.write_text(content)
    with pytest.raises(InvalidInput, match=complaint) as caught:
        configs.load()
    (message,) = caught.value.problems
    assert message.startswith(str(configs.path))
    assert TOKEN not in message


def test_the_manuals_example(configs):
    page = (ROOT / "docs/operate/clusters.md").read_text().partition("## Credentials")[2]
    configs.path.write_text(page.split("```yaml")[1].split("```")[0])
    context = configs.load().by_name["lab"]
    assert (context.problem, context.authentication) == ("", "exec plugin aws")
    assert context.cluster.certificate_authority == str(configs.folder / "lab-ca.crt")


def test_a_folder_is_no_kubeconfig(configs):
    with pytest.raises(InvalidInput, match="cannot read this kubeconfig: Is a directory"):
        configs.load(KUBECONFIG=str(configs.folder))


def test_home_is_the_default_and_no_file_means_no_contexts(configs):
    configs.file(".kube/config", CLEAN)
    assert configs.load(KUBECONFIG="", HOME=str(configs.folder)).current == "lab"
    contexts = configs.load(HOME=str(configs.folder))
    assert (contexts.by_name, contexts.current) == ({}, None)


async def test_merged_files_keep_their_own_relative_paths(configs, cluster, monkeypatch):
    name, token = new_account(cluster)
    configs.file("a/ca.crt", cluster.plane.authority.read_text())
    configs.file("b/keys/token", token)
    first = {
        "clusters": [
            {"name": "c", "cluster": entry(cluster) | {"certificate-authority": "ca.crt"}}
        ],
        "contexts": [{"name": "lab", "context": {"cluster": "c", "user": "u"}}],
    }
    configs.file("a/config", json.dumps(first))
    configs.file("b/config", CLEAN.replace(f"token: {TOKEN}", "tokenFile: keys/token"))
    configs.file("c/config", CLEAN.replace("lab", "other"))
    monkeypatch.chdir(configs.folder)
    contexts = configs.load(
        KUBECONFIG=os.pathsep.join(["a/config", "", "missing", "b/config", "c/config"])
    )
    monkeypatch.chdir("/")
    assert (list(contexts.by_name), contexts.current) == (["lab", "other"], "lab")
    assert contexts.by_name["lab"].namespace == "default"
    async with Api(contexts.by_name["lab"]) as api:
        assert await whoami(api) == name


async def test_odd_names_stay_apart_and_a_broken_context_harms_no_other(configs, cluster):
    accounts = {name: new_account(cluster) for name in ("me@lab", "a/b", "a:b")}
    document = {
        "clusters": [{"name": "c", "cluster": entry(cluster)}],
        "users": [{"name": n, "user": {"token": token}} for n, (_, token) in accounts.items()],
        "contexts": [{"name": n, "context": {"cluster": "c", "user": n}} for n in [*accounts, "x"]],
    }
    configs.path.write_text(json.dumps(document))
    contexts = configs.load().by_name
    for name, (user, _) in accounts.items():
        async with Api(contexts[name]) as api:
            assert await whoami(api) == user
    async with Api(contexts["x"]) as api:
        with pytest.raises(CredentialError, match="context x: the kubeconfig has no user 'x'"):
            await whoami(api)


@pytest.mark.parametrize("server", ["", "ftp://h", "https://h:port", f"https://u:{TOKEN}@h"])
def test_an_unusable_server_is_the_contexts_problem(configs, server):
    configs.write({"server": server}, {})
    context = configs.load().by_name["lab"]
    assert "set `server`" in context.problem
    assert TOKEN not in repr(context)


@pytest.mark.parametrize(
    "cluster_entry",
    [
        {"server": "http://cluster.invalid"},
        {"server": "http://127.0.0.1:1", "proxy-url": "http://proxy.invalid"},
    ],
)
def test_credentials_never_cross_a_network_in_the_clear(configs, cluster_entry):
    configs.write(cluster_entry, {"token": TOKEN})
    context = configs.load().by_name["lab"]
    assert (context.authentication, context.user.token) == ("none (plain HTTP)", "")


def mount(configs, cluster, token):
    """Gives the machine what a pod has, and returns the pod's variables."""
    configs.file("serviceaccount/token", token)
    configs.file("serviceaccount/namespace", "jobs\n")
    configs.file("serviceaccount/ca.crt", cluster.plane.authority.read_text())
    port = str(cluster.plane.port)
    return {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": port}


async def test_the_in_cluster_context_stands_beside_the_others(configs, cluster, own_cluster):
    name, token = new_account(cluster)
    pod = mount(configs, cluster, token)
    assert configs.load(**pod).current == "in-cluster"
    configs.write(entry(own_cluster), {"token": own_cluster.plane.token})
    contexts = configs.load(**pod)
    assert (list(contexts.by_name), contexts.current) == (["lab", "in-cluster"], "lab")
    inside = contexts.by_name["in-cluster"]
    assert (inside.in_cluster, inside.namespace) == (True, "jobs")
    async with Api(inside, reread=0) as here, Api(contexts.by_name["lab"]) as there:
        assert [await whoami(here), await whoami(there)] == [name, "admin"]
        rotated, token = new_account(cluster)
        configs.file("serviceaccount/token", token)
        assert await whoami(here) == rotated


@pytest.mark.parametrize("broken", ["lab", "in-cluster"])
async def test_neither_kind_of_context_falls_back_to_the_other(configs, cluster, broken):
    _, token = new_account(cluster)
    pod = mount(configs, cluster, "stale" if broken == "in-cluster" else token)
    configs.write(entry(cluster), {} if broken == "lab" else {"token": token})
    async with Api(configs.load(**pod).by_name[broken]) as api:
        with pytest.raises(ApiError, match=f"401 .*context {broken} "):
            await whoami(api)


def test_a_missing_current_context_does_not_become_the_in_cluster_one(configs):
    configs.file("serviceaccount/token", TOKEN)
    configs.path.write_text("current-context: gone")
    assert configs.load().current is None


def test_naming_the_in_cluster_context(configs):
    configs.file("serviceaccount/token", TOKEN)
    sky = {"SKYPILOT_IN_CLUSTER_CONTEXT_NAME": "sky"}
    assert configs.load(**sky).current == "sky"
    assert configs.load(**sky, BROKER_IN_CLUSTER_CONTEXT_NAME="ours").current == "ours"
    configs.path.write_text(CLEAN)
    with pytest.raises(InvalidInput, match="Set BROKER_IN_CLUSTER_CONTEXT_NAME to another"):
        configs.load(BROKER_IN_CLUSTER_CONTEXT_NAME="lab")


def test_the_in_cluster_address(configs):
    configs.file("serviceaccount/token", TOKEN)
    assert "KUBERNETES_SERVICE_HOST" in configs.load().by_name["in-cluster"].problem
    context = configs.load(KUBERNETES_SERVICE_HOST="::1").by_name["in-cluster"]
    assert context.server == "https://[::1]:443"
