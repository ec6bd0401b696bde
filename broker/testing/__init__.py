"""A broker for a service's unit tests. It needs the extra `testing`."""

try:
    from broker.testing.fake import FakeBroker
except ModuleNotFoundError as error:
    error.add_note("broker.testing needs: pip install 'kube-broker[testing]'")
    raise

__all__ = ["FakeBroker"]
