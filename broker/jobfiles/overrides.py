"""The command line's options that override fields in every job of a submission."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from broker.errors import InvalidInput
from broker.jobfiles.env_files import read_env_file
from broker.jobfiles.raw_jobs import RawJob
from broker.model.base import NOT_A_VARIABLE, is_variable
from broker.model.job import to_spec

_RESOURCES = {"gpus": "accelerators", "image": "image_id", "context": "infra"}
_RESOURCES |= {"cpus": "cpus", "memory": "memory"}
_PROGRAM = re.compile(r"[\w./+-]+")


@dataclass
class Overrides:
    """The values of options such as --gpus, --env and --secret.

    An invalid one is left out and listed in `problems`, so that the files can still be checked.
    """

    fields: dict[str, Any] = field(default_factory=dict)
    resources: dict[str, Any] = field(default_factory=dict)
    envs: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    command: Sequence[str] = ()
    after: Sequence[str] = ()
    """The ids of jobs that the submission waits for. A pipeline's later steps wait anyway."""
    problems: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """From some fields of a job. Those that are maps add to what a job has."""
        spec = to_spec(given, "overrides: ")
        fields = spec.model_dump(mode="json", exclude_unset=True)
        for name in ("resources", "envs", "tags", "secret_envs"):
            fields.pop(name, None)
        if "run" in fields or "command" in fields:
            fields = {"run": None, "command": None} | fields
        if isinstance(given.get("secrets"), Mapping):
            del fields["secrets"]
        return cls(
            fields=fields,
            resources=spec.resources.model_dump(mode="json", exclude_unset=True),
            envs=dict(spec.envs),
            tags=dict(spec.tags),
            secrets={k: v.get_secret_value() for k, v in spec.secret_envs.items() if v is not None},
        )

    def set_option(self, option: str, value: str) -> None:
        """`option` is as on the command line, without its dashes."""
        name = _RESOURCES.get(option, option.replace("-", "_"))
        given = {name: f"k8s/{value}" if option == "context" else value}
        if not value.strip():
            self.problems.append(f"--{option}: is empty")
        elif option not in _RESOURCES:
            self.fields |= given if self._is_valid(option, given) else {}
        elif self._is_valid(option, {"resources": given}):
            self.resources |= given

    def set_env(self, assignment: str, environment: Mapping[str, str]) -> None:
        name, equals, value = assignment.partition("=")
        if not is_variable(name):
            self.problems.append(f"--env: write NAME=VALUE or NAME; {NOT_A_VARIABLE}")
        elif not equals and name not in environment:
            self.problems.append(f"--env {name}: is not set here. Export it, or write {name}=VALUE")
        else:
            given = {name: value if equals else environment[name]}
            self.envs |= given if self._is_valid(f"env {name}", {"envs": given}) else {}

    def set_secret(self, number: int, assignment: str, environment: Mapping[str, str]) -> None:
        """The word may be a misplaced value, so a problem gives its position and not its text."""
        name, equals, value = assignment.partition("=")
        if not is_variable(name):
            self.problems.append(
                f"--secret number {number}: write NAME=VALUE or NAME; {NOT_A_VARIABLE}"
            )
        elif not equals and name not in environment:
            self.problems.append(
                f"--secret number {number}: no such variable is set here. Export it, or add =VALUE"
            )
        else:
            self.secrets[name] = value if equals else environment[name]

    def set_env_file(self, path: str) -> None:
        try:
            self.envs |= read_env_file(path)
        except InvalidInput as error:
            self.problems += error.problems

    def apply(self, raw_job: RawJob, columns: Collection[str] = ()) -> RawJob:
        """`columns` are the variables that rows will give. A malformed field is left as it is."""
        if not isinstance(raw_job.fields, dict):
            return raw_job
        job = self.over(raw_job.fields, columns)
        if self.after and not raw_job.follows and isinstance(own := job.get("after") or [], list):
            job["after"] = [*own, *self.after]
        return replace(raw_job, fields=job)

    def over(self, fields: dict[str, Any], columns: Collection[str] = ()) -> dict[str, Any]:
        """A job's fields with these values in their place."""
        job = fields | self.fields
        if self.resources:
            job["resources"] = self._over_resources(job.get("resources") or {})
        if self.tags and isinstance(tags := job.get("tags") or {}, dict):
            job["tags"] = tags | self.tags
        if self.command:
            job = self._with_command(job)
        job = self._with_envs(job, columns)
        return self._with_secrets(job) if self.secrets else job

    def _with_secrets(self, job: dict[str, Any]) -> dict[str, Any]:
        section = "secrets" if isinstance(job.get("secrets"), dict) else "secret_envs"
        if isinstance(given := job.get(section) or {}, dict):
            job[section] = given | self.secrets
        if isinstance(envs := job.get("envs"), dict):
            job["envs"] = {name: envs[name] for name in envs if name not in self.secrets}
        return job

    def _is_valid(self, option: str, fields: Mapping[str, Any]) -> bool:
        try:
            to_spec(fields)
        except InvalidInput as error:
            self.problems += [f"--{option}: {each.split(': ', 1)[-1]}" for each in error.problems]
            return False
        return True

    def _over_resources(self, resources: object) -> object:
        if not isinstance(resources, dict):
            return resources
        alternatives = {
            name: [self._inheriting(choice) for choice in resources[name]]
            for name in ("any_of", "ordered")
            if isinstance(resources.get(name), list)
        }
        return resources | alternatives | self.resources

    def _inheriting(self, choice: object) -> object:
        if not isinstance(choice, dict):
            return choice
        return {name: value for name, value in choice.items() if name not in self.resources}

    def _with_command(self, job: dict[str, Any]) -> dict[str, Any]:
        job = {name: value for name, value in job.items() if name not in ("run", "command")}
        if len(self.command) == 1 and not _PROGRAM.fullmatch(self.command[0]):
            return job | {"run": self.command[0]}
        if job.get("setup") is not None:
            return job | {"run": shlex.join(self.command)}
        return job | {"command": list(self.command)}

    def _with_envs(self, job: dict[str, Any], columns: Collection[str]) -> dict[str, Any]:
        swept, rest = set(columns), dict(self.envs)
        for name in ("matrix", "params"):
            if isinstance(job.get(name), dict):
                # These win over `envs`, so an override takes their place.
                swept.update(job[name])
                overridden = {key: rest.pop(key) for key in job[name] if key in rest}
                job[name] = job[name] | {
                    key: [value] if name == "matrix" else value for key, value in overridden.items()
                }
        envs = job.get("envs") or {}
        if isinstance(envs, dict) and (envs or rest):
            kept = {k: v for k, v in envs.items() if v is not None or k not in swept}
            job["envs"] = kept | rest
        return job
