"""`broker keygen`, the key's file, and the documented form of a signature."""

import re

import pytest
import yaml
from click.testing import CliRunner
from pydantic import ValidationError

from broker.cli.keygen import keygen
from broker.errors import InvalidInput
from broker.model.commands import Command
from broker.model.signing import Route, public_key_of
from broker.store.signing_key import KeyFile
from tests.support.checkout import ROOT
from workers.config.settings import Settings

PROTOCOL = (ROOT / "docs/protocol.md").read_text()
VECTOR = dict(re.findall(r"^\| (\w+)[^|]* \| `([^`]+)` \|$", PROTOCOL, re.MULTILINE))


def test_keygen_writes_a_private_file_once_where_clients_look(tmp_path, monkeypatch):
    monkeypatch.delenv("BROKER_SIGNING_KEY", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("BROKER_USER", 'zoë: "#1')
    assert KeyFile().read() is None
    printed = CliRunner().invoke(keygen).stdout
    assert (tmp_path / "broker/signing-key").stat().st_mode & 0o777 == 0o600
    assert "exists" in str(CliRunner().invoke(keygen).exception)
    assert CliRunner().invoke(keygen, ["--show"]).stdout == printed
    owner = Settings.model_validate(yaml.safe_load(printed)).owner('zoë: "#1')
    assert owner.public_keys == (public_key_of(KeyFile().read()),)


@pytest.mark.parametrize("form", ["{}", "\ufeff{}\r\n", "\n {} \n\n"])
def test_the_vector(tmp_path, form):
    (tmp_path / "key").write_bytes(form.format(VECTOR["Key"]).encode())
    key = KeyFile(tmp_path / "key").read()
    parts = VECTOR["Text"].split("\\0")
    route, (_, name, owner, time, body) = Route(*parts[1:4]), parts[4:]
    signed = route.sign(Command(version=1, id=name, owner=owner, time=int(time), body=body), key)
    assert public_key_of(key) == VECTOR["Public"]
    assert (signed.signature, route.reply_id(signed)) == (VECTOR["Signature"], VECTOR["Ticket"])


def test_a_key_in_the_wrong_place_is_refused_and_not_shown(tmp_path):
    private = VECTOR["Key"]
    (tmp_path / "public").write_text(VECTOR["Public"])
    for path, cause in [
        (tmp_path / "public", "not a private key"),
        (tmp_path / "absent", "No such file"),
        (private, "a file's path"),
    ]:
        with pytest.raises(InvalidInput, match=cause) as error:
            KeyFile(path).read()
        assert private not in str(error.value)
    with pytest.raises(ValidationError) as error:
        Settings.model_validate({"owners": {"ada": {"public_keys": [private]}}})
    assert private not in str(error.value)
