"""A context's scheduling loop and attempts in this process, in virtual time.

Redis is fakeredis, with the real scripts. The cluster is a stand-in that the test drives, so this
is for what takes minutes or hours. What Kubernetes really does is tested against Kubernetes.
"""

import asyncio
import selectors
import time
from contextlib import AsyncExitStack, asynccontextmanager
from functools import wraps
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock, patch

import orjson
from fakeredis import FakeAsyncRedis

from broker.model.batches import Batch
from broker.model.commands import Command
from broker.model.job import to_spec
from broker.store.keys import Keys
from workers.attempts.deps import AttemptDeps
from workers.attempts.manager import AttemptManager
from workers.clock import Clock
from workers.cluster.cache import ClusterCache
from workers.config.context import ContextConfig
from workers.config.live import LiveSettings
from workers.config.settings import Settings
from workers.intake.admission import Admission
from workers.ledger.attempts import AttemptLedger
from workers.ledger.contexts import ContextLedger
from workers.ledger.jobs import JobLedger, JobsRequest
from workers.ledger.lease import Lease
from workers.ledger.lines import LineLedger
from workers.manifests.rules.facts import PLAIN
from workers.outcomes.pod_status import view_of
from workers.scheduler.service import SchedulerService
from workers.secrets.records import SecretRecords
from workers.wakeups import Signal, Wakeup

EPOCH = 1_800_000_000


class _Skipping(selectors.DefaultSelector):
    """Moves the clock on instead of waiting."""

    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task is waiting, and none has a deadline"
        self.now += timeout
        return super().select(0)


def in_virtual_time(test):
    """Runs an asynchronous test on a loop whose clock jumps to the next timer."""

    @wraps(test)
    def run(*args, **kwargs):
        selector = _Skipping()
        loop = asyncio.SelectorEventLoop(selector)
        loop.time = lambda: selector.now
        with (
            patch.object(time, "time", lambda: EPOCH + selector.now),
            asyncio.Runner(loop_factory=lambda: loop) as runner,
        ):
            runner.run(test(*args, **kwargs))

    return run


