"""The Hugging Face Hub, whose allowance of API calls is small: 500 in five minutes without a token.

A process looks a repository up once, and a listing costs a call a page. Reading costs none: one request
resolves a file to its place on the CDN, and the ranges go there. Writes and buckets are `HfFileSystem`'s.
"""

import contextlib
import functools
import hashlib
import re
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

import fsspec
from huggingface_hub import hf_hub_url
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from vidprep.storage.stores.base import Entry, Failure, Page, Reply
from vidprep.storage.stores.client import MOST_REDIRECTS, REDIRECTS, Client, address_of
from vidprep.storage.stores.generic import GenericStore, translated
from vidprep.storage.stores.replies import Response, ranged_get, version_in
from vidprep.storage.stores.retries import retrying

_RESOLVED_SECONDS = 300  # after which a newer commit is seen
_MOST_RESOLVED = 4096
_LOG_IN = (
    "check the name; for a private or gated repository, get access and run `hf auth login` or set HF_TOKEN"
)


class _Resolved(NamedTuple):
    address: str
    entry: Entry
    until: float


class HubStore(GenericStore):
    def __init__(self, timeout_seconds: float) -> None:
        self._system = fsspec.filesystem("hf", skip_instance_cache=True)
        self._client = Client(
            fsspec.filesystem("http", skip_instance_cache=True).set_session, timeout_seconds
        )
        self._hub = address_of(self._system.endpoint).origin()
        self._resolved: dict[str, _Resolved] = {}
        self._lock = threading.Lock()

    def get(self, url: str, start: int, end: int | None) -> Reply:
        if _is_bucket(url):
            return super().get(url, start, end)
        if (known := self._resolved.get(url)) and time.monotonic() < known.until:
            try:
                return self._range(known, start, end)
            except Failure as failure:
                if failure.is_transient:  # otherwise the CDN's signature may have expired
                    raise
        if (resolved := self._resolve(url)) is None:
            raise Failure("there is no such file", 404)
        return self._range(resolved, start, end)

    def stat(self, url: str) -> Entry | None:
        if _is_bucket(url):
            return super().stat(url)
        resolved = self._resolve(url)
        return resolved.entry if resolved else None

    def list(self, url: str, token: str | None, *, deep: bool, most: int) -> Page:
        if _is_bucket(url):
            return super().list(url, token, deep=deep, most=most)
        place = self._place(url)
        folder = place.path_in_repo.strip("/")
        tree = f"api/{place.repo_type}s/{place.repo_id}/tree/{quote(place.revision, safe='')}"
        address = f"{self._system.endpoint}/{tree}/{quote(folder, safe='')}".rstrip("/")
        entries: list[Entry] = []
        following: str | None = f"{address}?recursive={str(deep).lower()}"
        while following:  # all of it, since the Hub's order is not by name
            response = retrying(functools.partial(self._page, following))
            entries += [
                _entry(each, len(folder) + bool(folder))
                for each in (response.json() if response else ())
                if each["type"] == "file" or not deep
            ]
            link = response and re.search(r'<([^>]+)>;\s*rel="next"', response.headers.get("link", ""))
            following = link[1] if link and most > 1 else None
        return Page(sorted(entries))

    def _page(self, address: str) -> Response | None:
        response = self._send("GET", address, {})
        return None if response.status == 404 else response.checked()

    def _range(self, resolved: _Resolved, start: int, end: int | None) -> Reply:
        reply = ranged_get(functools.partial(self._send, "GET", resolved.address), start, end)
        is_pinned = resolved.until > 0
        return reply._replace(version=resolved.entry.version) if is_pinned else reply

    def _resolve(self, url: str) -> _Resolved | None:
        self._resolved.pop(url, None)
        if not (place := self._place(url)).path_in_repo:
            return None
        options = {
            "repo_type": place.repo_type,
            "revision": place.revision,
            "endpoint": self._system.endpoint,
        }
        address = address_of(hf_hub_url(place.repo_id, place.path_in_repo, **options))
        for _ in range(MOST_REDIRECTS):
            status, headers, _ = response = self._send("HEAD", str(address), {})
            if status == 404:
                return None
            if status not in REDIRECTS:
                # A small file that git itself holds. Its ETag is its blob's id.
                size = int(response.checked().headers["content-length"])
                return _Resolved(str(address), Entry("", size, version_in(headers)), until=0)
            address = address.join(address_of(headers["location"]))
            if "x-linked-size" in headers:
                size, digest = int(headers["x-linked-size"]), headers["x-linked-etag"].strip('"')
                entry = Entry("", size, _blob_id(digest, size))
                if len(self._resolved) >= _MOST_RESOLVED:
                    self._resolved.clear()
                self._resolved[url] = found = _Resolved(
                    str(address), entry, time.monotonic() + _RESOLVED_SECONDS
                )
                return found
        raise Failure("it redirects too often", status)

    def _send(self, method: str, address: str, headers: Mapping[str, str]) -> Response:
        if address_of(address).origin() != self._hub:  # the token is for the Hub alone
            return self._client.send(method, address, headers)
        with translated():
            signed = build_hf_headers(token=self._system.token)
        response = self._client.send(method, address, {**signed, **headers})
        if response.status in (401, 403):
            raise Failure(f"status {response.status}", response.status, remedy=_LOG_IN)
        return response

    def _place(self, url: str) -> Any:
        """The repository, the revision and the path in it."""
        with self._lock:
            try:
                with translated():
                    return self._system.resolve_path(url)
            except Failure as failure:
                self._system.invalidate_cache()  # or it would remember that there is no such repository
                if failure.status in (401, 403, 404):
                    failure.remedy = _LOG_IN
                raise

    @contextlib.contextmanager
    def _opened(self, url: str) -> Iterator[tuple[Any, str]]:
        self._resolved.pop(url, None)
        with super()._opened(url) as opened:
            yield opened


def _is_bucket(url: str) -> bool:
    return url.startswith("hf://buckets/")


def _entry(item: Mapping[str, Any], prefix_length: int) -> Entry:
    name = item["path"][prefix_length:]
    if item["type"] != "file":
        return Entry(name, is_folder=True)
    return Entry(name, item["size"], _blob_id((item.get("lfs") or item)["oid"], item["size"]))


def _blob_id(digest: str, size_bytes: int) -> str:
    """The version that outputs record. A large file's is that of its Git LFS pointer, which is canonical."""
    if len(digest) != 64:
        return digest
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {size_bytes}\n"
    return hashlib.sha1(f"blob {len(pointer)}\0{pointer}".encode(), usedforsecurity=False).hexdigest()
