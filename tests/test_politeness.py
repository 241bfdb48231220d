"""robots.txt, opt-outs, Retry-After, the limit for each host, and giving a host up."""

# ruff: noqa: F811
import random
import time
from email.utils import formatdate

import pytest
from fetching import dns, downloads, other, site, statuses  # noqa: F401

from tagmine.crawl import hosts, robots
from tagmine.crawl.download import Failure, is_temporary
from tagmine.crawl.headers import opt_out, retry_after
from tagmine.crawl.hosts import Host, QueuedRequest
from tagmine.crawl.settings import FetchSettings
from tagmine.store.errors import InputError


def images(site, count, kind="image", query=""):
    return [site.url(f"/{kind}/{number}{query}") for number in range(count)]


def test_the_longest_rule_of_our_group_wins_and_allow_wins_ties(site):
    rules = """User-agent: TagMine
        Disallow: /image/a
        Allow: /image/ab
        Disallow: /image/tie
        Allow: /image/tie
        Disallow: /*.gif$
        Disallow: /image/é

        User-agent: *
        Disallow: /"""
    site.pages["/robots.txt"] = (200, {}, rules.encode("utf-8-sig"))
    allowed, refused = (
        ["/image/ab", "/image/tie", "/image/z"],
        ["/image/a", "/image/z.gif", "/x/../image/a", "/image/é"],
    )
    assert statuses([site.url(path) for path in allowed + refused]) == ["ok"] * 3 + ["robots_disallowed"] * 4
    assert sorted(hit.path for hit in site.hits) == [*allowed, "/robots.txt"]


@pytest.mark.parametrize(("code", "status"), [(404, "ok"), (401, "ok"), (403, "ok"), (503, "robots_unavailable")])
def test_robots_4xx_allows_and_5xx_disallows_for_now(site, code, status):
    site.pages["/robots.txt"] = (code, {}, b"User-agent: *\nDisallow: /")
    assert set(statuses(images(site, 5))) == {status}
    assert status == "ok" or (is_temporary(status) and not site.paths())


def test_a_silent_robots_costs_one_deadline_for_the_whole_host(site):
    site.pages["/robots.txt"] = (302, {"Location": "/silent"}, b"")
    assert set(statuses(images(site, 200), deadline=0.2)) == {"timeout"}
    assert site.paths() == ["/silent"]


@pytest.mark.parametrize(("redirects", "status"), [(5, "robots_disallowed"), (6, "ok")])
def test_robots_is_followed_through_five_redirects(site, other, redirects, status):
    site.pages["/robots.txt"] = (301, {"Location": other.url("/1")}, b"")
    other.pages = {f"/{number}": (301, {"Location": f"/{number + 1}"}, b"") for number in range(1, redirects)}
    other.pages[f"/{redirects}"] = (200, {}, b"User-agent: *\nDisallow: /")
    assert statuses(images(site, 1)) == [status]


def test_the_first_500_kib_of_robots_count_whatever_max_bytes_is(site):
    padding = b"#" * 1023 + b"\n"
    text = b"User-agent: *\n" + padding * 499 + b"Disallow: /image/0\n" + padding * 3000
    site.pages["/robots.txt"] = (200, {"X-Robots-Tag": "noindex"}, text)
    assert statuses(images(site, 2), max_bytes=10_000) == ["robots_disallowed", "ok"]


def test_robots_is_read_again_when_it_expires(site, monkeypatch):
    monkeypatch.setattr(robots, "_RULES_SECONDS", 0.15)
    assert statuses(images(site, 2, "slow", "?seconds=0.2"), per_host=1) == ["ok", "ok"]
    assert [hit.path for hit in site.hits].count("/robots.txt") >= 2


def test_opt_outs():
    for header in [
        *["noindex", "NoImageIndex", "none", "noai", "nofollow,noimageai", "noindex nofollow"],
        *["tagmine: noai", "otherbot: nofollow, tagmine: noindex", "noai, max-image-preview:none"],
        *["max-image-preview: large, noai", "unavailable_after: Fri, 25 Jun 2100 15:00:00 GMT, noindex"],
    ]:
        assert opt_out([header]), header
    for header in ["all", "nofollow", "max-image-preview:none", "tagmine: max-image-preview: none", "bot: all, noai"]:
        assert not opt_out([header]), header
    assert opt_out(["otherbot: nofollow", "noai"])


