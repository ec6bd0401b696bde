"""Where the paths of `file_mounts` and `volumes` are in a pod, be they uploads or mounts.

Only the running container knows its home folder. So what goes there is mounted elsewhere, and a
script copies or links it before the job starts.
"""

import posixpath
from collections.abc import Collection, Sequence

from broker.model.targets import WORKDIR, Target
from broker.types import Json
from workers.manifests import naming, templating, variables

_BASES = {"root": "/", "workdir": WORKDIR, "home": "/broker/home-mounts"}


def mount_path(target: Target) -> str:
    return posixpath.join(_BASES[target.base], *target.parts)


def is_inside(target: Target, others: Collection[Target]) -> bool:
    base, parts = target
    return any(Target(base, parts[:end]) in others for end in range(len(parts)))


def add_home_setup(main: Json, copies: Sequence[Target], links: Sequence[Target]) -> None:
    """Both are under ~."""
    steps = [["copy", "/".join((".", *each.parts))] for each in copies]
    steps += [["link", "/".join(each.parts), mount_path(each)] for each in links]
    command = main["command"]
    # A pod's status is read by the name that its script is given.
    name = naming.ENTRY if naming.is_entry(command) else "sh"
    words = ["/bin/sh", "-c", templating.script("home-setup.sh"), name]
    words += [word for step in steps for word in step]
    main["command"] = [*map(variables.literal, words), "--", *command]
