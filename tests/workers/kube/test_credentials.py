import asyncio
import json
import os
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.authority import Authority
from tests.support.kubeconfigs import encoded, entry, new_account, user_info, whoami
from tests.support.waiting import eventually_async
from workers.kube.auth.credentials import CredentialCache
from workers.kube.errors import ApiError, CredentialError, KubeError

NOWHERE = {"server": "https://127.0.0.1:1"}
SECRET = "s3cr3t-t0ken"
KEY = Authority("any").issue("any")[1]


async def becomes(api, name):
    async def check():
        return await whoami(api) == name

    await eventually_async(check)


def credentials_of(configs, user, cluster=NOWHERE, timeout=30, reread=5):
    """Credentials alone, which connect to nothing."""
    configs.write(cluster, user)
    return CredentialCache(configs.load().by_name["lab"], plugin_timeout=timeout, reread=reread)


async def test_a_rewritten_token_file_is_read_again(configs, cluster):
    (first, token), (second, next_token) = new_account(cluster), new_account(cluster)
    configs.file("token", f"{token}\r\n")
    async with configs.api(entry(cluster), {"tokenFile": "token"}, reread=0) as api:
        assert await whoami(api) == first
        configs.file("token", "")
        assert await whoami(api) == first
        configs.file("token", next_token)
        assert await whoami(api) == second


async def test_a_401_rereads_the_token_file_at_once(configs, cluster):
    configs.file("token", SECRET)
    async with configs.api(entry(cluster), {"tokenFile": "token"}, reread=3600) as api:
        with pytest.raises(ApiError, match=r"401 .*\(token file\) were refused") as caught:
            await whoami(api)
        assert SECRET not in repr(caught.value)
        configs.file("token", cluster.plane.token)
        assert await whoami(api) == "admin"


async def test_a_new_login_is_picked_up_unless_it_is_for_another_server(configs, cluster):
    async with configs.api(entry(cluster), {"token": "stale"}) as api:
        configs.write(entry(cluster) | NOWHERE, {"token": cluster.plane.token})
        with pytest.raises(ApiError, match="401"):
            await whoami(api)
        configs.write(entry(cluster), {"token": cluster.plane.token})
        assert await whoami(api) == "admin"


async def test_an_oidc_id_token_and_impersonation(configs, cluster):
    provider = {"name": "oidc", "config": {"id-token": cluster.plane.token}}
    user = {"as": "ci", "as-groups": ["a", "b"], "as-user-extra": {"x.io/team": ["ml"]}}
    async with configs.api(entry(cluster), user | {"auth-provider": provider}) as api:
        assert await user_info(api) == {
            "username": "ci",
            "groups": ["a", "b", "system:authenticated"],
            "extra": {"x.io/team": ["ml"]},
        }


