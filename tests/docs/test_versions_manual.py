"""The manual's supported versions are those that the code demands and the tests use."""

import re
import tomllib

from tests.support import versions
from tests.support.checkout import ROOT
from workers.admin.check_redis import MIN_VERSIONS


def number_of(text):
    return re.search(r"[0-9]+\.[0-9]+", text)[0]


def test_the_table_of_supported_versions():
    manual = (ROOT / "docs/operate/deploy.md").read_text()
    rows = re.findall(r"^\| (\w+)[^|]*\| ([0-9.]+) or newer \| (.*) \|$", manual, re.MULTILINE)
    oldest, tested = ({row[0]: row[column] for row in rows} for column in (1, 2))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert oldest == {
        "Python": number_of(project["requires-python"]),
        "Kubernetes": number_of(versions.OLDEST_KUBERNETES),
        **{name: f"{major}.{minor}" for name, (major, minor) in MIN_VERSIONS.items()},
    }
    assert oldest["Redis"] == number_of(versions.OLDEST_REDIS)
    assert tested["Python"].endswith(number_of(versions.NEWEST_PYTHON))
