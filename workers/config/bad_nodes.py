"""`kubernetes.bad_nodes` in the workers' file."""

from typing import Annotated

from pydantic import Field

from broker.model.base import Input, Seconds


class BadNodes(Input):
    failures: int = Field(3, ge=1, description="Different jobs interrupted on one node.")
    within: Annotated[Seconds, Field(gt=0)] = 600
    avoid_for: Annotated[Seconds, Field(ge=0)] = 900