def test_retry_after_is_seconds_or_a_date():
    assert retry_after(" 2 ") == 2
    assert retry_after(formatdate(1000, usegmt=True), formatdate(970, usegmt=True)) == 30
    assert 90 < retry_after(formatdate(time.time() + 100, usegmt=True)) <= 100
    assert {retry_after(text) for text in ("", "soon", "-1", "nan", "Fri, 25 Jun 99999 15:00:00 GMT")} == {None}


@pytest.mark.parametrize("code", [429, 503])
def test_only_the_host_that_asks_is_left_alone(site, other, code):
    urls = [site.url(f"/once/{code}?Retry-After=1"), *images(site, 3), *images(other, 5, "slow")]
    assert set(statuses(urls, per_host=1)) == {"ok"}
    _, refusal, following, *_ = site.hits
    assert following.time - refusal.time >= 1
    assert other.hits[-1].time < following.time


def test_a_slow_host_delays_no_other(site, other):
    assert set(statuses(images(site, 4, "slow", "?seconds=0.4") + images(other, 20), per_host=2)) == {"ok"}
    assert other.hits[-1].time < site.hits[-1].time


def test_the_limit_is_reached_and_holds_for_redirects_too(site, other):
    redirected = [other.url(f"/redirect?to={url}") for url in images(site, 10, "slow", "?a")]
    assert set(statuses(images(site, 10, "slow") + redirected, per_host=3)) == {"ok"}
    assert site.most_open == 3


def test_wikimedia_gets_two_connections_and_the_contact(site, monkeypatch):
    monkeypatch.setenv("http_proxy", site.root)  # The site stands in for it.
    urls = [f"http://upload.wikimedia.org/slow/{number}" for number in range(8)]
    assert set(statuses(urls, per_host=8, contact="me@example.org")) == {"ok"}
    assert site.most_open == 2
    (agent,) = {hit.headers["User-Agent"] for hit in site.hits}
    assert agent.startswith("tagmine/") and "me@example.org" in agent
    with pytest.raises(InputError, match="--contact"):
        FetchSettings(contact="me\r\nEvil: 1")


def test_a_long_retry_after_leaves_the_host_for_the_next_run(site):
    found = statuses([site.url("/status/429?Retry-After=3600"), *images(site, 50)], per_host=1)
    assert found == ["http_429"] + ["host_unavailable"] * 50
    assert len(site.paths()) == 1


def test_a_host_that_stops_answering_is_given_up(site):
    found = statuses(images(site, 300, "silent"), deadline=0.1, patience=0.25)
    assert set(found) == {"timeout", "host_unavailable"}
    assert len(site.paths()) < 40


def test_a_host_that_only_fails_is_not_hammered(site, monkeypatch):
    monkeypatch.setattr(hosts, "_FIRST_PAUSE", 0.01)
    assert all(map(is_temporary, statuses([site.url(f"/status/500/{number}") for number in range(2000)])))
    assert len(site.paths()) < 200


def test_a_run_of_bad_urls_does_not_condemn_the_rest(site):
    random.seed(0)
    found = statuses(images(site, 10, "silent") + images(site, 100), deadline=0.2, patience=0.5, per_host=2)
    assert found.count("ok") > 50


def room(host):
    host.active = 0
    while host.has_work:
        host.active += 1
    return host.active


def test_push_back_halves_the_limit_once_and_answers_restore_it():
    host = Host("a.test", FetchSettings(per_host=8))
    host.queue.append(QueuedRequest("", "", 0))
    host.robots["http"] = robots.Robots(0)
    for _ in range(8):
        host.failed(Failure("http_429", ""), started=10, now=11)
    assert (room(host), host.paused_until) == (4, 11.5)
    for _ in range(500):
        host.answered()
    assert room(host) == 8


@pytest.mark.parametrize(("answers", "is_given_up"), [(1, True), (40, False)])
def test_a_rationing_host_is_kept_only_while_it_is_worth_the_wait(answers, is_given_up):
    host = Host("a.test", FetchSettings())
    for now in range(0, 6000, 60):
        host.failed(Failure("http_429", "", retry_after=60), now, now)
        for _ in range(answers):
            host.answered()
    assert bool(host.given_up_reason) == is_given_up
