import asyncio
import logging
import time
import traceback
import tracemalloc
from contextlib import AsyncExitStack

import aiohttp
import pytest
from aiohttp import web

from tests.support.kubeconfigs import allow_viewing_pods, encoded, entry, new_account
from tests.support.network import Relay, mock_server
from tests.support.waiting import eventually_async
from workers.backoff import Backoff
from workers.fair_slots import current_owner
from workers.kube.api import TYPES
from workers.kube.connections import allow_many_connections
from workers.kube.errors import ApiError, NoAnswer
from workers.kube.transport import MAX_THROTTLED_RETRIES

SECRETS = "/api/v1/namespaces/default/secrets"
FLOW = "/apis/flowcontrol.apiserver.k8s.io/v1"
VALUE = "correct-horse-battery-staple"


def secret(name, **fields):
    return {"metadata": {"name": name}, "data": {"key": encoded(VALUE)}, **fields}


def secrets(api):
    return api.secrets("default")


def pods(api):
    return api.pods("default")


def first_page(objects, **options):
    return anext(objects.pages(**options))


@pytest.mark.parametrize("namespace", ["default", ""])
async def test_every_kind_is_listed_through_the_library(configs, cluster, namespace):
    cluster_wide = {"ClusterRole", "ClusterRoleBinding", "Namespace", "Node", "RuntimeClass"}
    cluster_wide.add("ResourceSlice")
    kinds = TYPES.keys() - {"SelfSubjectAccessReview"} - (cluster_wide if namespace else set())
    async with configs.admin(cluster) as api:
        for kind in kinds:
            assert (await first_page(api.of_kind(kind, namespace)))["kind"] == f"{kind}List"


async def test_every_verb(configs, cluster):
    name = "one"
    async with configs.admin(cluster) as api:
        await secrets(api).create(secret("one"), dry_run="All")
        created = await secrets(api).create(secret("one"))
        with pytest.raises(ApiError) as twice:
            await secrets(api).create(secret("one"))
        await secrets(api).patch(name, {"metadata": {"labels": {"a": "1"}}})
        await secrets(api).patch(name, {"metadata": {"labels": {"b": "2"}}}, "strategic")
        await secrets(api).patch(name, [{"op": "remove", "path": "/metadata/labels/a"}], "json")
        assert (await secrets(api).get(name))["metadata"]["labels"] == {"b": "2"}
        assert len((await first_page(secrets(api), label_selector="b in (2, 3),!a"))["items"]) == 1
        with pytest.raises(ApiError) as stale:
            await secrets(api).replace(name, created)
        with pytest.raises(ApiError, match="409"):
            await secrets(api).delete(name, {"preconditions": {"uid": "another"}})
        await secrets(api).delete(name)
        with pytest.raises(ApiError, match='404 NotFound: secrets "one" not found'):
            await secrets(api).get(name)
    assert (twice.value.reason, stale.value.reason) == ("AlreadyExists", "Conflict")
    with pytest.raises(NoAnswer, match="closed"):
        await secrets(api).get(name)


async def test_pages_are_one_snapshot(configs, cluster):
    for name in "abcde":
        cluster.create(SECRETS, secret(name))
    names = []
    async with configs.admin(cluster) as api:
        async for page in secrets(api).pages(limit=2):
            names.append("".join(item["metadata"]["name"] for item in page["items"]))
            cluster.create(SECRETS, secret(f"late-{len(names)}"))
    assert names == ["ab", "cd", "e"]


async def test_a_guard_prevents_the_send(configs, cluster):
    def guard():
        raise TimeoutError("the lease ran out")

    async with configs.admin(cluster) as api:
        with pytest.raises(TimeoutError, match="lease"):
            await secrets(api).create(secret("guarded"), guard=guard)
        assert cluster.get(SECRETS)["items"] == []
        cluster.create(SECRETS, secret("kept"))
        with pytest.raises(TimeoutError, match="lease"):
            await secrets(api).delete("kept", guard=guard)
    assert len(cluster.get(SECRETS)["items"]) == 1


