"""Copying a job's uploads into its pods' waiting init container. Doing it twice does no harm."""

import asyncio
import posixpath
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from functools import partial
from typing import Self

from broker.errors import InvalidInput
from broker.model.reasons import Reason
from broker.model.uploads import open_part, unseal_key
from workers.artifacts.errors import ArtifactError
from workers.artifacts.store import ArtifactStore
from workers.attempts.archives import Archive, folders, renamed
from workers.attempts.upstream import upstream_archives
from workers.backoff import Backoff
from workers.config.context import ContextConfig
from workers.fair_slots import FairSlots
from workers.kube.api import Api
from workers.kube.errors import ApiError, KubeError, NoAnswer
from workers.kube.pod_streams import Execution, PodStreams
from workers.ledger.uploads import UploadLedger
from workers.manifests import naming, templating
from workers.manifests.code import UploadMount, upload_mounts_of
from workers.manifests.inputs import PodInputs
from workers.manifests.paths import with_paths_expanded
from workers.outcomes.outcome import Outcome
from workers.outcomes.pod_status import PodView
from workers.outcomes.progress import PodEvent

# Each holds a part or two in memory.
_AT_ONCE = 16
_SILENT_SECONDS = 60.0
_MAX_SAID = 500
_MARK_AS_DONE = ': >"$BROKER_FILES/done"'


class UploadError(Exception):
    """An upload cannot be read or unpacked."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class NotYetStored(Exception):
    """A part is missing, and may be among the commands that wait."""


class UploadCopier:
    """Streams uploads and upstream outputs into tar, in a pod's init container."""

    def __init__(
        self,
        api: Api,
        config: ContextConfig,
        ledger: UploadLedger,
        artifacts: ArtifactStore,
        private_key: str,
        check_lease: Callable[[], None],
    ) -> None:
        self._api = api
        self._config = config
        self._ledger = ledger
        self._artifacts = artifacts
        self._private_key = private_key
        self._check_lease = check_lease
        self._slots = FairSlots(_AT_ONCE)

    async def copy(self, pod: str, inputs: PodInputs, upload_mounts: Sequence[UploadMount]) -> None:
        unpack = templating.script("unpack.sh")
        archives = [
            Archive(each.field, _folder_of(each), partial(self._parts, inputs.owner, each))
            for each in upload_mounts
        ]
        archives += [each async for each in upstream_archives(self._artifacts, inputs)]
        async with self._slots:
            await self._run(
                pod, "the job's files", unpack, ".", folders(a.folder for a in archives)
            )
            for what, folder, read in archives:
                try:
                    await self._run(pod, what, unpack, folder, read())
                except ArtifactError as error:
                    raise UploadError(
                        Reason.UPLOAD_FAILED, f"cannot read {what}: {error}"
                    ) from None
            # Apart, because tar can take a stream that was cut for a whole one.
            await self._run(pod, "the job's files", _MARK_AS_DONE, "", None)

    async def _parts(self, owner: str, upload_mount: UploadMount) -> AsyncIterator[bytes]:
        upload = upload_mount.upload
        try:
            sealed = await self._ledger.sealed_key(owner, upload.upload)
            key = unseal_key(sealed or "", owner, upload.upload, self._private_key)
            for number in range(upload.parts):
                part = open_part(await self._stored(owner, upload.upload, number), number, key)
                if upload.file and number == 0:
                    part = renamed(part, posixpath.basename(upload_mount.place))
                yield part
        except InvalidInput as error:
            message = (
                f"{upload_mount.field}: the upload cannot be used: {error}. Submit the job again"
            )
            raise UploadError(Reason.UPLOAD_MISSING, message) from None

    async def _stored(self, owner: str, upload: str, number: int) -> bytes:
        if part := await self._ledger.part(owner, upload, number):
            return part
        if refusal := await self._ledger.refusal(owner, [upload]):
            raise UploadError(*refusal)
        if await self._ledger.commands_wait():
            raise NotYetStored
        if part := await self._ledger.part(owner, upload, number):
            return part
        raise InvalidInput(f"its part {number} never came")

    async def _run(
        self, pod: str, what: str, script: str, folder: str, parts: AsyncIterator[bytes] | None
    ) -> None:
        self._check_lease()
        streams = PodStreams(self._api, self._config.namespace, pod)
        words = ["/bin/sh", "-c", script, "sh", folder]
        try:
            async with (
                asyncio.timeout(_SILENT_SECONDS) as silence,
                streams.execute(naming.FILES, words, stdin=parts is not None) as command,
            ):
                # Read meanwhile, or a tar that has much to complain of would stop reading.
                reading = asyncio.create_task(_error_output(command))
                try:
                    if parts:
                        await self._feed(command, parts, silence, reading.done)
                    said = await reading
                finally:
                    reading.cancel()
                    await asyncio.gather(reading, return_exceptions=True)
        except TimeoutError:
            raise NoAnswer("the pod has stopped taking them") from None
        if command.exit_code:
            cause = said or f"exit code {command.exit_code}"
            raise UploadError(Reason.UPLOAD_FAILED, f"cannot unpack {what}: {cause}")

    async def _feed(
        self,
        command: Execution,
        parts: AsyncIterator[bytes],
        silence: asyncio.Timeout,
        ended: Callable[[], bool],
    ) -> None:
        async for part in parts:
            if ended():
                return
            self._check_lease()
            await command.write(part)
            silence.reschedule(asyncio.get_running_loop().time() + _SILENT_SECONDS)
        await command.close_input()


