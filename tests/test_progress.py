"""What a terminal, a log and a program are told while a job runs."""

import http.server
import io
import json
import os
import re
import subprocess
import sys
import threading
import time

import pytest

from tagmine.cli.progress import show_progress

# Seconds, and what the job reports then. A redirect makes a second round of fetching, and the next two stages have
# counted their items long before they end.
REPORTS = [
    (0, "Fetching", 0, 600),
    (20, "Fetching", 600, 600),
    (20, "Fetching", 0, 4),
    (22, "Fetching", 4, 4),
    (22, "Encoding", 0, 600),
    (34, "Encoding", 600, 600),
    (50, "Encoding", 601, 600),
    (70, "Encoding", 600, 600),
    (70, "Counting", 0, None),
    (72, "Counting", 50, None),
    (75, "Counting", 50, None),
    (78, "Counting", 50, 50),
    (78, "Ranking", 0, None),
    (78.5, "Ranking", 9, 9),
]


def play(monkeypatch, **options):
    clock = [0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    with show_progress(**options) as progress:
        for clock[0], *report in REPORTS:
            progress(*report)
        clock[0] = 1000


def test_a_finished_stage_keeps_its_rate_on_a_terminal(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    play(monkeypatch)
    last_frame = re.sub(r"\x1b\[[\d;?]*\w", "", terminal.getvalue().rpartition("\x1b[2K")[2])
    assert re.findall(r"(\w+) +\D+(\d.*/s)", last_frame) == [
        ("Fetching", "600 of 600 at 30/s"),
        ("Fetching", "4 of 4 at 2.0/s"),
        ("Encoding", "600 of 600 at 50/s"),
        ("Counting", "50 of 50 at 25/s"),
    ]


def test_a_finished_stage_gets_one_line_in_a_log(monkeypatch, capsys):
    play(monkeypatch)
    lines = ["Fetching: 600 in 20.0 s", "Fetching: 4 in 2.0 s", "Encoding: 600 in 12.0 s"]
    lines += ["Counting: 50 in 8.0 s", "Ranking: 9 in 0.5 s"]
    assert capsys.readouterr().err.splitlines() == lines


def test_a_stage_has_one_event_as_it_starts_and_one_as_it_ends(monkeypatch, capsys):
    play(monkeypatch, as_json=True)
    events = map(json.loads, capsys.readouterr().out.splitlines())
    assert [(event["done"], event["seconds"]) for event in events if event["stage"] == "Encoding"] == [
        (0, 0),
        (600, 12),
    ]


DOWNLOADS = """
from tagmine.cli.progress import show_progress
from tagmine.features.encoders.hub import download

with show_progress():
    download("a/b", "0" * 40, "logged.bin")
with show_progress(as_json=True):
    download("a/b", "0" * 40, "events.bin")
for _ in range(2):
    download("a/b", "0" * 40, "library.bin")
"""


@pytest.fixture
def hub():
    """The address of a model hub on which every file has 3 MB."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            etag = f'"{self.path.encode().hex()[-40:]}"'
            for name, value in {"ETag": etag, "X-Repo-Commit": "0" * 40, "Content-Length": 3_000_000}.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(bytes(3_000_000))

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_download_is_announced_once_with_its_size_and_place(hub, tmp_path):
    variables = {"HF_ENDPOINT": hub, "NO_PROXY": "127.0.0.1", "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0"}
    done = subprocess.run([sys.executable, "-c", DOWNLOADS], env=os.environ | variables, capture_output=True, text=True)
    notice = f"Downloading {{}}.bin of a/b (3 MB) into {tmp_path}. This happens only once."
    first, finished, last = done.stderr.splitlines()
    assert (first, last) == (notice.format("logged"), notice.format("library"))
    assert finished.startswith("Downloading logged.bin in MB: 3 in ")
    announced, *events = map(json.loads, done.stdout.splitlines())
    assert announced == {"event": "download", "message": notice.format("events")}
    assert [(event["done"], event["total"]) for event in events] == [(0, 3), (3, 3)]
