"""Serves a folder from nginx on loopback, over HTTP and HTTPS. A delay needs its echo module."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import certifi
import trustme

ECHO_MODULE = "/usr/lib/nginx/modules/ngx_http_echo_module.so"  # Debian's libnginx-mod-http-echo


@dataclass(frozen=True)
class Server:
    addresses: list[str]
    ports: dict[str, int]  # by scheme
    authorities: Path  # for SSL_CERT_FILE: the usual public authorities, as on any machine, and this server's

    def urls(self, scheme: str, names: list[str]) -> list[str]:
        """One for each file name, dealt over the hosts."""
        roots = [f"{scheme}://{address}:{self.ports[scheme]}" for address in self.addresses]
        return [f"{roots[number % len(roots)]}/{name}" for number, name in enumerate(names)]


@contextmanager
def serve(folder: Path, hosts: int = 1, delay: float = 0) -> Iterator[Server]:
    """Listens on 127.0.0.1 and the next addresses, and holds back each answer for `delay` seconds."""
    with tempfile.TemporaryDirectory() as scratch, socket.socket() as plain, socket.socket() as secure:
        home = Path(scratch)
        plain.bind(("127.0.0.1", 0))
        secure.bind(("127.0.0.1", 0))
        ports = {"http": plain.getsockname()[1], "https": secure.getsockname()[1]}
        plain.close()
        secure.close()
        server = Server([f"127.0.0.{number + 1}" for number in range(hosts)], ports, home / "authorities.pem")
        authority = trustme.CA()
        authority.issue_cert(*server.addresses).private_key_and_cert_chain_pem.write_to_path(home / "site.pem")
        server.authorities.write_bytes(Path(certifi.where()).read_bytes() + authority.cert_pem.bytes())
        (home / "nginx.conf").write_text(_configuration(server, folder.resolve(), delay))
        process = subprocess.Popen(["nginx", "-p", scratch, "-c", "nginx.conf", "-e", "stderr"])
        try:
            _wait_for(process, ports["http"])
            yield server
        finally:
            process.terminate()
            process.wait()


def _configuration(server: Server, folder: Path, delay: float) -> str:
    http, https = server.ports["http"], server.ports["https"]
    listen = " ".join(f"listen {address}:{http}; listen {address}:{https} ssl;" for address in server.addresses)
    scratch = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    wait = f"location / {{ echo_sleep {delay}; echo_exec @file; }} location @file {{ }}"
    return f"""
        {f"load_module {ECHO_MODULE};" if delay else ""}
        daemon off; master_process off; pid nginx.pid; error_log stderr crit;
        events {{ worker_connections 4096; }}
        http {{
            access_log off; sendfile on; default_type image/jpeg; {scratch}
            ssl_certificate site.pem; ssl_certificate_key site.pem; ssl_protocols TLSv1.2 TLSv1.3;
            server {{ {listen} root "{folder}"; {wait if delay else ""} }}
        }}
    """


def _wait_for(process: subprocess.Popen, port: int) -> None:
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.02)
    sys.exit("nginx did not start")
