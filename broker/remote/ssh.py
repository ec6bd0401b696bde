"""Connects to a job's sshd. Each connection runs its own `sshd -i` through a tunnel.

So it needs no port, and starts with the container's variables.
"""

import re
from contextlib import AbstractAsyncContextManager

from broker.errors import InvalidInput, Refused
from broker.model.access import SSH_FOLDER
from broker.remote import session
from broker.remote.dialer import Dialer

EVERY_HOST = "*.broker"

_HOST = re.compile(r"([0-9a-f]+)(?:-([0-9]{1,4}))?\.broker")
# The sandbox moves the folder, and an sshd there would be one on the user's own machine.
_SERVE = f"""case $BROKER_SSH in
{SSH_FOLDER}) exec /bin/sh {SSH_FOLDER}/serve "$@" ;;
'') echo 'The job does not accept SSH. Submit it with `ssh: true`, or use `broker exec`.' >&2 ;;
*) echo 'SSH does not work in the sandbox, whose pods are not containers.' >&2 ;;
esac
exit 1"""
_COMMAND = ("/bin/sh", "-c", _SERVE, "sh")


def host_of(job_id: str, rank: int) -> str:
    return f"{job_id}-{rank}.broker" if rank else f"{job_id}.broker"


def job_at(host: str) -> tuple[str, int]:
    """The id, or its start, and the rank."""
    if not (match := _HOST.fullmatch(host.lower())):
        raise InvalidInput(f"{host[:80]!r} is not a job's host. Write ID.broker or ID-RANK.broker.")
    return match[1], int(match[2] or 0)


async def login_of(dialer: Dialer, job_id: str, rank: int) -> tuple[str, str]:
    """The host and the user to give ssh. It is refused as a connection would be."""
    job = await dialer.running(job_id)
    answer = await session.run(dialer, job.id, _COMMAND, rank)
    user = answer.stdout.decode(errors="replace").strip()
    if answer.exit_code:
        why = answer.stderr.decode(errors="replace").strip()[-1000:]
        raise Refused(why or f"The job's shell exited with code {answer.exit_code}.")
    # The image chose it, and it goes into ssh's configuration and a shell line.
    if not re.fullmatch(r"\w[\w.-]{0,63}", user, re.ASCII):
        raise Refused(f"The job runs as {user[:80]!r}, which ssh cannot use as a user name.")
    return host_of(job.id, rank), user


def connection(
    dialer: Dialer, host: str, user: str, public_key: str
) -> AbstractAsyncContextManager[session.RemoteSession]:
    job_id, rank = job_at(host)
    command = (*_COMMAND, public_key, user)
    return session.start(dialer, job_id, command=command, rank=rank, stdin=True)
