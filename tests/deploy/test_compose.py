"""compose.yaml, its scripts and the Dockerfile. test_guides.py runs jobs through them."""

import os
import re
import tomllib

import pytest
import redis
from dotenv import dotenv_values

from tests.support.checkout import ROOT
from tests.support.requirements import require_programs

INIT = "deploy/compose/init.sh 'my $config'"
ROLES = ("WORKER", "CLIENT", "MONITOR", "OPERATOR")
SECRETS = (*(f"{role}_PASSWORD" for role in ROLES), "BROKER_DASHBOARD_TOKEN")


def initialised(stack, kubeconfig="server: https://cluster.example\n"):
    (path := stack.folder / "my $config").write_text(kubeconfig)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    return stack.shell(INIT), dotenv_values(stack.folder / ".env")


def test_nothing_is_open_and_nothing_has_a_default_password(stack):
    assert "run deploy/compose/init.sh" in stack.shell("docker-compose config", code=1).stderr
    done, variables = initialised(stack)
    assert not done.stderr
    assert (stack.folder / ".env").stat().st_mode & 0o777 == 0o600
    assert ".env exists" in stack.shell(INIT, code=2).stderr
    assert dotenv_values(stack.folder / ".env") == variables
    passwords = {variables[name] for name in SECRETS}
    assert len(passwords) == len(SECRETS)

    services = stack.services("--profile prometheus")
    assert set(services) == {"redis", "worker", "dashboard", "prometheus"}
    for service in services.values():
        assert {each["host_ip"] for each in service["ports"]} == {"127.0.0.1"}
        lines = f"{service['command']} {service.get('healthcheck')} {done.stdout}"
        assert not any(each in lines for each in passwords)
    assert variables["WORKER_PASSWORD"] not in str(services["dashboard"])
    assert not any("image" in services[name] for name in ("worker", "dashboard"))
    config = stack.folder / "my $config"
    assert services["worker"]["user"] == f"{config.stat().st_uid}:{config.stat().st_gid}"
    assert services["worker"]["volumes"][0]["source"].replace("$$", "$") == str(config)

    (mounted := stack.folder / "mounted").mkdir()
    for each in services["prometheus"]["volumes"][1:]:
        (mounted / each["target"].removeprefix("/etc/broker/")).symlink_to(each["source"])
    [promtool] = require_programs("promtool")
    assert "1 rule files found" in stack.shell(f"{promtool} check config mounted/prom*").stdout


def test_a_kubeconfig_that_a_container_cannot_use_is_noticed(stack):
    done, _ = initialised(stack, "server: https://127.0.0.1:6443\nuser:\n  exec:\n")
    assert "names files or plugins" in done.stderr
    services = stack.services("--profile prometheus")
    for name in ("worker", "prometheus"):
        assert services[name]["network_mode"] == "host"
        assert not services[name].get("ports")
        assert "127.0.0.1:" in services[name]["command"][-1]


def test_redis_is_durable_and_knows_only_our_users(stack):
    _, variables = initialised(stack)
    services = stack.services()
    stack.up(services, "redis")

    def connect(role=None):
        login = f"broker-{role}:{variables[f'{role.upper()}_PASSWORD']}@" if role else ""
        return redis.Redis.from_url(f"redis://{login}127.0.0.1:{stack.port(6379)}")

    with pytest.raises(redis.AuthenticationError):
        connect().ping()
    for role in ("client", "monitor"):
        with pytest.raises(redis.exceptions.NoPermissionError):
            connect(role).set("broker:meta", "")
    connect("worker").set("broker:kept", "yes")
    stack.down()

    stack.up(services, "redis")
    assert connect("monitor").get("broker:kept") == b"yes"
    wanted = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}
    assert connect("operator").config_get(*wanted) == wanted


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"CLIENT_PASSWORD": ""}, "set CLIENT_PASSWORD to at least 16"),
        ({"WORKER_PASSWORD": "long enough, but@"}, "WORKER_PASSWORD goes into a URL"),
        ({"BROKER_PREFIX": "a/b"}, "BROKER_PREFIX may hold only"),
    ],
)
def test_redis_does_not_start_with_bad_settings(stack, variables, message):
    variables = dict.fromkeys(SECRETS, "x" * 16) | variables
    assert message in stack.shell("deploy/redis/start.sh --port 0", code=2, **variables).stderr


def test_the_image_gets_the_package_and_nothing_else():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {*wheel["packages"], *wheel["force-include"], project["project"]["readme"]}
    needed |= {"pyproject.toml", "constraints.txt"}
    dockerfile = (ROOT / "Dockerfile").read_text()
    copied = " ".join(re.findall(r"^COPY (?!--from)(.*) \S+$", dockerfile, re.MULTILINE))
    rules = re.findall(r"^[^#\n].*", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert rules[0] == "*"
    assert set(copied.split()) == {each[1:] for each in rules if each[0] == "!"} == needed
    assert int(re.findall(r"^USER (.*)", dockerfile, re.MULTILINE)[-1]) > 0
