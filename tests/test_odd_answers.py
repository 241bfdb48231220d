"""Answers that break the standard give their picture, as they do in curl. Those that cannot are not asked for again."""

# ruff: noqa: F811
import gzip
import random
import subprocess
import time
import tracemalloc
import zlib

import pyarrow as pa
import pytest
from faulty_site import jpeg
from fetching import dns, downloads, site, statuses  # noqa: F401
from jobs import program

from tagmine.crawl.codings import decompressed
from tagmine.crawl.download import is_temporary
from tagmine.crawl.repair import NotHttp, Repair
from tagmine.crawl.urls import parse, redirected

PHOTO = jpeg("1")  # as /image/1 serves it
SIZE = len(PHOTO)
LENGTH = b"Content-Length: %d" % SIZE
CHUNKED = b"Transfer-Encoding: chunked"


def answer(*headers, body=PHOTO, status=b"HTTP/1.1 200 OK", end=b"\r\n"):
    return end.join([status, b"Connection: close", *headers, b"", body])


def chunks(body=PHOTO, size=b"%x", end=b"\r\n", last=b"0\r\n\r\n"):
    pieces = [body[at : at + 700] for at in range(0, len(body), 700)]
    return b"".join(size % len(piece) + end + piece + end for piece in pieces) + last


def coded(name, body):
    return answer(b"Content-Encoding: " + name, b"Content-Length: %d" % len(body), body=body)


def packed(codec, body=PHOTO):
    return pa.Codec(codec, 1).compress(body, asbytes=True)


