"""Ways to start the server, and to use either page in headless Chromium."""

import http.client
import json
import re
import signal
import subprocess
from contextlib import contextmanager
from urllib.parse import urlencode, urlsplit

import pytest
from jobs import TAGMINE, program
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@contextmanager
def serving(out, *options):
    """Yields the URL of a real `tagmine serve`, which must say nothing more, and stop when it is asked to."""
    command = [TAGMINE, "serve", out, "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/", line := server.stdout.readline())
            assert url, line
            yield url[0]
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.stdout.read(), server.wait()) == ("", 0)


def request(url, path, body=None, headers=None):
    """Returns the response, with its body as `data`."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)
    connection.request("GET" if body is None else "POST", path, body, headers or {})
    response = connection.getresponse()
    response.data = response.read()
    connection.close()
    return response


def ask(url, name, status=200, **fields):
    response = request(url, f"/api/{name}?{urlencode(fields, doseq=True)}")
    assert response.status == status, response.data
    return response.data if response.headers.get_content_type() == "image/webp" else json.loads(response.data)


def correct(url, image_id, keyword, verdict, status=200):
    body = json.dumps({"image_id": image_id, "keyword": keyword, "verdict": verdict})
    response = request(url, "/api/corrections", body, {"Content-Type": "application/json"})
    assert response.status == status, response.data
    return json.loads(response.data)


@contextmanager
def opened(browser, url, width=1280):
    """Fails if the page reports an error, asks anybody else for anything, or is wider than the window."""
    home = url.partition("#")[0]
    with browser.new_context(viewport={"width": width, "height": 800}, offline=url.startswith("file:")) as context:
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda r: r.url.startswith(("data:", home)) or problems.append(r.url))
        page.goto(url)
        yield settled(page)
        for view in ("Images", "The run"):
            assert page.evaluate("() => document.documentElement.scrollWidth") <= width
            close(page)
            click(page, page.locator("#views").get_by_role("link", name=view))
        assert page.evaluate("() => document.documentElement.scrollWidth") <= width
        assert not problems


def settled(page):
    page.wait_for_selector("body[aria-busy=false]", state="attached", timeout=120_000)
    return page


def click(page, locator):
    locator.click()
    settled(page)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settled(page)


def close(page):
    if page.locator("dialog[open]").count():
        page.keyboard.press("Escape")
        page.wait_for_url(lambda url: "image=" not in url)
        settled(page)


def type_query(page, text):
    page.get_by_role("searchbox").fill(text)
    settled(page)


def shown_ids(page):
    return page.locator(".hit .row .line").all_text_contents()


def all_ids(page):
    """Turns the pages to the last, and returns the hits of them all."""
    ids, following = shown_ids(page), page.get_by_role("link", name="Next", exact=True)
    while following.count():
        click(page, following)
        ids += shown_ids(page)
    return ids


def drawn(page, selector):
    return page.locator(selector).evaluate_all("async all => (await Promise.all(all.map(i => i.decode()))).length")
