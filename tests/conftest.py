"""What all tests share."""

pytest_plugins = ["tests.support.fixtures", "tests.support.git_server"]


def pytest_collection_modifyitems(items):
    """The longest test goes first, or one process would be left to run it alone at the end."""
    items.sort(key=lambda item: item.path.name != "test_enter.py")
