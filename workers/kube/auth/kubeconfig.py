"""The kubeconfig format: reading one file, with its relative paths made absolute."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from broker.errors import InvalidInput
from workers.kube.auth.documents import Unreadable, decode, line_of, parse

_OWN_ERROR = "kubeconfig"
_EXPECTED = {"string": "text, in quotes if need be", "tuple": "a list", "bool": "true or false"}


def _error_at(at: int | str, why: str) -> PydanticCustomError:
    return PydanticCustomError(_OWN_ERROR, "{why}", {"at": at, "why": why})


def _letters(key: object) -> str:
    return "".join(filter(str.isalpha, str(key))).lower()


def _relative_to_file(path: str, info: ValidationInfo) -> str:
    return str(info.context / path) if path and info.context else path


def _command_path(command: str, info: ValidationInfo) -> str:
    # A bare name is looked up in PATH instead.
    return _relative_to_file(command, info) if "/" in command else command


FilePath = Annotated[str, AfterValidator(_relative_to_file)]


class _Section(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        alias_generator=lambda name: name.replace("_", "-"),
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _settings_given(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        # Unknown keys pass, as in kubectl, but to skip `proxyURL` would bypass the proxy.
        spellings = {field.alias for field in cls.model_fields.values()}
        for key in value.keys() - spellings:
            for right in spellings - value.keys():
                if _letters(key) == _letters(right):
                    raise _error_at(key, f"this key is spelt `{right}`")
        return {key: item for key, item in value.items() if item is not None}

    def __repr_args__(self) -> list[tuple[str, Any]]:
        # Nearly any field can hold a secret: a proxy's URL, a plugin's arguments.
        return []


class _Named(_Section):
    name: str = ""


class Extension(_Named):
    extension: Any = None


class KubeconfigCluster(_Section):
    """A kubeconfig's `cluster`: where an API server is, and how to verify it."""

    server: str = ""
    certificate_authority: FilePath = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()


class EnvVar(_Named):
    value: str = ""


class ExecPlugin(_Section):
    """A user's `exec`: a command that prints credentials."""

    command: Annotated[str, AfterValidator(_command_path)] = ""
    args: tuple[str, ...] = ()
    env: tuple[EnvVar, ...] = ()
    api_version: str = Field("", alias="apiVersion")
    install_hint: str = Field("", alias="installHint")
    interactive_mode: str = Field("", alias="interactiveMode")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")


class AuthProvider(_Named):
    """A user's `auth-provider`, which exec plugins have replaced."""

    config: dict[str, Any] = Field(default_factory=dict)


class KubeconfigUser(_Section):
    """A kubeconfig's `user`: credentials, and whom to impersonate."""

    client_certificate: FilePath = ""
    client_certificate_data: str = ""
    client_key: FilePath = ""
    client_key_data: str = ""
    token: str = ""
    token_file: FilePath = Field("", alias="tokenFile")
    username: str = ""
    password: str = ""
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    auth_provider: AuthProvider | None = None
    exec: ExecPlugin | None = None

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)

    @property
    def plugin(self) -> ExecPlugin | None:
        """The plugin to run. As in kubectl, static credentials come first."""
        static = self.token or self.token_file or self.username or self.has_certificate
        return None if static or self.auth_provider else self.exec


class KubeconfigContext(_Section):
    """A kubeconfig's `context`: a cluster and a user by name, and a namespace."""

    cluster: str = ""
    user: str = ""
    namespace: str = ""


class NamedCluster(_Named):
    cluster: KubeconfigCluster = KubeconfigCluster()


class NamedUser(_Named):
    user: KubeconfigUser = KubeconfigUser()


class NamedContext(_Named):
    context: KubeconfigContext = KubeconfigContext()


class Kubeconfig(_Section):
    """One kubeconfig file."""

    current_context: str = ""
    clusters: tuple[NamedCluster, ...] = ()
    users: tuple[NamedUser, ...] = ()
    contexts: tuple[NamedContext, ...] = ()

    @field_validator("clusters", "users", "contexts")
    @classmethod
    def _named_once(cls, entries: tuple[_Named, ...]) -> tuple[_Named, ...]:
        first: dict[str, int] = {}
        for index, entry in enumerate(entries):
            if first.setdefault(entry.name, index) != index:
                raise _error_at(index, f"two entries are named {entry.name!r}")
        return entries


def read_kubeconfig(path: Path) -> Kubeconfig:
    """A missing file is an empty one. Errors quote no value, since any may be a token."""
    try:
        content = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return Kubeconfig()
    except OSError as error:
        raise InvalidInput(f"{path}: cannot read this kubeconfig: {error.strerror}") from None
    try:
        text = decode(content)
        return Kubeconfig.model_validate(parse(text) or {}, context=path.parent)
    except Unreadable as error:
        line, why = error.line, error.why
    except ValidationError as error:
        place, why = _explain(error.errors()[0])
        line = line_of(text, place)
    raise InvalidInput(f"{path}, line {line}: this kubeconfig is malformed: {why}")


def _explain(error: ErrorDetails) -> tuple[tuple[int | str, ...], str]:
    place = error["loc"]
    if error["type"] == _OWN_ERROR:
        return (*place, error["ctx"]["at"]), error["msg"]
    subject = "the file"
    if place:
        key = [step for step in place if isinstance(step, str)][-1]
        subject = f"`{key}`" if place[-1] == key else f"each entry of `{key}`"
    expected = _EXPECTED.get(error["type"].partition("_")[0], "a mapping of `key: value` lines")
    return place, f"{subject} must be {expected}"
