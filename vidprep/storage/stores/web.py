"""Web servers, through fsspec's session and with its settings."""

import re
from collections.abc import Mapping
from typing import Any

import aiohttp
import fsspec
import yarl
from fsspec.asyn import sync

from vidprep.storage.stores.base import Entry, Failure, Reply, Store, range_header, reply_of, version_in

_NEEDS_ESCAPES = re.compile(r"[^!-~]|%(?![0-9A-Fa-f]{2})")


class WebStore(Store):
    is_writable = False

    def __init__(self, timeout_seconds: float) -> None:
        self._system = fsspec.filesystem("http", skip_instance_cache=True)
        self._timeout = aiohttp.ClientTimeout(sock_connect=timeout_seconds, sock_read=timeout_seconds)

    def get(self, url: str, start: int, end: int | None) -> Reply:
        status, headers, data = sync(self._system.loop, self._request, url, range_header(start, end))
        if status not in (200, 206):
            raise Failure(f"status {status}", status)
        return reply_of(status, headers, data, version_in(headers))

    def stat(self, url: str) -> Entry | None:
        """By a GET, since a signature is for one method."""
        status, headers, _ = sync(self._system.loop, self._request, url, "bytes=0-0", with_body=False)
        if status in (404, 410):
            return None
        if status not in (200, 206, 416):
            raise Failure(f"status {status}", status)
        size = headers.get("content-length", "") if status == 200 else headers.get("content-range", "0")
        size = size.rpartition("/")[2]
        return Entry(
            "", int(size) if size.isdigit() else self.get(url, 0, 1).object_bytes, version_in(headers)
        )

    async def _request(
        self, url: str, span: str, with_body: bool = True
    ) -> tuple[int, Mapping[str, str], bytes]:
        options: dict[str, Any] = {"timeout": self._timeout, **self._system.kwargs}
        options["headers"] = {**options.get("headers", {}), "Range": span, "Accept-Encoding": "identity"}
        try:
            # A signature is of the URL as it is spelt, so that must not be tidied.
            address = yarl.URL(url.partition("#")[0], encoded=not _NEEDS_ESCAPES.search(url))
            async with (await self._system.set_session()).get(address, **options) as response:
                is_wanted = (with_body and response.status == 200) or response.status == 206
                return response.status, response.headers, await response.read() if is_wanted else b""
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise failure_of(error) from None


def failure_of(error: Exception) -> Failure:
    if isinstance(error, TimeoutError):
        return Failure("it timed out", is_transient=True)
    if isinstance(error, aiohttp.ClientSSLError):
        return Failure("the server's certificate is not trusted")
    if isinstance(error, aiohttp.ClientConnectorError):
        return Failure("the server cannot be reached", is_transient=True)
    if isinstance(error, aiohttp.ClientPayloadError | aiohttp.ClientConnectionError | ConnectionError):
        return Failure("the connection broke", is_transient=True)
    return Failure("the URL is malformed" if isinstance(error, ValueError) else type(error).__name__)
