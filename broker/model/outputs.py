"""A job's outputs: the paths in its pod that are kept when it ends."""

from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator

from broker.model.base import FromScalar, matching
from broker.model.mounts import MAX_PATH_LENGTH
from broker.model.targets import target_of

MAX_OUTPUTS = 32


def _checked(path: str) -> str:
    if not path.strip("/"):
        raise ValueError("/ cannot be kept. Name a file or a folder in it")
    target_of(path)
    return path


OutputPath = Annotated[
    str,
    matching(r"^[^\x00-\x1f]+$", "must be a path in the pod", MAX_PATH_LENGTH),
    FromScalar,
    AfterValidator(_checked),
]


def place_of(output: str) -> PurePosixPath:
    """Where an output goes inside a folder that holds all of one job's."""
    return PurePosixPath(*target_of(output).parts)
