import asyncio
from contextlib import asynccontextmanager

import orjson
import pytest
from aiohttp import web
from kubernetes_asyncio.client import CoreV1Api

from tests.support.clusters import PODS
from tests.support.kubeconfigs import allow_viewing_pods, entry, new_account
from tests.support.network import Relay, mock_server
from tests.support.waiting import eventually_async
from workers.backoff import Backoff
from workers.kube.api import TYPES, Resource, ResourceType
from workers.kube.watch import Watch


class RecordingHandler:
    """A handler that notes its calls as `[`, `+name`, `]` and `-name`."""

    def __init__(self):
        self.calls = []
        self.last = {}
        self.problems = []
        self.was_forbidden = False

    def begin_list(self):
        self.calls.append("[")

    def put(self, obj):
        self.last[obj["metadata"]["name"]] = obj
        self.calls.append(f"+{obj['metadata']['name']}")

    def end_list(self):
        self.calls.append("]")

    def remove(self, obj):
        self.calls.append(f"-{obj['metadata']['name']}")

    async def sees(self, call):
        await eventually_async(lambda: call in self.calls)


@asynccontextmanager
async def watching(api, kind=TYPES["Pod"], **options):
    record = RecordingHandler()

    def note():
        record.problems.append(watch.problem)
        record.was_forbidden |= watch.forbidden

    options = {"backoff": Backoff(0.01, 0.05), "min_duration": 0.1, **options}
    watch = Watch(Resource(api, kind, "default"), record, on_state=note, **options)
    async with api, asyncio.TaskGroup() as group:
        task = group.create_task(watch.run())
        yield watch, record
        task.cancel()
    assert (watch.current, watch.problem) == (False, "stopped")


def add_pod(cluster, name, **metadata):
    # Bound already, so that the scheduler adds no events of its own.
    spec = {"nodeName": "n", "containers": [{"name": "main", "image": "busybox"}]}
    cluster.create(PODS, {"metadata": {"name": name, **metadata}, "spec": spec})


def finish(cluster, name):
    cluster.patch(f"{PODS}/{name}/status", {"status": {"phase": "Succeeded"}})


async def test_it_lists_in_pages_then_follows_the_selection(configs, cluster):
    for name in "abc":
        add_pod(cluster, name, labels={"ours": "yes"})
    async with watching(configs.admin(cluster), label_selector="ours", limit=2) as (watch, record):
        await eventually_async(lambda: watch.current)
        add_pod(cluster, "theirs")
        finish(cluster, "a")
        cluster.patch(f"{PODS}/b", {"metadata": {"labels": None}})
        await record.sees("-b")
    assert record.calls == ["[", "+a", "+b", "+c", "]", "+a", "-b"]


async def test_a_broken_connection_resumes_without_a_list(configs, cluster):
    async with Relay(cluster.plane.port) as relay:
        api = configs.admin(cluster, {"server": f"https://{relay.address}"})
        async with watching(api) as (watch, record):
            await eventually_async(lambda: watch.current)
            relay.cut()
            await eventually_async(lambda: not watch.current)
            add_pod(cluster, "a")
            relay.blocked = False
            await record.sees("+a")
            assert watch.current
    assert record.calls == ["[", "]", "+a"]


async def test_silence_is_a_fault_only_on_a_dead_connection(configs, cluster):
    async with Relay(cluster.plane.port) as relay:
        api = configs.admin(cluster, {"server": f"https://{relay.address}"})
        async with watching(api, read_timeout=2) as (watch, record):
            await eventually_async(lambda: watch.current)
            opened = watch.last_heard
            await eventually_async(lambda: watch.last_heard > opened + 0.9)
            assert record.problems == [""]
            relay.mute()
            add_pod(cluster, "a")
            await record.sees("+a")
    assert record.calls == ["[", "]", "+a"]
    assert "the watch was silent for 2 s" in record.problems


async def test_a_600_kb_event_from_the_real_server(configs, cluster):
    text = "語" * 200_000
    path = "/api/v1/namespaces/default/configmaps"
    kind = ResourceType("ConfigMap", CoreV1Api)
    async with watching(configs.admin(cluster), kind) as (watch, record):
        await eventually_async(lambda: watch.current)
        cluster.create(path, {"metadata": {"name": "large"}, "data": {"text": text}})
        cluster.delete(f"{path}/large")
        await record.sees("-large")
    assert record.last["large"]["data"]["text"] == text


async def test_a_forbidden_watch_starts_once_it_is_allowed(configs, cluster):
    user, token = new_account(cluster)
    async with watching(configs.api(entry(cluster), {"token": token})) as (watch, record):
        await eventually_async(lambda: watch.forbidden)
        assert "cannot list" in watch.problem
        assert record.calls == []
        allow_viewing_pods(cluster, user)
        await eventually_async(lambda: watch.current, timeout=20)
        assert not watch.forbidden


