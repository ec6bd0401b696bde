"""Posts to a webhook when the last job of a group has ended: `python notifier.py URL`.

An event is acknowledged only after the post, so each group's end is posted at least once.
"""

import json
import sys
import time
import urllib.request
from collections import Counter
from contextlib import suppress

from broker import Client, Event

ENDED = ("succeeded", "failed", "cancelled", "rejected")
UNENDED = ("submitted", "queued", "starting", "running")
MAX_BACKOFF_SECONDS = 60


def summary_of(client: Client, event: Event) -> dict[str, object] | None:
    """None unless this event's job was the last of its owner's group to end."""
    selection = {"owner": event.owner, "group": event.group}
    if not event.group or next(client.jobs(state=UNENDED, **selection), None):
        return None
    jobs = list(client.jobs(**selection))
    if not jobs or max(job.ended_at or 0 for job in jobs) > event.time:
        return None
    states = Counter(job.state for job in jobs)
    counts = ", ".join(f"{count} {state}" for state, count in states.items())
    return selection | {"states": states, "text": f"The group {event.group} has ended: {counts}."}


def post(url: str, content: object) -> None:
    headers = {"Content-Type": "application/json"}
    request, backoff = urllib.request.Request(url, json.dumps(content).encode(), headers), 0.5
    while True:
        try:
            urllib.request.urlopen(request, timeout=30).close()
            return
        except OSError as error:
            print(f"The webhook failed, and will be tried again: {error}", file=sys.stderr)
            time.sleep(backoff := min(backoff * 2, MAX_BACKOFF_SECONDS))


def notify(client: Client, url: str, *, follow: bool) -> None:
    types, last = [f"job.{state}" for state in ENDED], None
    for event in client.consume("notifier", follow=follow, from_now=True, types=types):
        # Jobs that are cancelled together end at the same time.
        ending = (event.owner, event.group, event.time)
        if ending != last and (summary := summary_of(client, event)):
            post(url, summary)
            last = ending
        client.ack("notifier", event)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt), Client() as client:
        notify(client, sys.argv[1], follow=True)
