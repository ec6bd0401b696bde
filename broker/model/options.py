"""Expands a job's `resources` into options: the alternatives, with their defaults filled in."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from broker.model.accelerator import Accelerator, normalize_accelerators, parse_accelerator
from broker.model.quantities import parse_quantity
from broker.model.resources import INSTANCE_TYPE, Resources

_DEFAULT_GB_PER_GPU = 4


@dataclass(frozen=True, slots=True)
class Option:
    """One way to satisfy a job, with every default filled in."""

    accelerator: Accelerator | None
    millicpus: int
    memory: int
    memory_is_limit: bool
    context: str | None
    image: str | dict[str, str] | None
    spot: bool | None
    disk: int | None
    labels: dict[str, str]
    ports: tuple[int, ...]
    fast_network: bool

    def allows(self, context: str) -> bool:
        return self.context in (None, context)

    def image_in(self, context: str) -> str | None:
        image = self.image.get(context) if isinstance(self.image, dict) else self.image
        return image and image.removeprefix("docker:")


def options_of(resources: Resources) -> tuple[Option, ...]:
    """Every way to satisfy the job, the most wanted first."""
    shared = dict(resources)
    choices = [
        shared
        | {name: value for name, value in choice if value not in (None, ())}
        | {"labels": resources.labels | choice.labels}
        for choice in resources.any_of or resources.ordered
    ]
    return tuple(option for fields in choices or [shared] for option in _options(fields))


def contexts_of(resources: Resources) -> list[str] | None:
    """The only contexts that the job may use, or None if any will do."""
    named = [option.context for option in options_of(resources)]
    return None if None in named else sorted({name for name in named if name})


def _options(fields: dict[str, Any]) -> Iterator[Option]:
    cpus, memory, accelerators = fields["cpus"], fields["memory"], fields["accelerators"]
    if match := INSTANCE_TYPE.fullmatch(fields["instance_type"] or ""):
        cpus, memory = cpus or match[1], memory or f"{match[2]}G"
        accelerators = accelerators or normalize_accelerators(match[3])
    for text in accelerators or [None]:
        accelerator = parse_accelerator(text) if text else None
        gpus = accelerator.count if accelerator else 0
        cores = parse_quantity(cpus or gpus or 1)
        size: str = memory or f"{gpus * _DEFAULT_GB_PER_GPU or 1}G+"
        if size.endswith("x"):
            wanted = Fraction(size[:-1]) * cores * 10**9
        else:
            wanted = parse_quantity(size.removesuffix("+"))
        yield Option(
            accelerator=accelerator,
            millicpus=math.ceil(cores * 1000),
            memory=math.ceil(wanted),
            memory_is_limit=not size.endswith(("+", "x")),
            context=(fields["infra"] or "").partition("/")[2] or None,
            image=fields["image_id"],
            spot=fields["use_spot"],
            disk=math.ceil(parse_quantity(fields["disk_size"])) if fields["disk_size"] else None,
            labels=fields["labels"],
            ports=fields["ports"],
            fast_network=fields["network_tier"] == "best",
        )