async def test_the_library_does_not_wait_between_the_guard_and_the_send(configs, monkeypatch):
    steps, request = [], aiohttp.ClientSession.request

    def guard():
        steps.append("guard")
        asyncio.get_running_loop().call_soon(steps.append, "other tasks")

    def noting(*args, **kwargs):
        steps.append("send")
        return request(*args, **kwargs)

    async def answer(_):
        return web.json_response({})

    monkeypatch.setattr(aiohttp.ClientSession, "request", noting)
    async with mock_server(answer) as mock, configs.api(mock, {"token": "t"}) as api:
        await pods(api).create({}, guard=guard)
    assert steps == ["guard", "send", "other tasks"]


async def test_owners_take_turns_at_the_connections(configs):
    arrivals = []

    async def answer(request):
        arrivals.append(request.path.rpartition("/")[2])
        return web.json_response({})

    async def delete(owner):
        current_owner.set(owner)
        await pods(api).delete(owner)

    async with mock_server(answer) as mock, configs.api(mock, {}, concurrency=1) as api:
        await asyncio.gather(*map(delete, ["ada"] * 20 + ["bob"] * 2))
    assert arrivals == ["ada", "ada", "bob", "ada", "bob", *["ada"] * 17]


@pytest.mark.slow
async def test_an_open_stream_takes_little_memory(configs, cluster):
    allow_many_connections()
    async with configs.admin(cluster) as api, AsyncExitStack() as streams:
        await streams.enter_async_context(pods(api).watch())
        tracemalloc.start()
        streams.callback(tracemalloc.stop)
        for _ in range(10):
            await streams.enter_async_context(pods(api).watch())
        assert tracemalloc.get_traced_memory()[0] / 10 < 200_000


async def test_a_lost_answer_is_reported_and_the_create_is_not_repeated(configs, cluster):
    async with (
        Relay(cluster.plane.port) as relay,
        configs.admin(cluster, {"server": f"https://{relay.address}"}) as api,
    ):
        await first_page(secrets(api))
        relay.mute()
        call = asyncio.create_task(secrets(api).create({"metadata": {"generateName": "s-"}}))
        await eventually_async(lambda: cluster.get(SECRETS)["items"])
        relay.cut()
        relay.blocked = False
        with pytest.raises(NoAnswer):
            await call
    assert len(cluster.get(SECRETS)["items"]) == 1


