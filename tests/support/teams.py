"""Telling clients who is in which team."""

import json

from redis import Redis

from broker.store.keys import Keys


def publish_teams(installation, teams):
    """Rules that a worker has already stored are left as they are."""
    with Redis.from_url(installation.redis_url) as redis:
        redis.hsetnx(Keys(installation.prefix).rules, "json", json.dumps({"teams": teams}))
