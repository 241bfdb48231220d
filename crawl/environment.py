"""Reads the proxy and CA environment variables, and raises the limit on open files."""

import os
import resource
import ssl
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import proxy_bypass_environment  # pyright: ignore[reportAttributeAccessIssue]

import certifi
from yarl import URL

from ..store.errors import InputError
from .download import Failure

_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def tls_context() -> ssl.SSLContext:
    """Returns a context that trusts the system's authorities, plus those the CA variables name or else certifi's."""
    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # With it, Python 3.13 refuses certificates that curl accepts.
    named = {os.environ[name]: name for name in _CA_VARIABLES if os.environ.get(name)}
    for path, name in (named or {certifi.where(): "certifi"}).items():
        try:
            context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
        except OSError as error:
            raise InputError(f"cannot read certificates from {path}, which {name} names: {error.strerror}") from error
    return context


def proxy_for(url: URL, proxies: dict[str, str]) -> str | None:
    """Returns the proxy for a URL, or None to connect directly. `proxies` comes from `getproxies_environment`."""
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or any(proxy_bypass_environment(host, proxies) for host in (url.host, f"{url.host}:{url.port}")):
        return None
    for block in proxies.get("no", "").split(","):
        with suppress(ValueError):
            if ip_address(url.host or "") in ip_network(block.strip(), strict=False):
                return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    with suppress(ValueError):
        if URL(proxy).scheme in ("http", "https") and URL(proxy).host:
            return proxy
    raise Failure("proxy_error", "the proxy variable must be an http:// or https:// URL")


def allow_open_files(wanted: int) -> int:
    """Raises the soft limit on open files as far as it may go towards `wanted`, and returns how many are allowed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    with suppress(ValueError, OSError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (wanted if hard == resource.RLIM_INFINITY else min(wanted, hard), hard)
        )
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
