"""Secrets from the command line to the container, and everywhere that they must not be."""

import hashlib
import json
import re
import shlex
from base64 import b64decode, b64encode
from pathlib import Path

import pytest

from broker import InvalidInput, NotFound, Refused
from tests.support.checkout import ROOT
from tests.support.jobs import job, pod_of
from tests.support.requirements import require_programs
from tests.support.waiting import eventually
from tests.support.workers import Installation
from workers.sandbox.redis_server import RedisServer

MARK = "marked-7f3a9c1e5b2d8046"
MANUAL = (ROOT / "docs/jobs/secrets.md").read_text()
# Digests, so that the value itself is not in the result.
DIGESTS = """
cd "$(mktemp -d -p "${GO%/*}")"
for text in "$TOKEN" "$ONCE" "$AWS_SECRET_ACCESS_KEY" "$(cat "$BROKER_GIT_SSH/key")" \
    "$(cat "$AWS_SHARED_CREDENTIALS_FILE")" "$(cat "$GOOGLE_APPLICATION_CREDENTIALS")"; do
  echo "$text" | grep -o 'marked-[0-9a-f]*' | tr -d '\n' | sha256sum | cut -c1-8
done > sums
sha256sum < "$BROKER_SECRETS/certs/deep/er/blob" | cut -c1-8 >> sums
printf '"%s"' "$(xargs < sums)" > "$BROKER_RESULT"
until [ -e "$GO" ]; do sleep 0.1; done
exit $CODE
"""


def pem(text):
    return f"-----BEGIN RSA PRIVATE KEY-----\n{text}\n-----END RSA PRIVATE KEY-----\n"


def disguises(value):
    """Raw, and in base64 once and twice, at each alignment."""
    forms = [value.encode()]
    for _ in range(2):
        forms += [b64encode(b"x" * n + form)[4:-4] for form in forms for n in range(3)]
    return forms


def objects(cluster, installation):
    selector = f"broker/install={installation.prefix},broker/kind"
    return cluster.get("/api/v1/secrets", labelSelector=selector)["items"]


def names(cluster, installation):
    return sorted(
        e["metadata"]["annotations"]["broker/name"] for e in objects(cluster, installation)
    )


@pytest.fixture
def logged(prefix, tmp_path):
    """An installation whose Redis has every write in its append-only file."""
    require_programs("redis-server")
    options = ["--appendonly", "yes", "--appendfsync", "always"]
    with RedisServer(tmp_path / "redis", options) as server:
        installation = Installation(server.url, prefix, tmp_path)
        yield installation
        installation.close()


def test_a_value_is_in_the_container_and_nowhere_else(logged, cluster, tmp_path, monkeypatch):
    cluster.add_node("one")
    settings = {"kubernetes": {"custom_metadata": {"labels": {"team": "vision"}}}}
    worker = logged.start_worker(cluster, settings=settings, BROKER_LOG_LEVEL="debug")
    client, said = logged.client, []
    blob = b"\0\xff\r\n" + MARK.encode()
    files = {
        "certs/deep/er/blob": blob,
        "deploy_key": pem(MARK).encode(),
        "credentials": f"[default]\naws_secret_access_key = {MARK}\n".encode(),
        "account.json": json.dumps({"type": "service_account", "private_key": MARK}).encode(),
    }
    monkeypatch.chdir(tmp_path)
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)

    def run(*words, code=0):
        done = logged.run(*words, TOKEN=MARK, ONCE=MARK, password=MARK)
        said.append(done.stdout + done.stderr)
        assert done.returncode == code, said[-1]
        return done.stdout

    for line in re.findall(r"^broker (secret (?:create|list).*)", MANUAL, re.M):
        run(*shlex.split(line))
    client.create_secret("keys", {"AWS_SECRET_ACCESS_KEY": MARK}, kind="S3")
    assert "deep/er/blob" in said[-1]
    stored = objects(cluster, logged)
    assert [each["metadata"]["labels"]["team"] for each in stored] == ["vision"] * 7
    [pull] = [each for each in stored if each["type"] == "kubernetes.io/dockerconfigjson"]
    [login] = json.loads(b64decode(pull["data"][".dockerconfigjson"]))["auths"].values()
    assert b64decode(login["auth"]).decode() == f"robot:{MARK}"

    for kind in ("default", "env", "git-ssh", "s3", "gcs", "registry"):
        with pytest.raises(InvalidInput) as error:
            client.create_secret("bad", {"not a key": MARK}, kind=kind)
        said.append(str(error.value))
    run("secret", "create", "bad", "--from-file", "deploy_key", code=2)
    run("submit", "--secret", MARK, "--", "true", code=2)

    spec = job(DIGESTS, envs={"GO": str(tmp_path / "go")}, matrix={"CODE": ["0", "3"]})
    Path("job.json").write_text(json.dumps(spec | {"secrets": {"ONCE": None}}))
    run("submit", "job.json", "--secret", "ONCE", "--json")
    sent = list(client.jobs())
    pods = [pod_of(cluster, each) for each in sent]
    assert pods[0]["spec"]["imagePullSecrets"] == [{"name": pull["metadata"]["name"]}]
    assert len(objects(cluster, logged)) == 8
    assert len(client.secrets()) == 7
    other = client.submit(job('echo "[${ONCE:+1}]" > "$BROKER_RESULT"', secrets=["hf"]))
    assert client.wait(other.id, 60).result == []
    Path("go").touch()
    ended = client.wait_many([each.id for each in sent], 60)
    digests = [hashlib.sha256(each).hexdigest()[:8] for each in [MARK.encode()] * 6 + [blob]]
    assert [(each.exit_code, each.result.split()) for each in ended] == [(0, digests), (3, digests)]
    eventually(lambda: len(objects(cluster, logged)) == 7)
    with pytest.raises(Refused, match="Submit it again with --secret ONCE"):
        client.retry(ended[1].id)

    appended = b"".join(path.read_bytes() for path in (tmp_path / "redis").rglob("*.aof"))
    assert b"secret_put" in appended
    assert worker.logged("change")
    seen = [said, pods, list(client.events()), [client.status(each.id) for each in sent]]
    seen += [cluster.get("/api/v1/events"), client.render(job(secrets={"ONCE": MARK}))]
    everything = appended + (worker.log + repr(seen)).encode()
    assert [form for form in disguises(MARK) if form in everything] == []


