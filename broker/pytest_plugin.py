"""The fixture `fake_broker`. pytest loads this module everywhere, so it imports little."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from broker.testing import FakeBroker


@pytest.fixture
def fake_broker(monkeypatch: pytest.MonkeyPatch) -> Iterator["FakeBroker"]:
    """A `FakeBroker`, to which any client connects that takes its address from the environment."""
    from broker.testing import FakeBroker

    with FakeBroker() as fake:
        monkeypatch.setenv("BROKER_REDIS_URL", fake.url)
        monkeypatch.setenv("BROKER_PREFIX", fake.prefix)
        yield fake
