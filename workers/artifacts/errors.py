"""Why an artifact was not written or read. Each message is a clause for users."""

from broker.errors import BrokerError


class ArtifactError(BrokerError):
    """An artifact cannot be written or read. That never changes a job's state."""


class TooLarge(ArtifactError):
    """An artifact would pass a limit, which the message names."""