def test_replacing_deleting_and_a_context_that_is_away(installation, cluster, second_cluster):
    second_cluster.add_node("one")
    installation.start_worker(cluster)
    west = installation.start_worker(second_cluster)
    ada, bob = installation.client, installation.client_of("bob")
    west.stop()

    def statuses(deliveries):
        return {each.context: each.status for each in deliveries}

    away = {cluster.name: "stored", second_cluster.name: "pending"}
    assert statuses(ada.create_secret("old", {"key": pem("a")}, kind="git-ssh")) == away
    [first] = objects(cluster, installation)
    ada.create_secret("new", {"key": pem("b")}, kind="git-ssh")
    [second] = objects(cluster, installation)
    assert second["metadata"]["uid"] == first["metadata"]["uid"]
    assert b64decode(second["data"]["key"]).decode() == pem("b")
    assert statuses(ada.delete_secret("old")) == {second_cluster.name: "pending"}
    ada.create_secret("db", {"server": "s", "username": "u", "password": "p"}, kind="registry")
    ada.create_secret("db", {"A": "ada's"})
    ada.create_secret("brief", {"B": "1"})
    assert statuses(ada.delete_secret("brief")) == away | {cluster.name: "deleted"}
    bob.create_secret("db", {"A": "bob's"}, contexts=[cluster.name])
    assert names(cluster, installation) == ["db", "db", "new"]

    report = job("""printf '"%s"' "$A$C" > "$BROKER_RESULT" """, infra=f"k8s/{second_cluster.name}")
    hers = ada.submit_many([report | {"secrets": {"C": value}} for value in "12"])
    his = bob.submit(report)
    installation.start_worker(second_cluster)
    results = [each.result for each in ada.wait_many([each.id for each in hers], 30)]
    assert results == ["ada's1", "ada's2"]
    installation.until(his, reason="SecretMissing")
    bob.create_secret("db", {"A": "bob's"})
    assert bob.wait(his.id, 60).result == "bob's"
    for each in (cluster, second_cluster):
        eventually(lambda each=each: names(each, installation) == ["db", "db", "new"])
    with pytest.raises(NotFound):
        ada.delete_secret("brief")

    for worker in installation.workers:
        worker.kill()
    listed = [(e.owner, e.name, e.kind, len(e.contexts)) for e in ada.secrets(all_users=True)]
    assert listed == [
        ("ada", "db", "env", 2),
        ("ada", "new", "git-ssh", 2),
        ("bob", "db", "env", 2),
    ]
    assert [each.name for each in bob.secrets()] == ["db"]


def test_a_missing_value_is_refused_before_anything_is_sent(installation):
    with pytest.raises(InvalidInput, match=r"job 2: secret_envs\.A: has no value"):
        installation.client.submit_many([job(), job(secrets={"A": None})])
    assert list(installation.client.jobs()) == []
