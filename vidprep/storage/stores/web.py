"""Web servers, through fsspec's session and with its settings."""

import functools
import math

import fsspec

from vidprep.storage.stores.base import Entry, Reply, Store
from vidprep.storage.stores.client import Client
from vidprep.storage.stores.replies import ranged_get, version_in


class WebStore(Store):
    is_writable = False
    renewable_at = math.inf  # its credentials are in the URL

    def __init__(self, timeout_seconds: float) -> None:
        system = fsspec.filesystem("http", skip_instance_cache=True)
        self._client = Client(system.set_session, timeout_seconds, system.kwargs)

    def get(self, url: str, start: int, end: int | None) -> Reply:
        return ranged_get(functools.partial(self._client.send, "GET", url), start, end)

    def stat(self, url: str) -> Entry | None:
        """By a GET, since a signature is for one method."""
        response = self._client.send("GET", url, {"Range": "bytes=0-0"}, with_body=False)
        if response.status in (404, 410):
            return None
        status, headers, _ = response if response.status == 416 else response.checked()
        size = headers.get("content-length", "") if status == 200 else headers.get("content-range", "0")
        size = size.rpartition("/")[2]
        is_known = size.isdigit() and not response.is_gzipped
        return Entry("", int(size) if is_known else self.get(url, 0, 1).object_bytes, version_in(headers))