CURL_ACCEPTS = {
    "150-headers": answer(*(b"X-%d: 1" % number for number in range(150)), LENGTH),
    "1000-cookies": answer(*[b"Set-Cookie: a=b"] * 1000, LENGTH),
    "200-robots-tags": answer(*[b"X-Robots-Tag: all"] * 200, LENGTH),
    "long-header": answer(b"Content-Security-Policy: " + b"a" * 90_000, LENGTH),
    "length-twice": answer(LENGTH, LENGTH),
    "length-list": answer(LENGTH + b", %d" % SIZE),
    "length-with-sign": answer(b"Content-Length: +%d" % SIZE),
    "length-with-unit": answer(LENGTH + b" bytes"),
    "length-with-chunks": answer(b"Content-Length: 5", CHUNKED, body=chunks()),
    "no-length": answer(),
    "more-than-length": answer(LENGTH, body=PHOTO + b"<!-- served in 3 ms -->"),
    "space-in-name": answer(b"Cache Control: none", LENGTH),
    "space-after-name": answer(b"Content-Type : image/jpeg", LENGTH + b" "),
    "odd-names": answer(b"Caf\xe9(1): 2", b": empty", LENGTH),
    "controls-in-value": answer(b"Content-Type: a\x01\x7f\xff", LENGTH),
    "folded": answer(b"Content-Type: image/jpeg;", b"\tname=a", LENGTH),
    "bare-line-feeds": answer(LENGTH, end=b"\n"),
    "no-reason": answer(LENGTH, status=b"HTTP/1.1 200"),
    "wide-status": answer(LENGTH, status=b"HTTP/1.0  200  Tr\xe8s bien"),
    "version-2": answer(LENGTH, status=b"HTTP/2 200 "),
    "early-hints": b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: <a>\r\n\r\n" + answer(LENGTH),
    "whole-206": answer(LENGTH, b"Content-Range: bytes 0-%d/%d" % (SIZE - 1, SIZE), status=b"HTTP/1.1 206 Part"),
    "offers-upgrade": answer(b"Upgrade: h2,h2c", b"Connection: Upgrade", LENGTH),
    "identity": answer(b"Transfer-Encoding: identity", LENGTH),
    "chunks-padded": answer(CHUNKED, body=chunks(size=b"%08X ;a=b")),
    "chunks-line-feeds": answer(CHUNKED, body=chunks(end=b"\n")),
    "chunks-odd-trailer": answer(CHUNKED, body=chunks(last=b"0\r\nCheck Sum : 1\r\n\r\n")),
    "chunks-then-more": answer(CHUNKED, body=chunks() + b"more"),
    "x-gzip": coded(b"x-gzip", gzip.compress(PHOTO)),
    "gzip-capitals": coded(b"GZIP", gzip.compress(PHOTO)),
    "gzip-no-trailer": coded(b"gzip", gzip.compress(PHOTO)[:-8]),
    "gzip-twice": coded(b"gzip, gzip", gzip.compress(gzip.compress(PHOTO))),
    "gzip-is-zlib": coded(b"gzip", zlib.compress(PHOTO)),
    "deflate": coded(b"deflate", zlib.compress(PHOTO)),
    "deflate-bare": coded(b"deflate", zlib.compress(PHOTO, wbits=-15)),
    "brotli": coded(b"br", packed("brotli")),
    "zstd": coded(b"zstd", packed("zstd")),
    "gzip-then-brotli": coded(b"gzip,br", packed("brotli", gzip.compress(PHOTO))),
    "coding-none": coded(b"none", PHOTO),
    "redirect-300": answer(b"Location: /image/1", status=b"HTTP/1.1 300 Choose", body=b""),
    "redirect-odd": answer(b"Bad Name: 1", b"location:../image/1 ", status=b"HTTP/1.1 302", body=b""),
}
# Browsers take these, or curl does with other options.
OTHERS_ACCEPT = {
    "no-colon": answer(b"a stray line", LENGTH),
    "blank-line-first": b"\r\n" + answer(LENGTH),
    "chunked-twice": answer(CHUNKED, CHUNKED, body=chunks()),
    "chunks-no-last-line": answer(CHUNKED, body=chunks(last=b"0\r\n")),
    "transfer-gzip": answer(b"Transfer-Encoding: gzip, chunked", body=chunks(gzip.compress(PHOTO))),
    "gzip-members": coded(b"gzip", gzip.compress(PHOTO[:900]) + gzip.compress(PHOTO[900:]) + b"\n"),
    "coding-is-charset": coded(b"UTF-8", PHOTO),
    **{f"not-really-{name}": coded(name.encode(), PHOTO) for name in ("gzip", "deflate", "br", "zstd")},
}
HOPELESS = {
    "two-lengths": answer(LENGTH, b"Content-Length: 5"),
    "negative-length": answer(b"Content-Length: -1"),
    "not-chunked": answer(CHUNKED),
    "late-bad-chunk": answer(CHUNKED, body=chunks(bytes(1_000_000), last=b"oops\r\n")),
    "no-head": PHOTO,
    "other-protocol": b"SSH-2.0",
    "endless-head": answer(*[b"A: b"] * 60_000),
    "damaged-gzip": coded(b"gzip", gzip.compress(PHOTO)[:10] + b"\xff" * 99),
    "six-codings": coded(b"gzip," * 6, PHOTO),
}


def serve(site, answers):
    site.pages |= {f"/{name}": raw for name, raw in answers.items()}
    return [site.url(f"/{name}") for name in answers]


def test_each_gives_its_picture_at_the_first_request(site):
    answers = CURL_ACCEPTS | OTHERS_ACCEPT
    found = downloads(serve(site, answers))
    assert {one.uri: one.error or one.status for one in found if one.body != PHOTO} == {}
    assert len([path for path in site.paths() if path != "/image/1"]) == len(answers)


def test_curl_gets_the_same_pictures(site, tmp_path):
    command = [program("curl"), "-qsL", "--compressed", "--max-time", "5", "--remote-name-all"]
    subprocess.run([*command, *serve(site, CURL_ACCEPTS)], cwd=tmp_path, check=False)
    got = {path.name for path in tmp_path.iterdir() if path.read_bytes() == PHOTO}
    assert set(CURL_ACCEPTS) - got <= {"length-with-sign", "length-with-unit", "wide-status", "version-2"}  # in curl 8


def test_a_failure_that_will_recur_is_asked_once_and_is_not_temporary(site):
    found = statuses([*serve(site, HOPELESS), site.url("/status/501")])
    assert found == ["bad_response"] * len(HOPELESS) + ["http_501"]
    assert len(site.paths()) == len(found)
    assert not any(map(is_temporary, found))


