"""Which proxy leads to a server, by the rules of Go's standard library, which kubectl follows."""

from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from workers.kube.errors import CredentialError


def choose_proxy(server: str, proxy_url: str, environ: Mapping[str, str]) -> str | None:
    """The kubeconfig's `proxy-url` if it has one, else what the environment says."""
    if proxy_url:
        return _checked(proxy_url, "proxy-url")
    url = urlsplit(server)
    host = url.hostname or ""
    port = url.port or (443 if url.scheme == "https" else 80)
    variable = f"{url.scheme.upper()}_PROXY"
    proxy = _either_case(environ, variable)
    exemptions = _either_case(environ, "NO_PROXY").lower().split(",")
    if not proxy or is_loopback(host) or any(_exempts(e.strip(), host, port) for e in exemptions):
        return None
    return _checked(proxy, variable)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _either_case(environ: Mapping[str, str], name: str) -> str:
    return environ.get(name) or environ.get(name.lower(), "")


def _exempts(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    entry = entry.removesuffix(f":{port}") if entry.count(":") == 1 or "]" in entry else entry
    try:
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        pass
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and (host == entry or host.endswith(f".{entry}"))


def _checked(proxy: str, setting: str) -> str:
    # The URL may hold a password, so the errors name the setting instead.
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    try:
        url = urlsplit(proxy)
        if url.scheme.startswith("socks"):
            raise CredentialError(
                f"{setting} names a SOCKS proxy, which is not supported. Use an HTTP proxy, or "
                "forward a local port to the server and set `tls-server-name`."
            )
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return proxy
    except ValueError:
        pass
    raise CredentialError(f"{setting} is not a proxy's URL. Write it as http://host:port.")
