"""What goes wrong while setting up a sandbox."""

from broker.errors import BrokerError


class SandboxError(BrokerError):
    """A server cannot be fetched or started on this machine."""
