"""The address rule, proxies and certificates. Addresses off loopback meet only the rule itself, never a socket."""

# ruff: noqa: F811
import base64
import ssl
from ipaddress import ip_address

import pytest
import trustme
from faulty_site import Site
from fetching import dns, downloads, other, site, statuses  # noqa: F401

from tagmine.crawl import addresses, environment
from tagmine.crawl.addresses import is_public
from tagmine.store.errors import InputError

PRIVATE = """0.0.0.0 10.1.2.3 100.64.0.1 127.9.9.9 169.254.1.1 172.16.0.1 192.168.0.1 192.0.0.200 198.18.0.1 224.0.0.1
    255.255.255.255 :: ::1 fe80::1 fec0::1 fd00::1 ff0e::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1
    2002:a00:1:: 2001::1"""
PUBLIC = "1.2.3.4 172.32.0.1 2a00::1 ::ffff:1.2.3.4 64:ff9b::1.2.3.4"


def test_the_rule():
    assert [text for text in PRIVATE.split() if is_public(ip_address(text))] == []
    assert all(is_public(ip_address(text)) for text in PUBLIC.split())


@pytest.fixture
def public(other, monkeypatch):
    """A site whose loopback address, 127.0.0.2, counts as public."""
    monkeypatch.setattr(addresses, "is_public", lambda address: str(address) == "127.0.0.2")
    return other


@pytest.mark.parametrize("through_proxy", [False, True])
def test_loopback_is_refused_in_any_spelling(site, other, dns, monkeypatch, through_proxy):
    if through_proxy:
        monkeypatch.setenv("http_proxy", other.root)
    dns["inside.test"] = ["127.0.0.1"]
    hosts = ["127.0.0.1", "127.1", "2130706433", "0x7f.0.0.1", "0177.0.0.1", "127.0.0.1.", "１２７。0。0。1"]
    hosts += ["[::ffff:127.0.0.1]", "a.test@127.0.0.1", "inside.test"]
    found = downloads([f"http://{host}:{site.server_port}/image/1" for host in hosts], allow_private_hosts=False)
    assert {download.status for download in found} == {"private_host"}
    assert all("--allow-private-hosts" in download.error for download in found)
    assert site.hits == other.hits == []


def test_no_redirect_reaches_a_private_address(site, public, dns):
    dns["inside.test"] = ["127.0.0.1"]
    public.pages["/robots.txt"] = (302, {"Location": site.url("/robots.txt")}, b"")
    targets = ["/image/1", site.url("/image/1"), f"//inside.test:{site.server_port}/image/1"]
    urls = [public.url(f"/redirect?to={target}") for target in targets]
    assert statuses(urls, allow_private_hosts=False) == ["ok", "private_host", "private_host"]
    assert site.hits == []


def test_only_the_checked_answer_is_used(public, dns):
    def changing():
        yield "127.0.0.2"
        dns["changing.test"] = ["127.0.0.1"]

    dns.update({"changing.test": changing(), "mixed.test": ["127.0.0.2", "127.0.0.1"]})
    urls = [f"http://{name}:{public.server_port}/image/1?Connection=close" for name in dns]
    assert statuses(urls, allow_private_hosts=False) == ["ok", "private_host"]


def test_a_private_proxy_serves_public_names_only(site, public, dns, monkeypatch):
    dns.update({"photos.test": ["127.0.0.2"], "proxy.test": ["127.0.0.1"]})
    monkeypatch.setenv("HTTP_PROXY", f"http://me:secret@proxy.test:{site.server_port}")
    urls = ["http://photos.test/image/1", "http://known-only-to-the-proxy.test/image/1"]
    assert statuses(urls, allow_private_hosts=False) == ["ok", "dns_error"]
    assert site.paths() == urls[:1]
    sent = {(hit.headers["Proxy-Authorization"], hit.headers["Authorization"]) for hit in site.hits}
    assert sent == {("Basic " + base64.b64encode(b"me:secret").decode(), None)}


@pytest.mark.parametrize("exempt", ["127.0.0.2", "a.test, 127.0.0.0/8", "*"])
def test_no_proxy(site, other, monkeypatch, exempt):
    monkeypatch.setenv("all_proxy", site.host)
    monkeypatch.setenv("no_proxy", exempt)
    assert (statuses([other.url("/image/1")]), site.hits) == (["ok"], [])


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_bad_proxy_is_named_but_not_its_password(site, monkeypatch, scheme):
    with Site() as closed:
        monkeypatch.setenv("http_proxy", f"{scheme}://me:secret@{closed.host}")
    (download,) = downloads([site.url("/image/1")])
    assert (download.status, "secret" in download.error, site.hits) == ("proxy_error", False, [])


def test_neither_netrc_nor_cookies_are_sent(site, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    downloads([site.url("/image/1?Set-Cookie=a%3Db"), site.url("/image/2")], per_host=1)
    assert {(hit.headers["Authorization"], hit.headers["Cookie"]) for hit in site.hits} == {(None, None)}


@pytest.fixture
def secure(tmp_path, monkeypatch, dns):
    monkeypatch.setattr("tagmine.crawl.client.tls_context", environment.tls_context)
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Site(tls=context) as site:
        yield site


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_certificates_are_checked_against_the_named_authorities(secure, dns, tmp_path, monkeypatch, variable):
    monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
    dns["wrong-name.test"] = ["127.0.0.1"]
    urls = [secure.url("/image/1"), secure.url("/image/2"), f"https://wrong-name.test:{secure.server_port}/image/1"]
    assert statuses(urls, per_host=1) == ["ok", "ok", "tls_error"]
    assert len({hit.port for hit in secure.hits}) == 1


def test_an_unknown_authority_and_a_missing_bundle(secure, tmp_path, monkeypatch):
    assert statuses([secure.url("/image/1")]) == ["tls_error"]
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with pytest.raises(InputError, match="SSL_CERT_FILE"):
        statuses([secure.url("/image/1")])


def test_https_is_tunnelled_through_the_proxy(secure, other, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:secret@{other.host}")
    assert statuses([secure.url("/image/1")]) == ["ok"]
    assert other.paths() == [secure.host]
    assert {hit.headers["Proxy-Authorization"] for hit in secure.hits} == {None}
