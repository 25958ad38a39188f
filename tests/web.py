"""A web server on loopback that serves a folder with byte ranges, as slowly as it is told to."""

import contextlib
import multiprocessing
import re
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        time.sleep(self.server.delay_seconds)
        path = Path(self.server.folder, unquote(urlsplit(self.path).path).lstrip("/"))
        if not path.is_file():
            return self.send_error(404)
        data = path.read_bytes()
        size, etag = len(data), f'"{zlib.crc32(data):08x}-{len(data):x}"'
        headers = {"ETag": etag, "Last-Modified": self.date_time_string(int(path.stat().st_mtime))}
        if self.server.has_ranges:
            headers["Accept-Ranges"] = "bytes"
        span = self._asked_span(size, headers)
        if self.headers["If-Match"] not in (None, "*", etag):
            self._reply(412, headers, b"")
        elif span is None:
            self._reply(200, headers, data)
        elif not span:
            self._reply(416, headers | {"Content-Range": f"bytes */{size}"}, b"")
        else:
            headers["Content-Range"] = f"bytes {span[0]}-{span[-1]}/{size}"
            self._reply(206, headers, data[span.start : span.stop])

    do_HEAD = do_GET

    def _asked_span(self, size, headers):
        """The bytes that Range asks for, or None where RFC 9110, section 14.2, lets a server ignore it."""
        asked = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers["Range"] or "")
        is_current = self.headers["If-Range"] in (None, headers["ETag"], headers["Last-Modified"])
        if not (self.server.has_ranges and is_current and asked and any(asked.groups())):
            return None
        first, last = asked.groups()
        if not first:
            return range(max(size - int(last), 0), size)
        return range(int(first), min(int(last) + 1, size) if last else size)

    def _reply(self, status, headers, body):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving(folder, delay_seconds=0, has_ranges=True):
    """Gives the URL. The server is a process of its own, so it does not share the reader's interpreter."""
    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.folder, server.delay_seconds, server.has_ranges = folder, delay_seconds, has_ranges
        server.handle_error = lambda *arguments: None
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            process.kill()
            process.join()
