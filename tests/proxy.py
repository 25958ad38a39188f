"""An HTTP proxy in front of a server on loopback. It counts what passes, and delays or breaks it on demand.

Requests are passed on byte for byte, Host included, so that their signatures hold.
"""

import contextlib
import multiprocessing
import socket
import socketserver
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.managers import BaseManager
from urllib.parse import unquote, urlsplit

from tests.s3 import presign

ERRORS = {"500": "InternalError", "503": "ServiceUnavailable"}
KINDS = (*ERRORS, "hang", "short", "reset", "ignore-range")


@dataclass(frozen=True)
class Seen:
    """A request, noted before its reply is sent. Without a reply the status is 0."""

    method: str
    key: str  # The path after the bucket, so "" for a listing.
    range: str | None  # The header, such as "bytes=0-99".
    status: int
    sent_bytes: int  # Of the reply's body.
    query: str = ""


@dataclass
class _Fault:
    kind: str | Callable[[], object]
    times: int | None
    method: str | None
    key: str
    after: int


@dataclass
class _Head:
    """The first line and the headers of a request or a reply."""

    lines: list[bytes]

    @classmethod
    def read(cls, stream):
        lines = []
        while (line := stream.readline()) != b"\r\n":
            if not line:
                raise ConnectionError("closed")
            lines.append(line)
        return cls(lines)

    @property
    def words(self):
        return self.lines[0].decode("latin-1").split()

    def get(self, name):
        values = (line[len(name) + 1 :] for line in self.lines if line.lower().startswith(name + b":"))
        return next((value.strip().decode("latin-1") for value in values), None)

    def without(self, *beginnings):
        return _Head([line for line in self.lines if not line.lower().startswith(beginnings)])

    def __bytes__(self):
        return b"".join(self.lines) + b"\r\n"

    def read_body(self, stream):
        """The body that follows, with the framing of its chunks if it has any."""
        if self.get(b"transfer-encoding") != "chunked":
            return _read_exactly(stream, int(self.get(b"content-length") or 0))
        parts, size = [], None
        while size != 0:
            if not (line := stream.readline()):
                raise ConnectionError("closed")
            size = int(line.split(b";")[0], 16)
            parts += [line, _read_exactly(stream, size + 2) if size else bytes(_Head.read(stream))]
        return b"".join(parts)


def _read_exactly(stream, size):
    data = stream.read(size)
    if len(data) < size:
        raise ConnectionError("closed")
    return data


