"""What each kind of secret accepts."""

import pytest

from broker import InvalidInput
from broker.jobfiles.secret_files import from_directory, from_file
from broker.model.secrets import MAX_SECRET_BYTES, content_of
from tests.support.ssh_keys import new_key


@pytest.mark.parametrize("options", ["-t ed25519", "-t ecdsa -m PEM", "-t ecdsa -m PKCS8"])
def test_ssh_keys(tmp_path, options):
    key = new_key(tmp_path / "open", *options.split()).read_bytes()
    saved = key.replace(b"\n", b"\r\n").strip().decode().encode("utf-16")
    assert content_of("s", "git-ssh", {"key": saved}) == {"key": key}
    new_key(tmp_path / "locked", *options.split(), passphrase="sesame")
    for name, complaint in (("open.pub", "public key"), ("locked", "passphrase")):
        with pytest.raises(InvalidInput, match=complaint):
            content_of("s", "git-ssh", from_file(str(tmp_path / name), "git-ssh"))


@pytest.mark.parametrize(
    ("kind", "values", "complaint"),
    [
        *(("default", {k: b""}, "relative path") for k in ("../a", "/a", "a/./b", "a b", "..a")),
        ("default", {"a": b"", "a/b": b""}, "both a file and a folder"),
        ("default", {"a": bytes(MAX_SECRET_BYTES + 1)}, "limits a secret"),
        ("env", {"A": b"\xff"}, "UTF-8"),
        ("env", {}, "holds nothing"),
        ("s3", {"TOKEN": b"x"}, "AWS_"),
        ("gcs", {"credentials.json": b"[]"}, "not a Google"),
        ("registry", {"config.json": b'{"auths": {"r": {}}}'}, "credential store"),
    ],
)
def test_refusals(kind, values, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        content_of("s", kind, values)


def test_an_aws_folder_and_a_file_of_variables(tmp_path):
    (tmp_path / "config").write_bytes(b"\xef\xbb\xbf[default]\r\nregion = x")
    (tmp_path / "aws.env").write_text("export AWS_REGION=x\n")
    folder = content_of("s", "s3", from_directory(str(tmp_path), "s3"))
    assert folder == {"config": b"[default]\nregion = x\n"}
    assert from_file(str(tmp_path / "aws.env"), "s3") == {"AWS_REGION": b"x"}
