"""Fetches the outputs that are kept of an ended job."""

import posixpath
from contextlib import aclosing
from pathlib import Path

from broker.errors import InvalidInput, NotFound
from broker.model.artifacts import Artifact
from broker.model.outputs import place_of
from broker.model.records import Job
from broker.model.targets import target_of
from broker.remote.artifacts import ArtifactReader
from broker.remote.session import Sink
from broker.remote.unpacking import Unpacked, local_path, receive


class OutputFetcher:
    """Copies one rank's outputs to local paths. Each method returns what it wrote and left out."""

    def __init__(self, artifacts: ArtifactReader, job: Job, rank: int) -> None:
        self._artifacts = artifacts
        self._job = job
        self._rank = rank

    async def all(self, folder: Path, only: str | None = None) -> list[Unpacked]:
        return [
            await self._fetch(artifact, folder / place_of(path))
            for path, artifact in (await self._kept()).items()
            if only in (None, path)
        ]

    async def get(self, source: str, target: str) -> list[Unpacked]:
        """By the rules of cp. `source` is an output, a path in one, or a folder above some."""
        try:
            wanted = target_of(source or ".")
        except ValueError as error:
            raise InvalidInput(f"{source}: {error}") from None
        local, kept = local_path(source, target), await self._kept()
        if not wanted.parts and wanted.base == "workdir" and kept:
            return await self.all(local)
        below = []
        for path, artifact in kept.items():
            base, parts = target_of(path)
            if base == wanted.base and wanted.parts[: len(parts)] == parts:
                inside = posixpath.join("", *wanted.parts[len(parts) :])
                return [await self._fetch(artifact, local, inside)]
            if base == wanted.base and parts[: len(wanted.parts)] == wanted.parts:
                below.append((artifact, local.joinpath(*parts[len(wanted.parts) :])))
        if not below:
            raise NotFound(self._why_not(source, list(kept)))
        return [await self._fetch(artifact, place) for artifact, place in below]

    async def _kept(self) -> dict[str, Artifact]:
        artifacts = await self._artifacts.of_job(self._job.id)
        return {a.output.path: a for a in artifacts if a.output and a.output.rank == self._rank}

    async def _fetch(self, artifact: Artifact, local: Path, inside: str = "") -> Unpacked:
        async def send(write: Sink) -> None:
            async with aclosing(self._artifacts.read(artifact)) as parts:
                async for part in parts:
                    await write(part)

        return await receive(send, local, inside)

    def _why_not(self, source: str, kept: list[str]) -> str:
        job = self._job
        start = f"Job {job.id} has ended, and {source or 'nothing'} is"
        start += " not among its outputs." if source else " kept of its files."
        advice = f"It has {', '.join(kept)}." if kept else "List files to keep under `outputs`."
        has_remark = "the output " in (job.message or "")
        return f"{start} {f'Its message says: {job.message}.' if has_remark else advice}"
