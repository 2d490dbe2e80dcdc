"""A TCP relay on loopback that a test can cut, and that can pose as an HTTP CONNECT proxy."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class Relay(socketserver.ThreadingTCPServer):
    """Whatever is asked of it, it connects only to `port` on loopback."""

    daemon_threads = True

    def __init__(self, port, proxy, source):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.port, self.proxy, self.address = port, proxy, f"127.0.0.1:{self.server_address[1]}"
        self.source = source  # the loopback address that it connects from
        self.requests = []  # the head of each request to the proxy
        self.sent = 0  # bytes, towards `port`
        self.cut_after = float("inf")


class _Connection(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        target, source = ("127.0.0.1", self.server.port), (self.server.source, 0)
        with suppress(OSError), socket.create_connection(target, source_address=source) as onward:
            if self.server.proxy:
                self.server.requests.append(b"".join(iter(lambda: self.rfile.readline().lstrip(), b"")).decode())
                self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            threading.Thread(target=self._answer, args=[onward], daemon=True).start()
            while (data := self.request.recv(1 << 16)) and self.server.sent < self.server.cut_after:
                self.server.sent += len(data)
                onward.sendall(data)
            onward.shutdown(socket.SHUT_RDWR)

    def _answer(self, onward):
        with suppress(OSError):
            while data := onward.recv(1 << 16):
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)


@contextmanager
def relay(port, *, proxy=False, source="127.0.0.1"):
    with Relay(port, proxy, source) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
