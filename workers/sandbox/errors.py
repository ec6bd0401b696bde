"""The sandbox's error. A plain install imports this module, so it needs no extra."""

from broker.errors import BrokerError


class SandboxError(BrokerError):
    """A server cannot be fetched or started on this machine."""
