import click
import pytest
from click.testing import CliRunner

from broker.cli.options import listen_option


def run(default, *arguments):
    command = click.command()(listen_option(default)(lambda listen: print(listen)))
    return CliRunner().invoke(command, arguments)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("9464", "127.0.0.1:9464"),
        ("0.0.0.0:0", "0.0.0.0:0"),
        (" LocalHost:65535 ", "localhost:65535"),
        ("[::]:80", "[::]:80"),
    ],
)
def test_the_host_is_loopback_unless_given(text, meant):
    assert run(None, "--listen", text).output == f"{meant}\n"


def test_defaults():
    assert (run(None).output, run(8000).output) == ("None\n", "127.0.0.1:8000\n")


@pytest.mark.parametrize(
    "text", ["", ":80", "host", "65536", "-1", "::1:80", "http://a:80", "[]:1"]
)
def test_anything_else_is_refused(text):
    result = run(None, "--listen", text)
    assert result.exit_code == 2
    assert "write a port" in result.output
