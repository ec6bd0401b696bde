"""`broker dashboard`."""

import os

import click

from broker.cli.options import Listen, listen_option, redis_url_option
from broker.cli.output import say
from broker.errors import BrokerError


@click.command()
@listen_option(8470)
@redis_url_option
def dashboard(listen: Listen, redis_url: str | None) -> None:
    """Serve a live, read-only page of the GPUs and jobs.

    To listen on an address that other machines can reach, set a token in BROKER_DASHBOARD_TOKEN.
    Anyone who opens the page can read the logs that `broker logs` would show you.

    \b
    Examples:
      broker dashboard
      broker dashboard --listen 0.0.0.0:8470
    """
    import asyncio
    from importlib.util import find_spec

    if not find_spec("aiohttp"):
        raise BrokerError(
            "`broker dashboard` needs the `dashboard` extra. Install kube-broker[dashboard]: "
            "in a checkout, run `pip install '.[dashboard]'`."
        )

    from broker.dashboard.auth import TOKEN_VARIABLE, checked_token
    from broker.dashboard.server import serve
    from broker.store.address import Address

    token = checked_token(os.environ.get(TOKEN_VARIABLE, ""), listen.host)
    asyncio.run(serve(Address.resolve(redis_url), listen.host, listen.port, token, say))
