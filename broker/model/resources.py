"""The `resources` of a spec: what a job needs on each of its nodes."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Any, Literal, Self, cast

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from broker.model.accelerator import normalize_accelerators
from broker.model.base import FromScalar, Input, LabelKey, LabelValue, Name, matching
from broker.model.plain import plain
from broker.model.quantities import NUMBER, parse_quantity, plain_number, size_as_quantity

MAX_OPTIONS = 64
MAX_PORTS = 128

INSTANCE_TYPE = re.compile(rf"({NUMBER})CPU--({NUMBER})GB(?:--(.+))?", re.IGNORECASE)


@lru_cache(maxsize=1024)
def _cpus(text: str) -> str:
    match = re.fullmatch(rf"({NUMBER})(m?)\+?", text.strip())
    cpus = parse_quantity(match[1] + match[2]) if match else 0
    if not 0 < cpus <= 100_000:
        raise ValueError("must be a number of CPUs above 0, such as 4, 0.5 or 4+")
    return plain_number(f"{math.ceil(cpus * 1000) / 1000:.3f}")


@lru_cache(maxsize=1024)
def _size(text: str) -> str:
    quantity = size_as_quantity(text.strip())
    if not 0 < parse_quantity(quantity) < 2**62:
        raise ValueError("must be above 0, and a size that a machine can have")
    return quantity


def _memory(text: str) -> str:
    text = text.strip()
    if match := re.fullmatch(rf"({NUMBER})[xX]", text):
        return _size(match[1]).removesuffix("G") + "x"
    return _size(text[:-1]) + "+" if text.endswith("+") else _size(text)


def _infra(text: str) -> str:
    cloud, _, context = text.strip().partition("/")
    if cloud.lower() not in ("k8s", "kubernetes", "*"):
        raise ValueError("must be k8s, or k8s/CONTEXT for one context")
    return "k8s" if context in ("", "*") else f"k8s/{context}"


def _instance_type(text: str) -> str:
    match = INSTANCE_TYPE.fullmatch(text)
    if not match:
        raise ValueError(
            "a vendor's instance type means nothing to Kubernetes. Give cpus, memory and "
            "accelerators, or write them as 4CPU--16GB--V100:1"
        )
    _cpus(match[1]), _size(match[2]), normalize_accelerators(match[3])
    return text


def _ports(value: object) -> tuple[int, ...]:
    ports: set[int] = set()
    several = isinstance(value, list | tuple | range | set)
    for each in cast(Iterable[object], value) if several else () if value is None else [value]:
        match = re.fullmatch(r"([0-9]{1,5})(?: ?- ?([0-9]{1,5}))?", str(each).strip())
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 0 < first <= last < 65536:
            raise ValueError("write a port, a range such as 8000-8010, or a list of them")
        ports.update(range(first, last + 1))
        if len(ports) > MAX_PORTS:
            raise ValueError(f"has more than {MAX_PORTS} ports")
    return tuple(sorted(ports))


Ports = Annotated[
    tuple[int, ...], BeforeValidator(_ports, json_schema_input_type=int | str | list[int | str])
]
Cpus = Annotated[str, AfterValidator(_cpus), FromScalar]
Size = Annotated[str, AfterValidator(_size), FromScalar]
InstanceType = Annotated[str, AfterValidator(_instance_type)]
Image = Annotated[
    str,
    matching(
        r"^(docker:)?[A-Za-z0-9][A-Za-z0-9_./:@\[\]-]*$",
        "must name a container image, such as docker:python:3.12",
        512,
    ),
]
NetworkTier = Literal["standard", "best"]
Accelerators = Annotated[
    tuple[str, ...],
    BeforeValidator(
        normalize_accelerators,
        json_schema_input_type=str | list[str | dict[str, int]] | dict[str, int | None] | None,
    ),
]


class Choice(Input):
    """One entry of `any_of` or `ordered`. It overrides the fields beside that list."""

    accelerators: Accelerators = Field(
        (), description="Such as H100:8, or a list in order of preference."
    )
    cpus: Cpus | None = Field(
        None, description="CPUs to reserve. Default: one for each GPU, or one."
    )
    memory: Annotated[str, AfterValidator(_memory), FromScalar] | None = Field(
        None,
        description="64 (GB) or 64Gi is also the limit; 64+ has none; 4x is 4 GB for each CPU. "
        "Default: 4+ for each GPU, or 1+.",
    )
    instance_type: InstanceType | None = Field(
        None, description="CPUs, memory and accelerators at once: 4CPU--16GB--V100:1."
    )
    image_id: Image | dict[Name, Image] | None = Field(
        None, description="The container image, or a map of them by context."
    )
    infra: Annotated[Name, AfterValidator(_infra)] | None = Field(
        None, description="k8s/CONTEXT keeps the job to that context."
    )
    use_spot: bool | None = Field(
        None, description="true: only on spot nodes. false: never on them. Default: on any node."
    )
    disk_size: Size | None = Field(None, description="Ephemeral storage to reserve.")
    labels: dict[LabelKey, LabelValue] = Field(default_factory=dict, description="For the pods.")
    ports: Ports = Field((), description="To expose: 8080, 8000-8010, or a list.")
    network_tier: NetworkTier | None = Field(
        None, description="best gives each pod the RDMA or EFA devices that its node has."
    )

    @model_validator(mode="before")
    @classmethod
    def _plain_values(cls, fields: Any) -> Any:
        return plain(fields)


class Resources(Choice):
    """What each of the job's nodes needs."""

    any_of: tuple[Choice, ...] = Field((), description="Alternatives, of which any will do.")
    ordered: tuple[Choice, ...] = Field((), description="Alternatives, in order of preference.")

    @model_validator(mode="after")
    def _alternatives_make_sense(self) -> Self:
        if self.any_of and self.ordered:
            raise ValueError("give any_of or ordered, not both")
        if self.any_of or self.ordered or len(self.accelerators) > 1:
            own = len(self.accelerators) or 1
            choices = self.any_of or self.ordered or (self,)
            if sum(len(choice.accelerators) or own for choice in choices) > MAX_OPTIONS:
                raise ValueError(f"has more than {MAX_OPTIONS} alternatives")
        return self
