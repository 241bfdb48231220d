"""Runs the fetcher in tests, and keeps it on loopback."""

import os
import socket
import ssl

import pytest
from faulty_site import Site

from tagmine.crawl.download import Request
from tagmine.crawl.fetch import fetch
from tagmine.crawl.settings import FetchSettings


def downloads(urls, **settings):
    """In the order of `urls`."""
    settings = FetchSettings(**{"allow_private_hosts": True, "deadline": 5, **settings})
    found = list(fetch(map(Request, urls), settings, lambda download: download))
    assert sorted(download.uri for download in found) == sorted(urls)
    by_uri = {download.uri: download for download in found}
    return [by_uri[url] for url in urls]


def statuses(urls, **settings):
    return [download.status for download in downloads(urls, **settings)]


@pytest.fixture(autouse=True)
def dns(monkeypatch):
    """Name -> the loopback addresses that it stands for. No other name resolves, and no proxy is set."""
    names, real = {}, socket.getaddrinfo

    def look_up(host, *arguments, **options):
        addresses = [host] if host.startswith("127.") else names.get(host)
        if not addresses:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [entry for address in addresses for entry in real(address, *arguments, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
            monkeypatch.delenv(name)
    # Loading the public authorities takes longer than most of these tests.
    monkeypatch.setattr("tagmine.crawl.client.tls_context", _without_authorities)
    return names


def _without_authorities():
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def other():
    with Site("127.0.0.2") as site:
        yield site