async def _error_output(command: Execution) -> str:
    said = b""
    async for _, data in command.output():
        said = (said + data)[-_MAX_SAID:]
    return " ".join(said.decode(errors="replace").split())


def _folder_of(upload_mount: UploadMount) -> str:
    return posixpath.dirname(upload_mount.place) if upload_mount.upload.file else upload_mount.place


# tar also fails when its pod is stopped or its connection cut, which is not the job's fault.
_TRIES = 3
_FIRST_PAUSE = 0.5


class UploadCopies:
    """Copies one attempt's uploads into each of its pods, for as long as the pod waits for them."""

    def __init__(
        self,
        copier: UploadCopier,
        ranks: Sequence[PodInputs],
        on_event: Callable[[str, PodEvent], None],
        notify: Callable[[], None],
    ) -> None:
        self._copier = copier
        self._ranks = ranks
        self._has_uploads = ranks[0].awaits_files
        self._on_event = on_event
        self._notify = notify
        self._tasks: dict[str, asyncio.Task[Outcome | None]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def update(self, pods: Iterable[PodView]) -> tuple[Outcome, PodView] | None:
        """Starts and stops copies to suit the pods. Returns one that has failed for good."""
        for pod in pods if self._has_uploads else ():
            task = self._tasks.get(pod.name)
            if not pod.awaiting_files or pod.deleting or pod.stopped:
                if task:
                    task.cancel()
            elif task is None or task.cancelled():
                task = self._tasks[pod.name] = asyncio.create_task(
                    self._copy_to(pod.name, pod.rank)
                )
                task.add_done_callback(lambda _: self._notify())
            elif task.done() and (failure := task.result()):
                return failure, pod
        return None

    async def _copy_to(self, pod: str, rank: int) -> Outcome | None:
        """It is start_timeout that ends a copy which is only ever put off."""
        inputs = self._ranks[rank]
        try:
            upload_mounts = upload_mounts_of(with_paths_expanded(inputs))
        except ValueError as error:  # Release 1 made the pod, and put no variables in.
            return Outcome("failed", Reason.INVALID_POD, str(error))
        backoff, failures, delays = Backoff(_FIRST_PAUSE), 0, 0
        while True:
            try:
                await self._copier.copy(pod, inputs, upload_mounts)
                return None
            except UploadError as error:
                if (failures := failures + 1) == _TRIES:
                    return Outcome("failed", error.reason, str(error))
            except NotYetStored:
                pass
            except KubeError as error:
                if isinstance(error, ApiError) and error.status == 403:
                    message = f"the worker needs pods/exec to deliver the job's files: {error}"
                    return Outcome("failed", Reason.UPLOAD_FAILED, message)
                # The first may be no more than the container's end, which cuts its last command.
                if (delays := delays + 1) > 1:
                    message = f"cannot deliver the job's files yet: {error}"
                    self._on_event(pod, PodEvent(Reason.UPLOAD_DELAYED, message, True))
            await backoff.sleep()
