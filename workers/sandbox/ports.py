"""Loopback ports that nothing else can take between choosing one and listening on it."""

import socket
import weakref

LOOPBACK = "127.0.0.1"


class ReservedPort:
    """Holds a free port for as long as this object lives, across restarts of its server.

    Linux gives a bound port to nobody who asks for any free one. As this socket never listens,
    a server that names the port and sets SO_REUSEADDR, as Redis and Go do, can still use it.
    """

    def __init__(self) -> None:
        holder = socket.socket()
        weakref.finalize(self, holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        self.number: int = holder.getsockname()[1]