async def test_secret_values_reach_no_log_or_error(configs, cluster, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    name = "kept"
    said = []
    async with configs.admin(cluster) as api:
        await secrets(api).create(secret("kept"))
        caplog.set_level(logging.DEBUG, "kubernetes_asyncio")
        await secrets(api).get(name)
        for call in (
            secrets(api).create(secret("kept")),
            secrets(api).create(secret("Bad Name")),
            secrets(api).create(secret("a", data={"a b": encoded(VALUE)})),
            secrets(api).create(secret("a", data={"key": VALUE})),
            secrets(api).create(secret("a", data=VALUE)),
            secrets(api).create(secret("a", type="kubernetes.io/dockerconfigjson")),
            secrets(api).create(secret("a", typo=1), field_validation="Strict"),
            # The server quotes the whole patched object, with values that this call never sent.
            secrets(api).patch(name, {"typo": 1}, field_validation="Strict"),
            secrets(api).patch(name, {"immutable": "maybe"}),
            secrets(api).patch(name, {"stringData": {"k": VALUE}, "type": 1}, "strategic"),
            secrets(api).patch(name, {"data": {"$patch": "x", "k": encoded(VALUE)}}, "strategic"),
            secrets(api).patch(name, [{"op": "add", "path": "/data/k", "value": VALUE}], "json"),
        ):
            with pytest.raises(ApiError) as caught:
                await call
            error = caught.value
            said += [repr(error), repr(vars(error)), *traceback.format_exception(error)]
    everything = "\n".join([*said, caplog.text, *capfd.readouterr()])
    for hidden in (VALUE, encoded(VALUE), cluster.plane.token):
        assert hidden not in everything
    assert 'unknown field "typo"' in everything


async def test_a_webhook_that_quotes_a_secret_is_censored(configs):
    async def deny(_):
        status = {"kind": "Status", "message": f"denied: {VALUE} ({encoded(VALUE)}) is weak"}
        return web.json_response(status, status=400)

    async with mock_server(deny) as mock, configs.api(mock, {}) as api:
        with pytest.raises(ApiError) as caught:
            await secrets(api).create(secret("a"))
    assert caught.value.message == "denied: [omitted] ([omitted]) is weak"


async def test_calls_outlast_the_real_servers_throttling(configs, own_cluster):
    user, token = new_account(own_cluster)
    allow_viewing_pods(own_cluster, user)
    limited = {
        "nominalConcurrencyShares": 0,
        "borrowingLimitPercent": 0,
        "limitResponse": {"type": "Reject"},
    }
    anything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"]}
    rule = {"subjects": [{"kind": "User", "user": {"name": user}}], "resourceRules": [anything]}
    schema = {"priorityLevelConfiguration": {"name": "tight"}, "rules": [rule]}
    for kind, spec in (
        ("prioritylevelconfigurations", {"type": "Limited", "limited": limited}),
        ("flowschemas", schema),
    ):
        own_cluster.create(f"{FLOW}/{kind}", {"metadata": {"name": "tight"}, "spec": spec})

    async with configs.api(entry(own_cluster), {"token": token}) as api:

        async def throttled():
            lists = await asyncio.gather(*(first_page(pods(api)) for _ in range(3)))
            assert {each["kind"] for each in lists} == {"PodList"}
            return any(
                line.startswith("apiserver_flowcontrol_rejected_requests_total") and "tight" in line
                for line in own_cluster.get("/metrics").splitlines()
            )

        await eventually_async(throttled)


async def test_a_429_pauses_every_call_and_the_guard_runs_again(configs):
    arrivals, guards = [], []

    async def throttle_once(_):
        arrivals.append(time.monotonic())
        status = 429 if len(arrivals) == 1 else 200
        return web.json_response({}, status=status, headers={"Retry-After": "1"})

    async with mock_server(throttle_once) as mock, configs.api(mock, {}) as api:
        first = asyncio.create_task(pods(api).create({}, guard=lambda: guards.append(1)))
        await eventually_async(lambda: api._paused_until)
        await asyncio.gather(first, first_page(pods(api)))
    assert (len(arrivals), len(guards)) == (3, 2)
    assert arrivals[1] - arrivals[0] >= 1


@pytest.mark.parametrize(
    ("status", "sends"), [(429, MAX_THROTTLED_RETRIES + 1), (401, 2), (503, 1)]
)
async def test_retries_are_bounded(configs, status, sends):
    seen = []

    async def refuse(request):
        seen.append(request)
        return web.Response(status=status, headers={"Retry-After": "0"})

    async with mock_server(refuse) as mock, configs.api(mock, {}) as api:
        with pytest.raises(ApiError) as caught:
            await pods(api).create({})
    assert (caught.value.status, caught.value.reason, len(seen)) == (status, "", sends)


@pytest.mark.parametrize("body", ["", "<html>Sign in</html>", "[]"])
async def test_a_200_that_is_no_object_is_not_an_empty_list(configs, body):
    async def answer(_):
        return web.Response(text=body)

    async with mock_server(answer) as mock, configs.api(mock, {}) as api:
        with pytest.raises(NoAnswer, match="no JSON object"):
            await first_page(pods(api))


async def test_a_redirected_create_is_not_taken_for_success(configs):
    async def redirect(request):
        if request.method == "POST":
            return web.Response(status=302, headers={"Location": request.path})
        return web.json_response({"kind": "PodList"})

    async with mock_server(redirect) as mock, configs.api(mock, {}) as api:
        with pytest.raises(NoAnswer, match="redirected"):
            await pods(api).create({})


async def test_a_stalled_answer_times_out(configs):
    async def stall(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await asyncio.sleep(60)

    async with mock_server(stall) as mock, configs.api(mock, {}, timeout=0.1) as api:
        with pytest.raises(NoAnswer, match="timed out"):
            await first_page(pods(api))


async def test_backoff_doubles_to_its_limit_and_resets(monkeypatch):
    pauses = []

    async def note(seconds):
        pauses.append(seconds)

    monkeypatch.setattr(asyncio, "sleep", note)
    backoff = Backoff(1, 5)
    for _ in range(5):
        await backoff.sleep()
    backoff.reset()
    await backoff.sleep()
    for pause, most in zip(pauses, [1, 2, 4, 5, 5, 1], strict=True):
        assert most / 2 <= pause <= most
