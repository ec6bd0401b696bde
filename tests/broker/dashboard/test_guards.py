"""Who is let in, and how the command refuses to start."""

import json
import os
import socket
import sys
from base64 import b64encode

import pytest
from click.testing import CliRunner

from broker.cli import main
from broker.dashboard.auth import checked_token, has_token, is_loopback_host
from broker.errors import InvalidInput
from tests.support.dashboard import dashboard
from tests.support.terminal import Terminal

TOKEN = "a-token:of-some-length"


def basic(text):
    return f"Basic {b64encode(text.encode()).decode()}"


def test_only_loopbacks_own_names_pass():
    good = ["localhost", "LocalHost:9", "127.0.0.1:8470", "127.9.9.9", "[::1]:8470"]
    bad = ["", "a.test", "localhost.a.test", "127.0.0.1.a.test", "localhost:1@a.test", "0.0.0.0"]
    assert [host for host in good + bad if is_loopback_host(host)] == good


def test_only_the_whole_token_passes():
    good = [f"Bearer {TOKEN}", f"bearer {TOKEN}", basic(f"ada:{TOKEN}"), basic(f":{TOKEN}")]
    bad = ["", TOKEN, "Bearer", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", f"Other {TOKEN}"]
    bad += ["Bearer é\udcff", "Basic !", basic(TOKEN), basic("ada:")]
    assert [header for header in good + bad if has_token(header, TOKEN)] == good


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "dashboard.test"])
def test_another_address_needs_a_token(host):
    with pytest.raises(InvalidInput, match="BROKER_DASHBOARD_TOKEN"):
        checked_token(" ", host)
    assert checked_token(f"{TOKEN}\n", host) == TOKEN


def test_the_command_checks_the_token_without_repeating_it():
    ran = CliRunner().invoke(
        main, "dashboard --listen 0", env={"BROKER_DASHBOARD_TOKEN": "hunter2"}
    )
    assert ran.exit_code == 2
    assert "16 to" in ran.stderr
    assert "hunter2" not in ran.output


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    ran = CliRunner().invoke(main, "dashboard --listen 0")
    assert (ran.exit_code, "kube-broker[dashboard]" in ran.stderr) == (1, True)


def test_without_a_token(installation, tmp_path):
    with dashboard(installation.environment(), tmp_path) as served:
        for path in ("", "static/main.js", "api/overview", "api/jobs/abcd/log"):
            assert served.get(path, {"Host": "localhost:9"})[0] == 200
            status, headers, _ = served.get(path, {"Host": "rebound.test"})
            assert status == 403
            assert headers["Content-Security-Policy"].startswith("default-src 'none'")
            assert served.get(path, method="POST")[0] == 405
            linked = served.get(path, {"Sec-Fetch-Site": "cross-site"})[0]
            assert linked == (403 if path else 200)
        assert served.get("static/../server.py")[0] == 404
        for path, status, words in [
            ("api/jobs?state=runing", 400, "running"),
            ("api/jobs?before=-1", 400, "does not exist"),
            ("api/jobs/abcd/log?rank=x", 400, "whole number"),
            ("api/jobs/abcd", 404, "not found"),
            ("api/jobs/%ff", 404, "not found"),
        ]:
            answer = served.get(path)
            assert (answer[0], words in json.loads(answer[2])["error"]) == (status, True)
        assert served.json("api/jobs?owner=%ff%00&group=*&text=%ed%a0%80")["jobs"] == []
        terminal = Terminal(tmp_path, installation.environment(XDG_CONFIG_HOME=os.fspath(tmp_path)))
        taken = terminal.run("dashboard", "--listen", str(served.port), code=1)
        assert f"Cannot listen on 127.0.0.1:{served.port}" in taken.stderr


def test_with_a_token(installation, tmp_path):
    with dashboard(installation.environment(BROKER_DASHBOARD_TOKEN=TOKEN), tmp_path) as served:
        for path in ("", "static/main.js", "api/overview", "api/jobs/abcd/log"):
            assert served.get(f"{path}?token={TOKEN}")[0] == 401
            assert served.get(path, {"Authorization": basic("ada:wrong")})[0] == 401
            signed_in = {"Authorization": f"Bearer {TOKEN}", "Host": "dashboard.test"}
            assert served.get(path, signed_in)[0] == 200
        with socket.create_connection(("127.0.0.1", served.port), 10) as connection:
            connection.sendall(f"GET / HTTP/1.1\r\nAuthorization : Bearer {TOKEN}\r\n\r\n".encode())
            assert b" 400 " in connection.recv(100)
    assert TOKEN not in served.log.read_text()
