"""Servers in a network namespace of their own that has only loopback, so that nothing they try can leave it."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from jobs import program

_WAIT = """
import socket, sys, time
for _ in range(600):
    if socket.socket().connect_ex((sys.argv[1], int(sys.argv[2]))) == 0:
        sys.exit()
    time.sleep(0.2)
sys.exit("nothing listens on port " + sys.argv[2])
"""


class Loopback:
    def __init__(self, folder, environment):
        self.folder, self.environment, self.started = folder, {**os.environ, **environment}, []
        script = f"{program('ip')} link set lo up && echo up && exec sleep 3600"
        holder = subprocess.Popen(
            [program("unshare"), "-rn", "sh", "-c", script], stdout=subprocess.PIPE, start_new_session=True
        )
        self.started.append(holder)
        assert holder.stdout.readline() == b"up\n"
        self.prefix = [program("nsenter"), "-t", str(holder.pid), "-n", "-U", "--preserve-credentials"]

    def start(self, name, *command, host="127.0.0.1", port=None, environment=None):
        """Each process has a working and temporary folder of its own."""
        home = self.folder / name
        home.mkdir()
        with open(self.folder / f"{name}.log", "w") as log:
            process = subprocess.Popen(
                [*self.prefix, *map(str, command)],
                cwd=home,
                env={**self.environment, "TMPDIR": str(home), **(environment or {})},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.started.append(process)
        if port:
            self.python(_WAIT, host, port)
        return process

    def python(self, code, *arguments):
        command = [*self.prefix, sys.executable, "-c", code, *map(str, arguments)]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def close(self):
        for process in self.started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def wait_until(condition, seconds=180, pause=0.02):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(pause)
