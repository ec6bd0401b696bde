"""`broker redis-user`."""

import click

from broker.cli.options import redis_url_option
from broker.cli.output import say, show
from workers.cli.options import require_worker_extra


@click.group("redis-user")
def redis_user() -> None:
    """Give each person a Redis user of their own. This needs the operator's Redis user.

    \b
    Examples:
      broker redis-user add ada
      broker redis-user revoke ada
    """
    require_worker_extra()


@redis_user.command()
@click.argument("name")
@click.option("--read-only", is_flag=True, help="Give a monitor's rights, and not a client's.")
@redis_url_option
def add(name: str, read_only: bool, redis_url: str | None) -> None:
    """Add a Redis user, and print its new password.

    \b
    Examples:
      broker redis-user add ada
      broker redis-user add reports --read-only
    """
    from workers.admin.redis_users import add_user
    from workers.cli.redis_session import in_redis

    role = "monitor" if read_only else "client"
    show(in_redis(redis_url, lambda scripts: add_user(scripts.redis, name, role)))
    say(f"Added {name}, who connects with redis://{name}:PASSWORD@HOST. Redis keeps only a hash.")


@redis_user.command()
@click.argument("name")
@redis_url_option
def revoke(name: str, redis_url: str | None) -> None:
    """Delete a Redis user for good, and close its connections.

    \b
    Examples:
      broker redis-user revoke ada
    """
    from workers.admin.redis_users import revoke_user
    from workers.cli.redis_session import in_redis

    in_redis(redis_url, lambda scripts: revoke_user(scripts.redis, name))
    say(f"Revoked {name}.")


@redis_user.command("list")
@redis_url_option
def list_names(redis_url: str | None) -> None:
    """List the Redis users, except for the installation's own.

    \b
    Examples:
      broker redis-user list
    """
    from workers.admin.redis_users import list_users
    from workers.cli.redis_session import in_redis

    for name in in_redis(redis_url, lambda scripts: list_users(scripts.redis)):
        show(name)
