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

_FAULT = "fault"
_EXPECTED = {"string": "text, in quotes if need be", "tuple": "a list", "bool": "true or false"}


def _fault(at: int | str, why: str) -> PydanticCustomError:
    return PydanticCustomError(_FAULT, "{why}", {"at": at, "why": why})


def _letters(key: object) -> str:
    return "".join(filter(str.isalpha, str(key))).lower()


def _beside_the_file(path: str, info: ValidationInfo) -> str:
    return str(info.context / path) if path and info.context else path


def _command_path(command: str, info: ValidationInfo) -> str:
    # A bare name is looked up in PATH instead.
    return _beside_the_file(command, info) if "/" in command else command


FilePath = Annotated[str, AfterValidator(_beside_the_file)]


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
                    raise _fault(key, f"this key is spelt `{right}`")
        return {key: item for key, item in value.items() if item is not None}

    def __repr_args__(self) -> list[tuple[str, Any]]:
        # Nearly any field can hold a secret: a proxy's URL, a plugin's arguments.
        return []


class _Named(_Section):
    name: str = ""


class Extension(_Named):
    extension: Any = None


class Cluster(_Section):
    server: str = ""
    certificate_authority: FilePath = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()


class Variable(_Named):
    value: str = ""


class Exec(_Section):
    command: Annotated[str, AfterValidator(_command_path)] = ""
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    api_version: str = Field("", alias="apiVersion")
    install_hint: str = Field("", alias="installHint")
    interactive_mode: str = Field("", alias="interactiveMode")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")


class AuthProvider(_Named):
    config: dict[str, Any] = Field(default_factory=dict)


class User(_Section):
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
    exec: Exec | None = None

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)

    @property
    def plugin(self) -> Exec | None:
        """The plugin to run. As in kubectl, credentials given outright come first."""
        outright = self.token or self.token_file or self.username or self.has_certificate
        return None if outright or self.auth_provider else self.exec


class Context(_Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class NamedCluster(_Named):
    cluster: Cluster = Cluster()


class NamedUser(_Named):
    user: User = User()


class NamedContext(_Named):
    context: Context = Context()


class Kubeconfig(_Section):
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
                raise _fault(index, f"two entries are named {entry.name!r}")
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
    if error["type"] == _FAULT:
        return (*place, error["ctx"]["at"]), error["msg"]
    subject = "the file"
    if place:
        key = [step for step in place if isinstance(step, str)][-1]
        subject = f"`{key}`" if place[-1] == key else f"each entry of `{key}`"
    expected = _EXPECTED.get(error["type"].partition("_")[0], "a mapping of `key: value` lines")
    return place, f"{subject} must be {expected}"
