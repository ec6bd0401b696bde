"""What a test does when this machine lacks something: skip, or in CI, fail."""

import os
from pathlib import Path
from typing import NoReturn

import pytest

from workers.sandbox import programs
from workers.sandbox.errors import SandboxError


def unavailable(reason: str) -> NoReturn:
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require_programs(*names: str) -> list[Path]:
    try:
        return [programs.find(name) for name in names]
    except SandboxError as error:
        unavailable(str(error))
