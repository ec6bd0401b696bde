"""Prints a line whenever a job changes state: `python monitor.py`.

Pub/sub is live only, which suits a display. What must miss nothing uses a consumer group, as
service.py does.
"""

import json
import os
from contextlib import suppress

import redis


def main() -> None:
    url = os.environ.get("BROKER_REDIS_URL", "redis://localhost:6379/0")
    channel = os.environ.get("BROKER_PREFIX", "broker") + ":results"
    with redis.Redis.from_url(url) as connection, connection.pubsub() as subscription:
        subscription.subscribe(channel)
        for message in subscription.listen():
            if message["type"] == "subscribe":
                print(f"Listening on {channel}", flush=True)
                continue
            event = json.loads(message["data"])
            if event["type"] == f"job.{event.get('state')}":
                # As JSON, so that a name cannot carry control codes to the terminal.
                print(event["job_id"], event["state"], json.dumps(event["name"]), flush=True)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
