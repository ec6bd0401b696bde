"""`broker keygen`."""

import click


@click.command()
def keygen() -> None:
    """Make a key to sign commands with."""
    raise click.UsageError("This release cannot sign commands.")
