"""A server on loopback whose answers a test writes, for what real stores do and their emulators do not."""

import contextlib
import re
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

SIGNATURE = "Policy=a%2Fb%3D&Signature=hush%7E%2a%3A_"  # any tidying of its escapes changes it


class Request(NamedTuple):
    method: str
    target: str  # as it was sent
    headers: Any
    body: bytes

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.requests.append(request := Request(self.command, self.path, self.headers, body))
        if (answer := self.server.answer(request)) is None:
            self.rfile.read()  # silence, until the client gives up
            return
        status, headers, body = answer
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_PUT = do_POST = do_DELETE = do_CONNECT = do_GET


@contextlib.contextmanager
def serving(answer):
    """`answer` takes a Request, and gives a status, headers and a body, or None for silence."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.requests, server.url = answer, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def ranged(request, data, headers=None):
    headers = {"ETag": f'"{zlib.crc32(data):x}"', **(headers or {})}
    if not (asked := re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers["Range"] or "")):
        return 200, headers, data
    span = (
        range(len(data))[int(asked[1]) : int(asked[2]) + 1]
        if asked[1]
        else range(len(data))[-int(asked[2]) :]
    )
    if not span:
        return 416, {"Content-Range": f"bytes */{len(data)}"}, b""
    return (
        206,
        headers | {"Content-Range": f"bytes {span[0]}-{span[-1]}/{len(data)}"},
        data[span.start : span.stop],
    )


def signed_files(folder):
    def answer(request):
        if urlsplit(request.target).query != SIGNATURE:
            return 403, {}, b""
        path = folder / request.path.lstrip("/")
        return ranged(request, path.read_bytes()) if path.is_file() else (404, {}, b"")

    return answer
