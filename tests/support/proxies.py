"""An HTTP proxy on loopback."""

import base64
import contextlib
import os
import select
import socket
import socketserver
import threading
from urllib.parse import urlsplit

_ONCE = b"Connection: close\r\n\r\n"  # The next request may be for another server.


class Proxy(socketserver.StreamRequestHandler):
    """Forwards, to loopback only, for the user `me` with the password `pr0xy-word`."""

    rbufsize = 0

    def handle(self):
        method, target, _ = self.rfile.readline().decode().split()
        headers = b"".join(iter(self.rfile.readline, b"\r\n"))
        if base64.b64encode(b"me:pr0xy-word") not in headers:
            self.wfile.write(
                b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
            )
            self.rfile.read()
            return
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        self.server.seen.append(method)
        self.server.targets.append(target)
        with socket.create_connection(("127.0.0.1", url.port)) as server, contextlib.suppress(OSError):
            if method == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                server.sendall(
                    f"{method} {url._replace(scheme='', netloc='').geturl()} HTTP/1.1\r\n".encode() + headers + _ONCE
                )
            other = {server: self.connection, self.connection: server}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@contextlib.contextmanager
def proxying(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as server:
        server.daemon_threads, server.seen, server.address = True, [], f"127.0.0.1:{server.server_address[1]}"
        server.targets = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