async def test_embedded_client_certificate(configs, own_cluster, authority):
    certificate, key = authority.issue("embedded")
    user = {"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)}
    async with configs.api(entry(own_cluster), user) as api:
        assert await whoami(api) == "embedded"


async def test_certificate_files_rotate_one_at_a_time(configs, own_cluster, authority):
    old, new = authority.issue("old"), authority.issue("new")
    configs.file("crt", old[0])
    configs.file("key", old[1])
    user = {"client-certificate": "crt", "client-key": "key"}
    async with configs.api(entry(own_cluster), user, reread=0) as api:
        assert await whoami(api) == "old"
        configs.file("crt", new[0])
        assert await whoami(api) == "old"
        configs.file("key", new[1])
        assert await whoami(api) == "new"


async def test_a_plugin_runs_again_on_expiry_and_nothing_is_written(configs, cluster):
    (first, token), (second, next_token) = new_account(cluster), new_account(cluster)
    async with configs.api(entry(cluster), configs.plugin()) as api:
        before = configs.path.read_bytes(), configs.path.stat().st_mtime_ns
        expiry = datetime.now(UTC) + timedelta(seconds=1)
        configs.grant(token=token, expirationTimestamp=f"{expiry:%Y-%m-%dT%H:%M:%S.%f}000Z")
        assert await whoami(api) == first
        configs.grant(token=next_token)
        await becomes(api, second)
    assert configs.plugin_runs == 2
    assert (configs.path.read_bytes(), configs.path.stat().st_mtime_ns) == before
    assert {path.name for path in configs.folder.iterdir()} == {"config", "plugin", "grant", "runs"}


async def test_a_plugin_runs_once_more_for_many_401s(configs, cluster):
    configs.grant(token="revoked")
    plugin = configs.plugin('cat "$HERE/grant"; cp "$HERE/next" "$HERE/grant"')
    configs.file("next", json.dumps({"status": {"token": cluster.plane.token}}))
    async with configs.api(entry(cluster), plugin) as api:
        assert await asyncio.gather(*(whoami(api) for _ in range(10))) == ["admin"] * 10
    assert configs.plugin_runs == 2


async def test_a_401_counts_although_files_were_reread_meanwhile(configs):
    configs.grant(token="revoked")
    credentials = credentials_of(configs, configs.plugin(), reread=0)
    sent = await credentials.current()
    await credentials.current()
    credentials.refused(sent)
    await credentials.current()
    assert configs.plugin_runs == 2


async def test_a_plugins_expired_certificate_is_replaced(configs, own_cluster, authority):
    certificate, key = authority.issue("expired", days=-1)
    configs.grant(clientCertificateData=certificate, clientKeyData=key)
    async with configs.api(entry(own_cluster), configs.plugin()) as api:
        with pytest.raises(ApiError, match="401"):
            await whoami(api)
        certificate, key = authority.issue("renewed")
        configs.grant(clientCertificateData=certificate, clientKeyData=key)
        assert await whoami(api) == "renewed"


async def test_a_plugin_gets_its_arguments_and_the_clusters_facts(configs):
    configs.grant(token="t")
    script = 'printf "%s\\n%s" "$1" "$KUBERNETES_EXEC_INFO" > "$HERE/seen"; cat "$HERE/grant"'
    user = configs.plugin(script, args=["a b; $c"], provideClusterInfo=True)
    config = {"audience": "x", "tries": 3, "fast": True}
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": config}]
    await credentials_of(configs, user, NOWHERE | {"extensions": extensions}).current()
    argument, info = (configs.folder / "seen").read_text().splitlines()
    assert argument == "a b; $c"
    assert json.loads(info)["spec"] == {
        "interactive": False,
        "cluster": NOWHERE | {"config": config},
    }


async def test_a_hanging_plugin_is_ended(configs):
    user = configs.plugin('echo $$ > "$HERE/pid"; sleep 60')
    with pytest.raises(CredentialError, match=r"did not finish in 0\.5 s"):
        await credentials_of(configs, user, timeout=0.5).current()
    with pytest.raises(ProcessLookupError):
        os.kill(int((configs.folder / "pid").read_text()), 0)


async def test_closing_during_a_plugin_run_fails_the_call_without_cancelling_it(configs, cluster):
    async with configs.api(entry(cluster), configs.plugin("sleep 60")) as api:
        call = asyncio.create_task(whoami(api))
        await eventually_async((configs.folder / "runs").exists)
    await asyncio.wait([call])
    assert not call.cancelled()
    assert isinstance(call.exception(), KubeError)


async def test_a_corrected_plugin_is_picked_up(configs, cluster):
    configs.grant(token=cluster.plane.token)
    async with configs.api(entry(cluster), configs.plugin(command="./misspelt")) as api:
        with pytest.raises(CredentialError, match=r"context lab: .*misspelt is missing"):
            await whoami(api)
        configs.write(entry(cluster), configs.plugin())
        assert await whoami(api) == "admin"


@pytest.mark.parametrize(
    ("script", "settings", "complaint"),
    [
        (f"echo SSO session expired {SECRET} >&2; exit 3", {}, "code 3.*SSO session expired"),
        (f"echo {SECRET}", {}, "printed no ExecCredential"),
        ("""echo '{"status": {}}'""", {}, "printed no ExecCredential"),
        ("", {"command": "absent", "installHint": "Get\nit."}, "absent is missing.* Get it."),
        ("", {"interactiveMode": "Always"}, "no terminal"),
        ("", {"apiVersion": "v1alpha1"}, "needs `apiVersion`"),
    ],
)
async def test_a_failing_plugin_is_explained(configs, script, settings, complaint):
    with pytest.raises(CredentialError, match=complaint) as caught:
        await credentials_of(configs, configs.plugin(script, **settings)).current()
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("user", "complaint"),
    [
        ({"tokenFile": "absent"}, "tokenFile .*absent: No such file"),
        ({"tokenFile": f"eyJhbGciOiJSUzI1NiJ9.{SECRET}.x"}, "tokenFile is not a file's path"),
        ({"tokenFile": "a\0b"}, "tokenFile is not a file's path"),
        ({"client-key": KEY}, "client-key is not a file's path"),
        ({"client-key": encoded(KEY)}, "client-key is not a file's path"),
        ({"client-key-data": KEY}, "client-key-data is not base64"),
        ({"client-key-data": encoded(KEY)}, "certificate and key cannot be used"),
        ({"token": f"{SECRET}\nmore"}, "not one line"),
        ({"token": SECRET, "username": "u"}, "both a token and a username"),
        ({"auth-provider": {"name": "gcp"}}, "gke-gcloud-auth-plugin"),
        ({"as-groups": ["g"]}, "Set `as` too"),
    ],
    ids=range(11),
)
async def test_unusable_credentials_are_explained_and_not_quoted(configs, user, complaint):
    with pytest.raises(CredentialError, match=complaint) as caught:
        await credentials_of(configs, user).current()
    for secret in (SECRET, KEY[40:60], encoded(KEY)[60:80]):
        assert secret not in str(caught.value)
