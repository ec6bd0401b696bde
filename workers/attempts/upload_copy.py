"""Copying a job's uploads into its pods' waiting init container. Doing it twice does no harm."""

import asyncio
import posixpath
import tarfile
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import Self

from broker.errors import InvalidInput
from broker.model.job import uploads_of
from broker.model.uploads import open_part, unseal_key
from workers.backoff import Backoff
from workers.config.context import Site
from workers.kube.api import Api
from workers.kube.errors import ApiError, KubeError, NoAnswer
from workers.kube.remote import Execution, execute
from workers.ledger.uploads import UploadLedger
from workers.manifests import naming, templating
from workers.manifests.code import Parcel, parcels_of
from workers.manifests.inputs import PodOrder
from workers.manifests.paths import with_paths_expanded
from workers.outcomes.outcome import Outcome
from workers.outcomes.pod_status import PodView
from workers.outcomes.progress import Remark

# Each holds a part or two in memory.
_AT_ONCE = 16
_SILENT_SECONDS = 60.0
_MOST_SAID = 500
_MARK_AS_DONE = ': >"$BROKER_FILES/done"'


class Undeliverable(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class NotYetStored(Exception):
    """A part is missing, and may be among the commands that wait."""


class Courier:
    def __init__(
        self,
        api: Api,
        site: Site,
        ledger: UploadLedger,
        private_key: str,
        check_lease: Callable[[], None],
    ) -> None:
        self._api = api
        self._site = site
        self._ledger = ledger
        self._private_key = private_key
        self._check_lease = check_lease
        self._turn = asyncio.Semaphore(_AT_ONCE)

    async def deliver(self, pod: str, owner: str, parcels: Sequence[Parcel]) -> None:
        unpack = templating.script("unpack.sh")
        async with self._turn:
            await self._run(pod, "the job's files", unpack, ".", _folders(parcels))
            for parcel in parcels:
                parts = self._parts(owner, parcel)
                await self._run(pod, parcel.field, unpack, _folder_of(parcel), parts)
            # Apart, because tar can take a stream that was cut for a whole one.
            await self._run(pod, "the job's files", _MARK_AS_DONE, "", None)

    async def _parts(self, owner: str, parcel: Parcel) -> AsyncIterator[bytes]:
        upload = parcel.upload
        try:
            sealed = await self._ledger.sealed_key(owner, upload.upload)
            key = unseal_key(sealed or "", owner, upload.upload, self._private_key)
            for number in range(upload.parts):
                part = open_part(await self._stored(owner, upload.upload, number), number, key)
                if upload.file and number == 0:
                    part = _renamed(part, posixpath.basename(parcel.place))
                yield part
        except InvalidInput as error:
            message = f"{parcel.field}: the upload cannot be used: {error}. Submit the job again"
            raise Undeliverable("UploadMissing", message) from None

    async def _stored(self, owner: str, upload: str, number: int) -> bytes:
        if part := await self._ledger.part(owner, upload, number):
            return part
        if refusal := await self._ledger.refusal(owner, [upload]):
            raise Undeliverable(*refusal)
        if await self._ledger.commands_wait():
            raise NotYetStored
        if part := await self._ledger.part(owner, upload, number):
            return part
        raise InvalidInput(f"its part {number} never came")

    async def _run(
        self, pod: str, what: str, script: str, folder: str, parts: AsyncIterator[bytes] | None
    ) -> None:
        self._check_lease()
        path, words = self._site.path("pods", pod), ["/bin/sh", "-c", script, "sh", folder]
        try:
            async with (
                asyncio.timeout(_SILENT_SECONDS) as silence,
                execute(self._api, path, naming.FILES, words, stdin=parts is not None) as command,
            ):
                # Read meanwhile, or a tar that has much to complain of would stop reading.
                hearing = asyncio.create_task(_last_words(command))
                try:
                    if parts:
                        await self._feed(command, parts, silence, hearing.done)
                    said = await hearing
                finally:
                    hearing.cancel()
                    await asyncio.gather(hearing, return_exceptions=True)
        except TimeoutError:
            raise NoAnswer("the pod has stopped taking them") from None
        if command.exit_code:
            cause = said or f"exit code {command.exit_code}"
            raise Undeliverable("UploadFailed", f"cannot unpack {what}: {cause}")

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


async def _last_words(command: Execution) -> str:
    said = b""
    async for _, data in command.output():
        said = (said + data)[-_MOST_SAID:]
    return " ".join(said.decode(errors="replace").split())


def _folder_of(parcel: Parcel) -> str:
    return posixpath.dirname(parcel.place) if parcel.upload.file else parcel.place


async def _folders(parcels: Sequence[Parcel]) -> AsyncIterator[bytes]:
    """An archive of the folders to unpack in, so that the image needs no mkdir."""
    paths = [_folder_of(each).split("/") for each in parcels]
    names = {"/".join(path[: end + 1]) for path in paths for end in range(len(path))}
    archive = bytearray()
    for name in sorted(names):
        folder = tarfile.TarInfo(name)
        folder.type, folder.mode = tarfile.DIRTYPE, 0o755
        archive += folder.tobuf(tarfile.GNU_FORMAT, "utf-8")
    yield bytes(archive) + bytes(2 * tarfile.RECORDSIZE - len(archive) % tarfile.RECORDSIZE)


def _renamed(first_part: bytes, name: str) -> bytes:
    """A file is stored once under one name, whatever its targets call it."""
    try:
        given = tarfile.TarInfo.frombuf(first_part[: tarfile.BLOCKSIZE], "utf-8", "replace")
        header = tarfile.TarInfo(name)
        header.size, header.mode = given.size, given.mode
        return header.tobuf(tarfile.GNU_FORMAT, "utf-8") + first_part[tarfile.BLOCKSIZE :]
    except (tarfile.HeaderError, ValueError):
        raise InvalidInput("it is not a tar archive") from None


# tar also fails when its pod is stopped or its connection cut, which is not the job's fault.
_TRIES = 3
_FIRST_PAUSE = 0.5


class Delivery:
    """`hear` is told of each setback, and `ring` is called when a pod's delivery has ended."""

    def __init__(
        self,
        courier: Courier,
        orders: Sequence[PodOrder],
        hear: Callable[[str, Remark], None],
        ring: Callable[[], None],
    ) -> None:
        self._courier = courier
        self._orders = orders
        self._has_uploads = bool(uploads_of(orders[0].spec))
        self._hear = hear
        self._ring = ring
        self._tasks: dict[str, asyncio.Task[Outcome | None]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def serve(self, pods: Iterable[PodView]) -> tuple[Outcome, PodView] | None:
        """Starts and stops deliveries to suit the pods. Returns one that has failed for good."""
        for pod in pods if self._has_uploads else ():
            task = self._tasks.get(pod.name)
            if not pod.awaiting_files or pod.deleting or pod.stopped:
                if task:
                    task.cancel()
            elif task is None or task.cancelled():
                task = self._tasks[pod.name] = asyncio.create_task(
                    self._deliver(pod.name, pod.rank)
                )
                task.add_done_callback(lambda _: self._ring())
            elif task.done() and (failure := task.result()):
                return failure, pod
        return None

    async def _deliver(self, pod: str, rank: int) -> Outcome | None:
        """It is start_timeout that ends a delivery which is only ever put off."""
        order = self._orders[rank]
        try:
            parcels = parcels_of(with_paths_expanded(order))
        except ValueError as error:  # Release 1 made the pod, and put no variables in.
            return Outcome("failed", "InvalidPod", str(error))
        backoff, failures, setbacks = Backoff(_FIRST_PAUSE), 0, 0
        while True:
            try:
                await self._courier.deliver(pod, order.owner, parcels)
                return None
            except Undeliverable as error:
                if (failures := failures + 1) == _TRIES:
                    return Outcome("failed", error.reason, str(error))
            except NotYetStored:
                pass
            except KubeError as error:
                if isinstance(error, ApiError) and error.status == 403:
                    message = f"the worker needs pods/exec to deliver the job's files: {error}"
                    return Outcome("failed", "UploadFailed", message)
                # The first may be no more than the container's end, which cuts its last command.
                if (setbacks := setbacks + 1) > 1:
                    message = f"cannot deliver the job's files yet: {error}"
                    self._hear(pod, Remark("UploadDelayed", message, True))
            await backoff.sleep()
