"""The agent's process. `NodeAgent` starts it as: KUBECONFIG CONTEXT FOLDER READY_FILE PORT KEYS."""

import asyncio
import sys
from pathlib import Path

from workers.kube.api import Api
from workers.kube.auth.contexts import load_contexts
from workers.sandbox.agent.dispatch import serve


async def main(
    kubeconfig: str, context: str, folder: str, ready_file: str, port: str, keys: str
) -> None:
    async with Api(load_contexts({"KUBECONFIG": kubeconfig}).by_name[context]) as api:
        await serve(api, Path(folder), int(port), Path(keys), Path(ready_file).touch)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
