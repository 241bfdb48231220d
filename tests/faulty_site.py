"""A web site on loopback that misbehaves to order. The first part of a path names what it does: see `Handler`."""

import gzip
import io
import random
import socket
import struct
import threading
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from PIL import Image

LONGEST_ANSWER = 20  # seconds, so that a broken client cannot hang a test
ENDLESS_BYTES = 64_000_000

# One path for each kind of fault, and the status that a crawl gives it with a short --deadline.
FAULTS = {
    "/drip": "timeout",
    "/silent": "timeout",
    "/endless": "too_large",
    "/claims-huge": "too_large",
    "/gzip-bomb": "too_large",
    "/status/404": "http_404",
    "/status/410": "http_410",
    "/status/500": "http_500",
    "/reset": "connection_error",
    "/cut": "connection_error",
    "/not-http": "bad_response",
    "/image/opt-out?X-Robots-Tag=noai": "opted_out",
    "/private/a.jpg": "robots_disallowed",
    "/redirect?to=/private/b.jpg": "robots_disallowed",
    "/redirect?to=/image/photo_unavailable_l.png": "placeholder",
    "/redirect?to=file:///no/such/file.jpg": "unsupported_scheme",
    "/loop": "too_many_redirects",
    "/html": "not_an_image",
    "/truncated": "truncated",
    "/empty": "empty",
    "/pixel-bomb": "too_many_pixels",
}


def jpeg(seed, size=(64, 48)):
    """Distinct for each seed."""
    file = io.BytesIO()
    Image.frombytes("RGB", size, random.Random(seed).randbytes(size[0] * size[1] * 3)).save(file, "JPEG")
    return file.getvalue()


def png_claiming(width, height):
    file = io.BytesIO()
    Image.new("L", (1, 1)).save(file, "PNG")
    data = file.getvalue()
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@dataclass
class Hit:
    path: str
    time: float
    headers: Message
    port: int  # the client's, which tells connections apart


class Site(ThreadingHTTPServer):
    """`with Site() as site:` serves on a free port.

    `pages` comes first. It maps a path to (status, headers, body), or to the bytes of a whole answer.
    """

    request_queue_size = 256

    def __init__(self, address="127.0.0.1", tls=None):
        assert address.startswith("127.")
        super().__init__((address, 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.host = f"{address}:{self.server_port}"
        self.root = f"{'https' if tls else 'http'}://{self.host}"
        self.pages = {"/robots.txt": (200, {}, b"User-agent: *\nDisallow: /private/\n")}
        self.is_down = False
        self.hits = []
        self.open = self.most_open = 0  # of /slow requests
        self.lock = threading.Lock()
        self.closing = threading.Event()

    def server_bind(self):
        self.socket.bind(self.server_address)  # The base class would look the address up in DNS.
        self.server_port = self.socket.getsockname()[1]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass

    def url(self, path):
        return self.root + path

    def paths(self):
        """What was asked for, robots.txt aside."""
        return [hit.path for hit in self.hits if not hit.path.endswith("/robots.txt")]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = LONGEST_ANSWER

    def log_message(self, *_):
        pass

    def do_GET(self):
        site = self.server
        site.hits.append(Hit(self.path, time.monotonic(), self.headers, self.client_address[1]))
        url = urlsplit(self.path)  # It is a whole URL when the site stands in for a proxy.
        self.query = dict(parse_qsl(url.query))
        kind, _, self.rest = url.path[1:].partition("/")
        with suppress(OSError):
            if site.is_down:
                self.get_reset()
            elif (tag := self.headers["If-None-Match"]) and site.pages.get(url.path, (0, {}))[1].get("ETag") == tag:
                self.start(304, {})
            elif isinstance(raw := site.pages.get(url.path), bytes):
                self.wfile.write(raw)
                self.close_connection = True
            elif url.path in site.pages:
                self.answer(*site.pages[url.path])
            else:
                getattr(self, "get_" + kind.replace("-", "_"), lambda: self.answer(404))()

    def do_CONNECT(self):
        """As a proxy, it tunnels to 127.0.0.1 only, whatever host is asked for."""
        self.server.hits.append(Hit(self.path, time.monotonic(), self.headers, self.client_address[1]))
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2])), LONGEST_ANSWER) as far:
            self.start(200, {})
            threading.Thread(target=_pipe, args=(far, self.connection), daemon=True).start()
            _pipe(self.connection, far)
        self.close_connection = True

    def start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def answer(self, status, headers=None, body=b""):
        self.start(status, {"Content-Length": len(body), **(headers or {})})
        self.wfile.write(body)

    def get_image(self):
        """/image/SEED, with any headers in the query."""
        self.answer(200, {"Content-Type": "image/jpeg", **self.query}, jpeg(self.rest))

    get_private = get_image

    def get_status(self):
        """/status/CODE/ANYTHING, with any headers in the query."""
        self.answer(int(self.rest[:3]), self.query, b"no image here")

    def get_once(self):
        """As /status the first time, then an image."""
        self.get_image() if self.server.paths().count(self.path) > 1 else self.get_status()

    def get_slow(self):
        site = self.server
        with site.lock:
            site.open += 1
            site.most_open = max(site.most_open, site.open)
        site.closing.wait(float(self.query.pop("seconds", 0.05)))
        with site.lock:
            site.open -= 1
        self.get_redirect() if "to" in self.query else self.get_image()

    def get_redirect(self):
        self.answer(302, {"Location": self.query["to"]}, b"moved")

    def get_loop(self):
        self.answer(302, {"Location": self.path})

    def get_drip(self):
        self.start(int(self.rest or 200), {"Connection": "close"})
        for _ in range(LONGEST_ANSWER * 20):
            self.wfile.write(b"\xff")
            if self.server.closing.wait(0.05):
                break

    def get_silent(self):
        self.server.closing.wait(LONGEST_ANSWER)
        self.close_connection = True

    def get_endless(self):
        self.start(200, {"Connection": "close"})
        for _ in range(ENDLESS_BYTES // 64_000):
            self.wfile.write(bytes(64_000))

    def get_claims_huge(self):
        self.start(200, {"Content-Length": 10**12})
        self.get_silent()

    def get_gzip_bomb(self):
        self.answer(200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(1_000_000)) * (ENDLESS_BYTES // 1_000_000))

    def get_reset(self):
        self.close_connection = True

    def get_cut(self):
        self.answer(200, {"Content-Length": 100_000, "Connection": "close"}, jpeg("cut"))

    def get_not_http(self):
        self.wfile.write(b"\xff\xfe hello\r\n\r\n")
        self.close_connection = True

    def get_html(self):
        self.answer(200, {"Content-Type": "image/jpeg"}, b"<!doctype html><title>Sign in</title>")

    def get_truncated(self):
        self.answer(200, {}, jpeg("truncated")[:-500])

    def get_empty(self):
        self.answer(200)

    def get_pixel_bomb(self):
        self.answer(200, {}, png_claiming(60_000, 60_000))


def _pipe(source, sink):
    with suppress(OSError):
        while data := source.recv(65_536):
            sink.sendall(data)
