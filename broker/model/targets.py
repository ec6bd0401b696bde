"""Works out where in a pod a path of `file_mounts` leads."""

import re
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

WORKDIR = "/broker/workdir"
"""Where a job's workdir is, and what relative paths start from."""

WORKDIR_ALIASES = ("sky_workdir", "konduktor_workdir")
"""What scripts for other launchers call it, in the home folder."""

VARIABLE_IN_PATH = re.compile(r"\$(?:\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))", re.ASCII)
"""`${NAME}` or `$NAME`. The client puts in the job's own, and the worker the built-in ones."""


class Target(NamedTuple):
    """A path in a pod, relative to the workdir, the home folder or the root."""

    base: Literal["workdir", "home", "root"]
    parts: tuple[str, ...]


def target_of(path: str) -> Target:
    """Raises ValueError for a path that could lead anywhere else than it seems to."""
    parts = PurePosixPath(path.lstrip("/")).parts
    if ".." in parts:
        raise ValueError("a path in the pod may not have `..` in it")
    if path.startswith("/"):
        if not parts:
            raise ValueError("/ cannot be replaced. Name a folder in it")
        workdir = PurePosixPath(WORKDIR).parts[1:]
        if parts[: len(workdir)] == workdir:
            return Target("workdir", parts[len(workdir) :])
        return Target("root", parts)
    if not path.startswith("~"):
        return Target("workdir", parts)
    if parts[0] != "~":
        raise ValueError(
            "~ can only stand for the job's own home folder, so ~USER is not supported"
        )
    if parts[1:] and parts[1] in WORKDIR_ALIASES:
        return Target("workdir", parts[2:])
    return Target("home", parts[1:])
