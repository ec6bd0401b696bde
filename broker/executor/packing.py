"""From a call to the job that makes it, and from that job's end to the call's outcome."""

import pickle
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from broker.client import Client
from broker.errors import InvalidInput, JobFailed
from broker.model.job import JobSpec, to_spec
from broker.model.records import Job

_VERSION = ".".join(map(str, sys.version_info[:2]))
_FOLDER = ".broker-call"
_RUNNER, _CALL, _OUTCOME = (
    f"{_FOLDER}/runner",
    f"{_FOLDER}/call.pickle",
    f"{_FOLDER}/outcome.pickle",
)
_RUN = f'"$(command -v python3 || echo python)" {_RUNNER}/call.py {_VERSION} {_CALL} {_OUTCOME}'
_NOT_FOR_CALLS = ("run", "command", "matrix", "key")


class RemoteTraceback(Exception):
    """The cause of an exception that a function raised in its job."""

    def __str__(self) -> str:
        return f"\n{self.args[0]}"


class CallPacker:
    """Makes jobs from calls, all with the same other fields."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        if given := [name for name in _NOT_FOR_CALLS if name in fields]:
            raise InvalidInput(f"An Executor's jobs cannot have {', '.join(given)}.")
        self._spec = to_spec(fields)
        self._folder = tempfile.TemporaryDirectory(prefix="broker-executor-")
        self._runner = Path(self._folder.name, "runner")
        sources = shutil.ignore_patterns("__pycache__")
        library = Path(cloudpickle.__file__).parent
        shutil.copytree(library, self._runner / "cloudpickle", ignore=sources)
        shutil.copy(Path(__file__).with_name("call.py"), self._runner)

    def close(self) -> None:
        self._folder.cleanup()

    def submit(
        self,
        client: Client,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
    ) -> str:
        with tempfile.NamedTemporaryFile(dir=self._folder.name) as call:
            cloudpickle.dump((function, arguments, keywords), call)
            call.flush()
            return client.submit(self._job(getattr(function, "__name__", ""), call.name)).id

    def _job(self, name: str, call: str) -> JobSpec:
        spec = self._spec
        changes = {
            "name": spec.name or (name[:60] if name.isidentifier() else "call"),
            "run": _RUN,
            "file_mounts": spec.file_mounts | {_RUNNER: str(self._runner), _CALL: call},
            "outputs": (*spec.outputs, _OUTCOME),
        }
        return spec.model_copy(update=changes)


def value_of(client: Client, job: Job) -> Any:
    """What the function returned. Raises what it raised, or else `JobFailed`."""
    told = job.result if isinstance(job.result, dict) and job.state == "failed" else {}
    if "python" in told:
        raise JobFailed(
            f"The image of job {job.id} has Python {told['python']}, and this program runs in "
            f"{_VERSION}. A function can only move between equal versions, so choose an image "
            f'such as resources={{"image_id": "python:{_VERSION}-slim"}}.'
        )
    if job.state != "succeeded" and "raised" not in told:
        raise JobFailed(f"Job {job.id} ended as {job.state}: {job.message or job.reason}")
    with tempfile.TemporaryDirectory(prefix="broker-executor-") as folder:
        if not client.download(job.id, folder, output=_OUTCOME):
            raise JobFailed(f"The outcome of job {job.id} was not kept: {job.message}")
        with Path(folder, _OUTCOME).open("rb") as outcome:
            first = pickle.load(outcome)
            if job.state == "succeeded":
                return first
            try:
                error = pickle.load(outcome)
            except Exception:
                error = JobFailed(f"The function raised {told['raised']} in job {job.id}.")
    raise error from RemoteTraceback(first)
