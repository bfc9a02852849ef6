"""Just enough HTTP/1.1, with control over when each byte leaves."""

import contextlib
import socket
import ssl
import threading
import time
from http.client import responses
from urllib.parse import parse_qsl

from tests.fakes.seen import Seen

POLL_SECONDS = 0.01


class Connection:
    def __init__(self, sock):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = sock
        self._reader = sock.makefile("rb")

    def shake_hands(self):
        if isinstance(self._socket, ssl.SSLSocket):
            try:
                self._socket.do_handshake()
            except ssl.SSLError:
                # Closing with input unread would reset the connection, and lose the alert that says why.
                while socket.socket.recv(self._socket, 65536):
                    pass
                raise

    def read_request(self):
        method, target, _ = self._line().split(" ")
        headers = {}
        while line := self._line():
            name, _, value = line.partition(":")
            name, value = name.lower(), value.strip()
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        path, _, query = target.partition("?")
        return Seen(
            method, path, dict(parse_qsl(query, keep_blank_values=True)), headers, self._body(headers)
        )

    def _line(self):
        line = self._reader.readline()
        if not line.endswith(b"\n"):
            raise ConnectionAbortedError
        return line.decode("latin-1").rstrip("\r\n")

    def _body(self, headers):
        if headers.get("transfer-encoding") != "chunked":
            return self._exactly(int(headers.get("content-length", 0)))
        chunks = []
        while size := int(self._line(), 16):
            chunks.append(self._exactly(size))
            self._line()
        self._line()
        return b"".join(chunks)

    def _exactly(self, size):
        data = self._reader.read(size)
        if len(data) < size:
            raise ConnectionAbortedError
        return data

    def send_whole(self, status, headers, body):
        self._socket.sendall(_head(status, {"content-length": len(body)} | headers) + body)

    def send_head(self, status, headers):
        self._socket.sendall(_head(status, headers | {"transfer-encoding": "chunked"}))

    def send_chunk(self, data, last=False):
        chunk = b"%x\r\n%b\r\n" % (len(data), data) if data else b""
        self._socket.sendall(chunk + b"0\r\n\r\n" if last else chunk)

    def pause(self, seconds):
        deadline = time.monotonic() + seconds
        self.wait_until(lambda: deadline - time.monotonic() < POLL_SECONDS)
        time.sleep(max(0, deadline - time.monotonic()))

    def wait_until(self, condition):
        """Stay silent, but notice at once if the client leaves."""
        self._socket.settimeout(POLL_SECONDS)
        while not condition():
            with contextlib.suppress(TimeoutError):
                if not self._socket.recv(1, socket.MSG_PEEK):
                    raise ConnectionAbortedError
                time.sleep(POLL_SECONDS)
        self._socket.settimeout(None)

    def interrupt(self):
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._reader.close()
        self._socket.close()


def _head(status, headers):
    lines = [f"HTTP/1.1 {status} {responses.get(status, 'Unknown')}"]
    lines += [f"{name}: {value}" for name, value in headers.items() if value is not None]
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


class Listener:
    """Calls `serve(connection, request)` for each request, on one thread per connection."""

    def __init__(self, serve):
        self.accepted = 0
        self.tls = None
        self.open = {}
        self._serve = serve
        self._stopping = False
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.address = self._socket.getsockname()
        self._thread = threading.Thread(target=self._accept, name="fake-listener", daemon=True)
        self._thread.start()

    def stop(self):
        if self._stopping:
            return
        self._stopping = True
        # Closing a socket does not wake accept() on every platform; a connection does.
        with contextlib.suppress(OSError):
            socket.create_connection(self.address).close()
        self._thread.join()
        self._socket.close()
        for connection, thread in self.open.copy().items():
            connection.interrupt()
            thread.join(timeout=5)

    def _accept(self):
        while True:
            sock, _ = self._socket.accept()
            if self._stopping:
                sock.close()
                return
            if self.tls:
                sock = self.tls.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
            connection = Connection(sock)
            thread = threading.Thread(target=self._converse, args=[connection], name="fake-http", daemon=True)
            self.accepted += 1
            self.open[connection] = thread
            thread.start()

    def _converse(self, connection):
        try:
            with contextlib.suppress(OSError):
                connection.shake_hands()
                while True:
                    request = connection.read_request()
                    self._serve(connection, request)
                    if request.headers.get("connection") == "close":
                        return
        finally:
            connection.close()
            del self.open[connection]