def test_a_body_that_is_cut_off_is_still_temporary(site):
    cut = {"length": answer(LENGTH)[:-9], "chunks": answer(CHUNKED, body=chunks(last=b"")), "head": answer()[:20]}
    assert set(statuses(serve(site, cut))) == {"connection_error"}


def test_sites_are_obeyed_however_they_write(site):
    odd = {"spaced": answer(b"X-Robots-Tag : noai"), "folded": answer(b"X-Robots-Tag: all,", b" noai")}
    odd["late"] = answer(*[b"X-Robots-Tag: all"] * 500, b"X-Robots-Tag: noai")
    assert set(statuses(serve(site, odd))) == {"opted_out"}
    rules = b"User-agent: *\nDisallow: /image/\n"
    for robots in coded(b"br", packed("brotli", rules + b"#\n" * 400_000)), coded(b"gzip", rules):
        site.pages["/robots.txt"] = robots
        assert statuses([site.url("/image/1")]) == ["robots_disallowed"]
    site.pages["/robots.txt"] = HOPELESS["damaged-gzip"]
    assert statuses([site.url("/image/1")]) == ["bad_response"]


def test_surplus_bytes_are_never_taken_for_the_next_answer(site):
    site.pages["/long"] = (200, {"Content-Length": SIZE}, PHOTO + answer(b"Content-Length: 3", body=b"bad"))
    found = downloads([site.url(f"/long?{number}") for number in range(4)], per_host=1)
    assert [one.body for one in found] == [PHOTO] * 4


def test_the_repair_is_the_same_however_the_bytes_arrive():
    def repaired(raw, step):
        repair = Repair()
        try:
            return b"".join(repair.feed(raw[at : at + step]) for at in range(0, len(raw), step))
        except NotHttp:
            return None

    rng = random.Random(1)
    for raw in (CURL_ACCEPTS | OTHERS_ACCEPT).values():
        damaged = bytearray(raw)
        damaged[rng.randrange(min(120, len(raw)))] = rng.choice(b"\r\n :0\0")
        for one in raw, bytes(damaged):
            assert repaired(one, len(one)) == repaired(one, rng.randint(1, 9) + len(one) // 2000)


@pytest.mark.parametrize(("name", "codec"), [(b"x-gzip", "gzip"), (b"br", "brotli"), (b"zstd", "zstd")])
def test_decompression_stops_at_the_limit(site, name, codec):
    bomb = packed(codec, bytes(40_000_000))
    assert statuses(serve(site, {"bomb": coded(name, bomb)}), max_bytes=1_000_000) == ["too_large"]
    tracemalloc.start()
    size = len(decompressed(bomb, [codec], 1_000_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 1_000_000 < size < peak < 5_000_000


@pytest.mark.parametrize(
    ("location", "path"),
    [
        ("fit/https://host/a.jpg", "/x//y/fit/https://host/a.jpg"),
        ("/fit/https://host/a.jpg?u=http://b//c", "/fit/https://host/a.jpg?u=http://b//c"),
        ("../a%2Fb.jpg", "/x//a%2Fb.jpg"),
        ("./File:a.jpg", "/x//y/File:a.jpg"),
        ("File:a.jpg", "/x//y/File:a.jpg"),
        ("?size=2", "/x//y/z?size=2"),
        ("//me:secret@a.test:81//b", "//b"),
        ("http:/me:secret@a.test:81/b", "/b"),
    ],
)
def test_a_redirect_keeps_every_slash(location, path):
    root = "http://me:secret@a.test:81"
    assert str(redirected(parse(root + "/x//y/z?size=1"), location)) == root + path


def test_wikimedia_gets_25_megabits_and_the_wait_is_not_held_against_it(site, dns):
    dns.update({"upload.wikimedia.org": ["127.0.0.1"], "other.test": ["127.0.0.1"]})
    site.pages["/big"] = (200, {}, bytes(800_000))
    seconds = []
    for host in dns:
        start = time.monotonic()
        urls = [f"http://{host}:{site.server_port}/big?{number}" for number in range(4)]
        assert statuses(urls, deadline=0.5) == ["ok"] * 4
        seconds.append(time.monotonic() - start)
    assert seconds[0] > 4 * 800_000 * 8 / 25e6 > seconds[1]