def _error_reply(kind):
    body = f"<Error><Code>{ERRORS[kind]}</Code><Message>Injected</Message></Error>".encode()
    lines = [
        f"HTTP/1.1 {kind} {ERRORS[kind]}",
        "Content-Type: application/xml",
        f"Content-Length: {len(body)}",
    ]
    return _Head([f"{line}\r\n".encode() for line in lines]), body


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    upstream = None

    def handle(self):
        with contextlib.suppress(OSError):
            while self._answer():
                pass
        self._drop_upstream()

    def _answer(self):
        """Handles one request, and says whether the connection stays open."""
        request = _Head.read(self.rfile)
        if request.get(b"expect"):
            self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        content = request.read_body(self.rfile)
        method, target, _ = request.words
        path, _, query = target.partition("?")
        key = unquote(path).lstrip("/").partition("/")[2]
        asked, requests = request.get(b"range"), self.server.requests
        fault = self.server.take_fault(method, key)
        time.sleep(self.server.delay_seconds)

        if fault in ("hang", "reset"):
            requests.append(Seen(method, key, asked, 0, 0, query))
            if fault == "hang":
                self.rfile.read()
            # socketserver then shuts the socket down, which works even if a forked reader holds a copy.
            return False
        if callable(fault):
            fault()
        reply, body = _error_reply(fault) if fault in ERRORS else self._forward(request, content, fault)
        body = b"" if method == "HEAD" else body[: len(body) // 2] if fault == "short" else body
        requests.append(Seen(method, key, asked, int(reply.words[1]), len(body), query))
        self.wfile.write(bytes(reply) + body)
        return fault != "short" and request.get(b"connection") != "close"

    def _forward(self, request, content, fault):
        if fault == "ignore-range":
            request = self._without_range(request)
        try:
            return self._exchange(request, content)
        except ConnectionError:  # The server closes connections that it finds idle.
            self._drop_upstream()
            return self._exchange(request, content)

    def _without_range(self, request):
        """Range is among the headers that S3 clients sign, so their request is signed afresh."""
        if request.get(b"authorization"):
            bucket, _, key = unquote(urlsplit(request.words[1]).path).lstrip("/").partition("/")
            url = urlsplit(presign(f"http://{request.get(b'host')}", bucket, key))
            request = _Head([f"GET {url.path}?{url.query} HTTP/1.1\r\n".encode(), *request.lines[1:]])
        return request.without(b"range:", b"authorization:", b"x-amz-")

    def _exchange(self, request, content):
        if not self.upstream:
            self.upstream = socket.create_connection(("127.0.0.1", self.server.upstream_port))
            self.upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self.replies = self.upstream.makefile("rb")
        with contextlib.suppress(ConnectionError):  # A refusal may come before the body is taken.
            self.upstream.sendall(bytes(request) + content)
        while (reply := _Head.read(self.replies)).words[1] == "100":
            pass
        has_body = request.words[0] != "HEAD" and reply.words[1] not in ("204", "304")
        body = reply.read_body(self.replies) if has_body else b""
        if reply.get(b"connection") == "close":
            self._drop_upstream()
            reply = reply.without(b"connection:")
        return reply, body

    def _drop_upstream(self):
        if self.upstream:
            self.replies.close()
            self.upstream.close()
        self.upstream = None


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, upstream_port, delay_seconds=0):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.upstream_port, self.delay_seconds = upstream_port, delay_seconds
        self.requests: list[Seen] = []
        self._faults: list[_Fault] = []
        self._lock = threading.Lock()

    def inject(self, kind, times=1, method="GET", key="", after=0):
        """Breaks `times` requests (None: all) of this method (None: any) with `key` somewhere in their key.

        The first `after` of them pass unharmed. Faults take their turns in the order given. The kinds:
        "500" and "503" answer so; "hang" never answers; "reset" drops the connection; "short" sends half
        of the body; "ignore-range" sends the whole object; a function runs before the request is passed on.
        """
        assert callable(kind) or kind in KINDS, kind
        with self._lock:
            self._faults.append(_Fault(kind, times, method, key, after))

    def take_fault(self, method, key):
        with self._lock:
            for fault in self._faults:
                if fault.method not in (None, method) or fault.key not in key or fault.times == 0:
                    continue
                if fault.after:
                    fault.after -= 1
                    continue
                fault.times = fault.times and fault.times - 1
                return fault.kind
        return None

    def heal(self):
        """Withdraws the faults that are left."""
        with self._lock:
            self._faults.clear()

    def forget(self):
        """Starts afresh. A late reply to an earlier request is not counted."""
        self.heal()
        self.requests, self.delay_seconds = [], 0

    def take_totals(self):
        """The number of requests and the bytes of their replies since the last call."""
        seen, self.requests = self.requests, []
        return len(seen), sum(request.sent_bytes for request in seen)

    def endpoint(self):
        return self.url


def _started(upstream_port, delay_seconds):
    proxy = Proxy(upstream_port, delay_seconds)
    threading.Thread(target=proxy.serve_forever, args=(0.1,), daemon=True).start()
    return proxy


@contextlib.contextmanager
def proxying(upstream_port, delay_seconds=0):
    """Gives a Proxy that runs on threads of this process."""
    with _started(upstream_port, delay_seconds) as proxy:
        try:
            yield proxy
        finally:
            proxy.shutdown()


class _Manager(BaseManager):
    pass


_Manager.register("Proxy", _started, exposed=("endpoint", "take_totals"))


@contextlib.contextmanager
def proxying_apart(upstream_port, delay_seconds=0):
    """Gives `endpoint()` and `take_totals()` of a Proxy that does not share the reader's interpreter."""
    with _Manager(ctx=multiprocessing.get_context("fork")) as manager:
        yield manager.Proxy(upstream_port, delay_seconds)
