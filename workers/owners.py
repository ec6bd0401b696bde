"""`owners` in the workers' file."""

from pydantic import Field

from broker.model.base import Input


class Owner(Input):
    admin: bool = Field(False, description="May act on other owners' jobs.")
