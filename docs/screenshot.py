"""python -m docs.screenshot: dashboard.png, from a busy sandbox. Needs Chromium and pngquant."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from selenium.webdriver.support.select import Select

from benchmarks.rig import Rig, rig
from tests.support.browser import chromium
from tests.support.dashboard import dashboard
from tests.support.waiting import eventually
from workers.sandbox.nodes import node_manifest

PICTURE = Path(__file__).with_name("dashboard.png")
POOLS = [
    ("east", "h100", "NVIDIA-H100-80GB-HBM3", 8, 8),
    ("east", "l4", "NVIDIA-L4", 6, 4),
    ("west", "a100", "NVIDIA-A100-SXM4-40GB", 7, 8),
]
SETTINGS = {
    "kubernetes": {"topology": ["example.com/rack"]},
    "teams": {
        "language": {"members": ["llm", "evals"], "guaranteed": {"H100": 32}},
        "perception": {"members": ["vision", "speech"], "guaranteed": {"H100": 16, "A100": 24}},
    },
}


def job(name, gpus, seconds=3600, exit_code=0, **more):
    simulated = {"BROKER_SANDBOX_SECONDS": seconds, "BROKER_SANDBOX_EXIT_CODE": exit_code}
    resources = {"accelerators": gpus}
    return {"name": name, "resources": resources, "run": "python main.py", "envs": simulated} | more


def sweep(name, gpus, variable, count, **more):
    return job(name, gpus, group=name, matrix={variable: list(range(count))}, **more)


@contextmanager
def busy_sandbox() -> Iterator[tuple[Rig, str]]:
    with rig("east", "west") as servers:
        for context, pool, model, count, gpus in POOLS:
            for number in range(1, count + 1):
                rack = {"example.com/rack": f"r{(number + 3) // 4}"} if pool == "h100" else {}
                node = node_manifest(f"{pool}-{number:02}", model, gpus, 96, "768Gi", labels=rack)
                node.setdefault("spec", {})["unschedulable"] = (pool, number) == ("h100", 6)
                servers.planes[context].rest.create("/api/v1/nodes", node)
        for context in servers.planes:
            servers.start_agent(context)
        servers.start_worker(settings=SETTINGS)
        _submit(servers)
        environment = servers.environment() | {"BROKER_USER": "vision"}
        with dashboard(environment, servers.folder) as served:
            yield servers, served.url


def _submit(servers: Rig) -> None:
    llm, vision, speech, search, evals = (
        servers.client(owner=team) for team in ("llm", "vision", "speech", "search", "evals")
    )

    def finish(client, *jobs):
        client.wait_many([each.id for each in client.submit_many(jobs)], timeout=120)

    def start(client, *jobs):
        for each in client.submit_many(jobs):
            eventually(lambda each=each: client.status(each.id).state == "running")

    finish(evals, sweep("nightly-eval", "A100:1", "TASK", 48, seconds=1))
    finish(search, sweep("embed-news", "L4:1", "SHARD", 64, seconds=1))
    finish(vision, sweep("vit-warmup", "A100:2", "SEED", 3, seconds=1, exit_code=1))
    start(llm, job("pretrain-7b", "H100:8", num_nodes=4))
    start(vision, sweep("vit-ablation", "H100:4", "SEED", 6))
    start(speech, sweep("asr-finetune", "A100:4", "FOLD", 9))
    search.submit_many([sweep("embed-web", "L4:1", "SHARD", 12_000)])
    vision.submit_many([sweep("vit-lr", "H100:4", "SEED", 240)])
    finish(evals, job("export-onnx", "A100:1", seconds=4))
    finish(speech, job("align-corpus", "A100:1", seconds=2, exit_code=1))
    start(evals, sweep("long-context", "A100:3", "SPLIT", 2))
    llm.submit(job("pretrain-13b", "H100:8", num_nodes=6))


def main() -> None:
    with busy_sandbox() as (_, url), chromium() as browser:
        browser.open(url, 1280, 1290)
        Select(browser.find("#usage select")).select_by_value("hour")
        eventually(lambda: len(browser.texts(".bars > div")) == 60)
        for part in ("#jobs td", "#map .node", "#owners td"):
            browser.sees(part)
        picture = browser.driver.get_screenshot_as_png()
    small = subprocess.run(["pngquant", "128"], input=picture, stdout=subprocess.PIPE, check=True)
    PICTURE.write_bytes(small.stdout)


if __name__ == "__main__":
    main()
