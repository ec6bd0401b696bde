import subprocess

import pytest
from click.testing import CliRunner

from broker.cli import main
from tests.support.shell import path_with_broker


def offered(cli, line, **env):
    """What bash offers at the end of the line."""
    script = """
        eval "$(broker completion bash)"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _broker_completion broker
        echo "${COMPREPLY[@]}"
    """
    path = path_with_broker()
    done = subprocess.run(
        ["bash", "-c", script, "bash", *line.split(" ")],
        env=cli.env | {"PATH": path} | env,
        capture_output=True,
        text=True,
    )
    assert done.stderr == ""
    return done.stdout.split()


async def test_bash_completes_commands_states_and_ids(backend, cli):
    await backend.bob.submit({})
    mine = await backend.queued({}, {})
    assert offered(cli, "broker ret") == ["retry"]
    assert offered(cli, "broker retry --state su") == ["submitted", "succeeded"]
    assert offered(cli, "broker cancel ") == mine[::-1]
    assert offered(cli, "broker logs ") == mine[::-1]
    nowhere = {"BROKER_REDIS_URL": f"unix://{cli.folder}/no.sock"}
    assert offered(cli, "broker status ", **nowhere) == []
    line = f"broker --redis-url {backend.url} status {mine[0][:8]}"
    assert offered(cli, line, **nowhere) == mine[:1]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_their_script(shell):
    script = CliRunner().invoke(main, ["completion", shell]).stdout
    assert f"_BROKER_COMPLETE={shell}_complete" in script
