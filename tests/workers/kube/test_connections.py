import ssl
import sys

import pytest
from aiohttp import web

from tests.support.authority import Authority
from tests.support.kubeconfigs import encoded, whoami
from tests.support.network import Relay, mock_server
from workers.config.settings import Settings
from workers.kube.auth.proxies import choose_proxy
from workers.kube.errors import CredentialError, KubeError, NoAnswer


async def test_tls_server_name_is_what_the_certificate_must_hold(configs, cluster):
    async with configs.admin(cluster, {"tls-server-name": "localhost"}) as api:
        assert await whoami(api) == "admin"
    async with configs.admin(cluster, {"tls-server-name": "other.invalid"}) as api:
        with pytest.raises(NoAnswer, match=r"not valid for 'other\.invalid'") as caught:
            await whoami(api)
    assert caught.value.tls


@pytest.mark.parametrize("name", [".local", "a..b"])
async def test_an_impossible_tls_server_name_is_refused_by_name(configs, cluster, name):
    async with configs.admin(cluster, {"tls-server-name": name}) as api:
        with pytest.raises(KubeError, match="tls-server-name"):
            await whoami(api)


async def test_the_server_is_verified_unless_the_kubeconfig_says_not(configs, cluster, authority):
    stranger = {"certificate-authority-data": encoded(authority.pem)}
    for settings in (stranger, {"certificate-authority": None}):
        async with configs.admin(cluster, settings) as api:
            with pytest.raises(NoAnswer, match=r"certificate of .* was not accepted"):
                await whoami(api)
    skip = {"insecure-skip-tls-verify": True}
    async with configs.admin(cluster, skip | {"certificate-authority": None}) as api:
        assert await whoami(api) == "admin"
    async with configs.admin(cluster, skip) as api:
        with pytest.raises(CredentialError, match="contradict"):
            await whoami(api)


async def test_certificates_without_key_identifiers_are_accepted_as_kubectl_does(configs):
    old = Authority("kubernetes", bare=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(configs.file("server.pem", "".join(old.issue("localhost"))))

    async def answer(request):
        return web.json_response({})

    async with mock_server(answer, tls) as mock:
        trust = {"certificate-authority-data": encoded(old.pem), "tls-server-name": "localhost"}
        default = Settings().kubernetes.strict_tls
        async with configs.api(mock | trust, {}, strict_tls=default) as api:
            assert await api.nodes().get("n") == {}
        if sys.version_info >= (3, 13):
            async with configs.api(mock | trust, {}, strict_tls=True) as api:
                with pytest.raises(NoAnswer, match=r"Key Identifier\. Remove `strict_tls"):
                    await api.nodes().get("n")


async def test_an_intermediate_authority_suffices_and_a_path_prefix_is_kept(configs):
    intermediate = Authority("intermediate", parent=Authority("root"))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(configs.file("server.pem", "".join(intermediate.issue("localhost"))))

    async def echo(request):
        return web.json_response({"path": request.path})

    async with mock_server(echo, tls) as mock:
        settings = {
            "server": f"{mock['server']}/k8s/clusters/c-1/",
            "certificate-authority-data": encoded(intermediate.pem),
            "tls-server-name": "localhost",
        }
        async with configs.api(settings, {}) as api:
            assert await api.nodes().get("n") == {"path": "/k8s/clusters/c-1/api/v1/nodes/n"}


async def test_proxy_url_carries_calls_and_streams(configs, cluster):
    async with Relay(cluster.plane.port, proxy=True) as proxy:
        settings = {
            "proxy-url": f"http://me:p%40ss@{proxy.address}",
            "tls-server-name": "localhost",
        }
        async with configs.admin(cluster, settings) as api:
            assert await whoami(api) == "admin"
            async with api.namespaces().watch(resource_version=0) as read:
                assert b"ADDED" in await read()
    assert len(proxy.connects) == 2
    for connect in proxy.connects:
        assert connect.startswith(f"CONNECT 127.0.0.1:{cluster.plane.port} ")
        assert f"Proxy-Authorization: Basic {encoded('me:p@ss')}" in connect
        assert cluster.plane.token not in connect


async def test_a_refusing_proxy_is_not_bypassed_nor_its_password_shown(configs, cluster):
    async def refuse(_):
        return web.Response(status=407)

    async with mock_server(refuse) as mock:
        url = mock["server"].replace("//", "//me:hunter2@")
        async with configs.admin(cluster, {"proxy-url": url}) as api:
            with pytest.raises(NoAnswer, match=r"the proxy answered 407$"):
                await whoami(api)


async def test_a_socks_proxy_is_refused_by_name(configs, cluster):
    async with configs.admin(cluster, {"proxy-url": "socks5://127.0.0.1:1"}) as api:
        with pytest.raises(CredentialError, match="proxy-url names a SOCKS proxy"):
            await whoami(api)


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        ("api.example", "", True),
        ("api.example", "*", False),
        ("api.example", "other, EXAMPLE", False),
        ("api.example", ".example", False),
        ("api.example", "ample", True),
        ("api.example:6443", "api.example:6443", False),
        ("api.example:6443", "api.example:443", True),
        ("192.0.2.7", "192.0.2.0/24", False),
        ("[2001:db8::1]", "2001:db8::/32", False),
        ("127.0.0.1", "", False),
    ],
)
def test_proxy_variables(host, no_proxy, proxied):
    environ = {"https_proxy": "proxy.invalid:3128", "NO_PROXY": no_proxy}
    expected = "http://proxy.invalid:3128" if proxied else None
    assert choose_proxy(f"https://{host}", "", environ) == expected
    assert choose_proxy(f"https://{host}", "http://own.invalid", environ) == "http://own.invalid"