class StandInCluster:
    """Takes the place of `PodCalls`. Pods start at once, and stop when their grace period ends."""

    def __init__(self, cache):
        self.pods = {}
        self.deleted = []
        self._cache = cache

    def add_node(self, manifest):
        manifest["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
        self._cache.put_node(manifest["metadata"]["name"], manifest)

    def report(self, name, phase, state):
        pod = self.pods[name]
        pod["status"] = {"phase": phase, "containerStatuses": [{"name": "main", "state": state}]}
        self._cache.put_own_pod(f"default/{name}", pod)

    def end(self, name, code=0):
        phase = "Failed" if code else "Succeeded"
        self.report(name, phase, {"terminated": {"exitCode": code}})

    async def create(self, manifest):
        name = manifest["metadata"]["uid"] = manifest["metadata"]["name"]
        affinity = manifest["spec"]["affinity"]["nodeAffinity"]
        [term] = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        manifest["spec"]["nodeName"] = term["matchFields"][0]["values"][0]
        self.pods[name] = manifest
        self.report(name, "Running", {"running": {}})
        return view_of(manifest, "broker")

    async def delete(self, pod, *, grace=None):
        manifest = self.pods[pod.name]
        if pod.stopped:
            return
        if grace is None:
            grace = manifest["spec"].get("terminationGracePeriodSeconds", 30)
        self.deleted.append(pod.name)
        manifest["metadata"] |= {"deletionTimestamp": None, "deletionGracePeriodSeconds": grace}
        self.report(pod.name, "Running", {"running": {}})
        asyncio.get_running_loop().call_later(grace, self.end, pod.name, 137)

    async def look_up(self, name):
        return self._cache.pods.get(name)

    async def annotate(self, pod, annotations):
        pass

    async def remove_finalizer(self, pod):
        self._cache.remove_own_pod(f"default/{pod.name}")


class VirtualBroker:
    def __init__(self, settings, scripts, tasks, cluster=None):
        self.live = LiveSettings(settings)
        self._scripts, self._tasks = scripts, tasks
        clock = Clock(asyncio.get_running_loop().time, time.time)
        config = ContextConfig("broker", "east", "default", "image", settings.kubernetes)
        self.cache = cluster._cache if cluster else ClusterCache(config, clock)
        current = SimpleNamespace(current=True, forbidden=False, unknown=False, problem="")
        self.cache.watches = dict.fromkeys(
            ("nodes", "own_pods", "other_pods", "slices", "claims"), current
        )
        self.cluster = cluster or StandInCluster(self.cache)
        logs = Mock(before_deleting=AsyncMock(), save=AsyncMock(), save_left_over=AsyncMock())
        objects = Mock(create=AsyncMock(return_value=None))
        ledger, lines = AttemptLedger(scripts, 0), LineLedger(scripts)
        facts = Mock(current=PLAIN, changed=Signal(), refresh=AsyncMock(return_value=PLAIN))
        deps = AttemptDeps(
            config, clock, self.cache, self.cluster, ledger, logs, objects, None, facts, None
        )
        self.attempts = AttemptManager(deps, ContextLedger(scripts), tasks)
        self._scheduler = SchedulerService(
            self.live,
            config,
            clock,
            self.cache,
            facts,
            lines,
            self.cluster,
            self.attempts,
            tasks,
            {},
        )
        self.loop = self._scheduler.loop
        self._lines, self._timers, self._stops = Wakeup(), Wakeup(), Wakeup()

    def start(self, stack):
        stack.enter_context(self.cache.pod_changed.connected(self.attempts.on_pod))
        stack.enter_context(self.cache.nodes_changed.connected(self.attempts.on_nodes_changed))
        self._scheduler.start(stack, self._lines)
        stack.enter_context(self.attempts.ended.connected(lambda *_: self._timers.notify()))
        self._tasks.create_task(self.attempts.follow_stop_requests(self._stops))
        self._tasks.create_task(self._run_timers())

    def configure(self, **settings):
        self.live.replace(Settings.model_validate(settings))

    async def other_context(self):
        """One that is ready, and whose verdicts the test gives through the returned ledger."""
        lease = Lease(self._scripts.redis, "broker", "west", "another worker", 10**7)
        assert await lease.acquire("another identity", "default")
        await ContextLedger(lease.scripts).set_status(ready=True, message="", gpus=None)
        return LineLedger(lease.scripts)

    async def held(self):
        teams = await self._scripts.read("HGETALL", "broker:teams")
        return {name: orjson.loads(text)["held"] for name, text in teams.items()}

    async def submit(self, job, owner="ada"):
        batch = Batch(owner)
        entry = batch.add(to_spec(job))
        command = Command(version=1, id=batch.command_id, owner=owner, time=1, body=batch.body())
        await Admission(JobLedger(self._scripts), self.live).handlers["launch"](command)
        self._lines_changed()
        return entry.id

    async def cancel(self, job_id):
        await JobLedger(self._scripts).cancel(JobsRequest("ada", [job_id], lambda _: True))
        self._stops.notify()

    async def job(self, job_id, after=0.1):
        """Its record, once that many more seconds have passed."""
        await asyncio.sleep(after)
        [job] = await self._scripts.read_jobs([job_id])
        return job

    async def events(self, job_id):
        stream = await self._scripts.read("XRANGE", Keys("broker").events, "-", "+")
        events = (orjson.loads(fields["event"]) for _, fields in stream)
        return [each for each in events if each.get("job_id") == job_id]

    async def _run_timers(self):
        while True:
            seconds = await self._scripts.run("timers_run")
            self._lines_changed()
            await self._timers.wait(seconds and float(seconds) + 0.001)

    def _lines_changed(self):
        """In place of pub/sub."""
        self._lines.notify()


class _TestIsOver(Exception):
    pass


@asynccontextmanager
async def virtual_broker(after=None, **settings):
    """`after` is an earlier one, from which this takes over the ledger and the cluster."""
    redis = after._scripts.redis if after else FakeAsyncRedis(decode_responses=True)
    await redis.delete("broker:lease:east")
    lease = Lease(redis, "broker", "east", "worker", 10**7)
    assert await lease.acquire("identity", "default")
    try:
        async with AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
            settings = Settings.model_validate(settings)
            broker = VirtualBroker(settings, lease.scripts, tasks, after and after.cluster)
            await broker.attempts.inherit(SecretRecords(lease.scripts))
            broker.start(stack)
            yield broker
            raise _TestIsOver
    except* _TestIsOver:
        pass