async def test_a_restart_of_the_api_server(configs, own_cluster):
    """One watch stays attached. Another is cut off while a pod ends, and comes back to a 410."""
    user, token = new_account(own_cluster)
    allow_viewing_pods(own_cluster, user)
    add_pod(own_cluster, "ends")
    add_pod(own_cluster, "goes")
    async with Relay(own_cluster.plane.port) as relay:
        direct = configs.api(entry(own_cluster), {"token": token})
        relayed = configs.admin(own_cluster, {"server": f"https://{relay.address}"})
        async with watching(direct) as (first, attached), watching(relayed) as (second, absent):
            await eventually_async(lambda: first.current and second.current)
            relay.cut()
            finish(own_cluster, "ends")
            own_cluster.delete(f"{PODS}/goes", gracePeriodSeconds=0)
            await attached.sees("-goes")
            await asyncio.to_thread(own_cluster.plane.restart_apiserver)
            relay.blocked = False
            await eventually_async(lambda: first.current and second.current)
            await eventually_async(lambda: absent.calls.count("]") == 2)
            add_pod(own_cluster, "later")
            await attached.sees("+later")
            await absent.sees("+later")
    assert any("no answer" in problem for problem in attached.problems)
    assert not attached.was_forbidden
    assert any(problem.startswith("410 Expired") for problem in absent.problems)
    assert absent.calls == ["[", "+ends", "+goes", "]", "[", "+ends", "]", "+later"]
    assert absent.last["ends"]["status"]["phase"] == "Succeeded"


def pod(name, version, **fields):
    return {"metadata": {"name": name, "resourceVersion": version}, **fields}


def listing(version, *names, **metadata):
    items = [pod(name, version) for name in names]
    return {"metadata": {"resourceVersion": version, **metadata}, "items": items}


def event(kind, obj):
    return orjson.dumps({"type": kind, "object": obj}) + b"\n"


async def play(configs, *answers, **options):
    """Answers in turn: a status, an object or a stream's chunks. Notes the versions asked for."""
    asked = []

    async def handler(request):
        asked.append(request.query.get("resourceVersion"))
        if len(asked) > len(answers):
            await asyncio.sleep(60)
        answer = answers[len(asked) - 1]
        if isinstance(answer, int):
            return web.Response(status=answer)
        if isinstance(answer, dict):
            return web.json_response(answer)
        response = web.StreamResponse()
        await response.prepare(request)
        for chunk in answer:
            await response.write(chunk)
            await asyncio.sleep(0.01)
        return response

    async with (
        mock_server(handler) as mock,
        watching(configs.api(mock, {}), **options) as (_, record),
    ):
        await eventually_async(lambda: len(asked) > len(answers), timeout=10)
    return record, asked


TOO_NEW = {"code": 504, "details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}}


@pytest.mark.parametrize(
    "fault",
    [410, [event("ERROR", {"code": 410})], [event("ERROR", TOO_NEW)], [b"<html>\n"]],
    ids=["status", "event", "restored", "junk"],
)
async def test_a_lost_version_means_one_new_list(configs, fault):
    record, asked = await play(configs, listing("1", "a", "b"), fault, listing("9", "a"))
    assert record.calls == ["[", "+a", "+b", "]", "[", "+a", "]"]
    assert asked == [None, "1", None, "9"]


async def test_empty_503s_lose_nothing(configs):
    added = [event("ADDED", pod("b", "2"))]
    record, asked = await play(configs, 503, 503, listing("1", "a"), 503, 503, added)
    assert record.calls == ["[", "+a", "]", "+b"]
    assert asked == [None, None, None, "1", "1", "1", "2"]
    assert record.problems == ["503 from the server", "", "stopped"]


async def test_an_event_split_inside_a_character_is_parsed_whole(configs):
    large = pod("a", "2", text="語" * 200_000)
    line = event("ADDED", large)
    cut = line.index("語".encode()) + 300_001
    record, _ = await play(configs, listing("1"), [line[:cut], line[cut:]])
    assert record.last == {"a": large}


async def test_it_resumes_from_a_bookmark_and_drops_half_an_event(configs):
    stream = [event("BOOKMARK", pod("", "7")), event("ADDED", pod("a", "8"))[:-9]]
    record, asked = await play(configs, listing("1"), stream)
    assert (record.calls, asked) == (["[", "]"], [None, "1", "7"])


async def test_a_list_that_fails_or_is_none_never_ends(configs):
    first_page = listing("1", "a", **{"continue": "more"})
    record, _ = await play(configs, first_page, 410, {"metadata": None}, listing("2", "b"))
    assert record.calls == ["[", "+a", "[", "+b", "]"]


async def test_streams_that_end_at_once_are_not_taken_for_health(configs):
    record, _ = await play(configs, listing("1"), [], [], [], min_duration=5)
    assert record.problems == ["", "the watch ended as soon as it began", "stopped"]


async def test_403s_after_success_mean_forbidden_only_if_they_last(configs):
    record, _ = await play(configs, listing("1"), 403, 403, forbidden_retry=0.05)
    assert not record.was_forbidden
    record, _ = await play(configs, listing("1"), *[403] * 5, forbidden_retry=0.05)
    assert record.was_forbidden


async def test_the_sinks_error_ends_the_watch(configs, cluster):
    class BrokenHandler(RecordingHandler):
        def end_list(self):
            raise OSError("ours")

    async with configs.admin(cluster) as api:
        with pytest.raises(OSError, match="ours"):
            await Watch(api.pods("default"), BrokenHandler()).run()
