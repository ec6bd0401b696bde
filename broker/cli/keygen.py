"""`broker keygen`."""

import json

import click

from broker.cli import output
from broker.cli.options import json_option, not_empty
from broker.errors import InvalidInput


@click.command()
@click.argument("file", required=False, callback=not_empty)
@click.option("--show", is_flag=True, help="Print the public key of an existing key file.")
@json_option
def keygen(file: str | None, show: bool, as_json: bool) -> None:
    """Make a signing key, which proves to workers who you are.

    The command writes the private key to FILE, and prints the public key as lines for the worker
    config. The default FILE is the one that clients read: BROKER_SIGNING_KEY if that is set, or
    else ~/.config/broker/signing-key.

    \b
    Examples:
      broker keygen
      BROKER_USER=nightly broker keygen nightly.key
    """
    from broker.model.signing import public_key_of
    from broker.store.address import owner_of
    from broker.store.signing_key import KeyFile

    owner, key_file = owner_of(None), KeyFile(file)
    key = key_file.read() if show else key_file.create()
    if key is None:
        raise InvalidInput(f"There is no key at {key_file.path}. Make one with `broker keygen`.")
    public_key = public_key_of(key)
    if as_json:
        row = {"owner": owner, "public_key": public_key, "file": str(key_file.path)}
        click.echo(output.json_line(row), nl=False)
        return
    output.say(f"The private key is in {key_file.path}. Keep it to yourself.")
    if key_file.path != KeyFile().path:
        output.say("To sign with it, set BROKER_SIGNING_KEY to that path.")
    output.say("Add these lines to the worker config:")
    output.show("owners:")
    output.show(f"  {json.dumps(owner, ensure_ascii=False)}:")
    output.show(f'    public_keys: ["{public_key}"]')
