"""The shipped Caddyfile on loopback, with a name server that stands in for Docker's."""

import socket
import struct
import threading
from contextlib import contextmanager
from socketserver import BaseRequestHandler, UDPServer

from tests.deploy.tools.programs import TOOLS
from tests.support.processes import Process, answers, free_port
from tests.support.programs import ROOT


class _Lookup(BaseRequestHandler):
    def handle(self):
        query, line = self.request
        question, addresses = query[12 : query.index(0, 12) + 5], list(self.server.addresses)
        head = query[:2] + struct.pack("!5H", 0x8180, 1, len(addresses), 0, 0)
        records = (struct.pack("!3HIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(each) for each in addresses)
        line.sendto(head + question + b"".join(records), self.client_address)


@contextmanager
def proxy(folder, addresses, gateway_port):
    """Yields the proxy's URL. `addresses` is the list of the gateways' addresses, which the caller may change."""
    with UDPServer(("127.0.0.1", 0), _Lookup) as names:
        names.addresses, port = addresses, free_port()
        threading.Thread(target=names.serve_forever, daemon=True).start()
        text = (ROOT / "deploy/Caddyfile").read_text()
        for shipped, here in {
            "admin off": "admin off\ndefault_bind 127.0.0.1",
            ":8000 {$DOMAIN}": f":{port}",
            "gateway 8000 {": f"gateway {gateway_port} {{\nresolvers 127.0.0.1:{names.server_address[1]}",
        }.items():
            assert shipped in text
            text = text.replace(shipped, here)
        (folder / "Caddyfile").write_text(text)
        url, homes = f"http://127.0.0.1:{port}", {"XDG_DATA_HOME": folder, "XDG_CONFIG_HOME": folder}
        caddy = Process(
            [TOOLS / "caddy", "run"], folder / "caddy.log", env=homes, ready=lambda: answers(f"{url}/health")
        )
        try:
            caddy.start().wait_ready()
            yield url
        finally:
            caddy.kill()
            names.shutdown()
