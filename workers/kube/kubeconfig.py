"""The kubeconfig format: reading one file, with its relative paths made absolute."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import orjson
import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from broker.errors import InvalidInput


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
        populate_by_name=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _null_means_unset(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: item for key, item in value.items() if item is not None}
        return value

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
        return None if outright else self.exec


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


def read_kubeconfig(path: Path) -> Kubeconfig:
    """A missing file is an empty one. Errors quote nothing, since any line may hold a token."""
    try:
        content = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return Kubeconfig()
    except OSError as error:
        raise InvalidInput(f"{path}: cannot read this kubeconfig: {error.strerror}") from None
    try:
        return Kubeconfig.model_validate(_parse(path, content) or {}, context=path.parent)
    except ValidationError as error:
        line = _line_of(content, error.errors()[0]["loc"])
        raise _malformed(path, line, "a value has the wrong type") from None


def _parse(path: Path, content: bytes) -> Any:
    try:
        # JSON first: indented with tabs, it is no YAML to this parser.
        return orjson.loads(content)
    except orjson.JSONDecodeError:
        pass
    try:
        return next(yaml.safe_load_all(content), None)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
    except ValueError:
        line = 1
    raise _malformed(path, line, "it is not valid YAML")


def _line_of(content: bytes, location: Sequence[int | str]) -> int:
    try:
        node = next(yaml.compose_all(content, yaml.SafeLoader))
    except yaml.YAMLError:
        return 1
    for step in location:
        if isinstance(node, yaml.MappingNode):
            node = next((value for key, value in node.value if key.value == step), node)
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
    return int(node.start_mark.line) + 1


def _malformed(path: Path, line: int, why: str) -> InvalidInput:
    return InvalidInput(f"{path}, line {line}: this kubeconfig is malformed: {why}")
