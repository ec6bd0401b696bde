"""Reading the start of a running pod's log, before the kubelet rotates it away."""

import asyncio
import zlib
from contextlib import aclosing, suppress

import orjson

from broker.model.logs import Line
from workers.kube.errors import KubeError
from workers.logs.reading import PodLogs
from workers.outcomes.pod_status import PodView
from workers.secrets.value_cache import LogSource

# A kubelet looks for logs to rotate every ten seconds. Most jobs say little at first.
_PAUSES = (3.0, 30.0, 300.0)
_MAX_CHARACTERS = 32 * 1024
_READ_SECONDS = 10.0


class LogStart:
    """The first lines of one pod's log, which are held compressed until the pod ends."""

    def __init__(self, logs: PodLogs, source: LogSource, pod: PodView) -> None:
        self._held = zlib.compress(b"[]")
        self._task = asyncio.create_task(self._watch(logs, source, pod))

    def finish(self) -> list[Line]:
        self._task.cancel()
        return self._lines()

    def _lines(self) -> list[Line]:
        return [(time, text) for time, text in orjson.loads(zlib.decompress(self._held))]

    async def _watch(self, logs: PodLogs, source: LogSource, pod: PodView) -> None:
        for pause in _PAUSES:
            await asyncio.sleep(pause)
            lines, is_full = await _first_lines(logs, source, pod)
            if (known := self._lines()) and lines[:1] != known[:1]:
                return
            self._held = zlib.compress(orjson.dumps(lines))
            if is_full:
                return


async def _first_lines(logs: PodLogs, source: LogSource, pod: PodView) -> tuple[list[Line], bool]:
    lines, room = [], _MAX_CHARACTERS
    with suppress(KubeError, TimeoutError):
        async with aclosing(logs.read(source, pod, final=False, timeout=_READ_SECONDS)) as pages:
            async for page in pages:
                for line in page:
                    lines.append(line)
                    if (room := room - len(line[1]) - 8) <= 0:
                        return lines, True
    return lines, False
