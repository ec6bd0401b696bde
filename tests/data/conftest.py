from tests.policy.conftest import order

__all__ = ["order"]
