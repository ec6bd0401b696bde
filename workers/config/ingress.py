"""`kubernetes.ingress` in the workers' file."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from broker.model.base import Input, matching

_LABEL = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
# A host name is up to 253 characters, of which a job's own part takes some.
_DnsName = Annotated[
    str, matching(rf"^{_LABEL}(\.{_LABEL})*$", "takes small letters, digits, - and .", 189)
]


class IngressSettings(Input):
    """For `ports: ingress`."""

    domain: _DnsName | None = Field(
        None, description="Each port gets a host name under it. Default: a path, for ingress-nginx."
    )
    class_name: _DnsName | None = Field(
        None, description="Default: the cluster's with a domain, and nginx without."
    )
    tls_secret: _DnsName | None = Field(None, description="Holds a certificate for *.DOMAIN.")

    @model_validator(mode="after")
    def _certificates_need_names(self) -> Self:
        if self.tls_secret and not self.domain:
            raise ValueError("tls_secret needs a domain")
        return self
