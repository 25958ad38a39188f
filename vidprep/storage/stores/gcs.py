"""Google Cloud Storage's JSON API, with gcsfs's credentials and settings.

gcsfs's own calls hide a reply's status and headers, and retry for half a minute within each attempt.
"""

import base64
import functools
import hashlib
import mimetypes
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import fsspec
from google.auth.exceptions import TransportError

from vidprep.storage.stores.base import Entry, Failure, Page, Reply, Store, bucket_and_key
from vidprep.storage.stores.client import Client
from vidprep.storage.stores.replies import Response, ranged_get
from vidprep.storage.stores.retries import retrying

_UPLOAD_PART_BYTES = 16 << 20  # a multiple of 256 KiB
_RESUME_INCOMPLETE = 308
_LOG_IN = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"


class GcsStore(Store):
    takes_suffix_ranges = True

    def __init__(self, timeout_seconds: float) -> None:
        try:
            self._system = fsspec.filesystem("gs", skip_instance_cache=True)
        except Exception as error:  # noqa: BLE001 - each kind of credentials fails in its own way
            raise _no_credentials(error) from None
        self._client = Client(self._system._set_session, timeout_seconds)
        self._endpoint = self._system.base.removesuffix("/storage/v1/")
        self._replies_have_versions = True  # Google's do, and an emulator's may not

    def get(self, url: str, start: int, end: int | None) -> Reply:
        if self._replies_have_versions and (reply := self._range(url, start, end)).version:
            return reply
        self._replies_have_versions = False
        before, reply = self._json("GET", _path(url)), self._range(url, start, end)
        if self._json("GET", _path(url))["generation"] != before["generation"]:
            raise Failure("it keeps changing", is_transient=True)
        return reply._replace(version=str(before["generation"]))

    def stat(self, url: str) -> Entry | None:
        try:
            found = self._json("GET", _path(url)) if bucket_and_key(url)[1] else None
        except Failure as failure:
            if failure.status != 404:
                raise
            return None
        if found and found.get("contentEncoding") == "gzip":  # whose size is of the stored bytes
            found["size"] = self._range(url, 0, 1).object_bytes
        return Entry("", int(found["size"]), str(found["generation"])) if found else None

    def list(self, url: str, token: str | None, *, deep: bool, most: int) -> Page:
        bucket, prefix = bucket_and_key(url.rstrip("/") + "/")
        options = {"prefix": prefix, "maxResults": most, "delimiter": None if deep else "/"}
        page = self._json("GET", f"b/{quote(bucket)}/o", pageToken=token, **options)
        entries = [
            Entry(each["name"][len(prefix) :], int(each["size"]), str(each["generation"]))
            for each in page.get("items", ())
            if not each["name"].endswith("/")
        ]
        entries += [Entry(each[len(prefix) : -1], is_folder=True) for each in page.get("prefixes", ())]
        return Page(entries, page.get("nextPageToken"))

    def put(self, path: Path, url: str) -> None:
        self._upload(path, url, None)

    def put_if(self, path: Path, url: str, version: str | None) -> None:
        self._upload(path, url, version or "0")

    def move(self, url: str, target: str) -> None:
        progress: dict[str, Any] = {}
        while not progress.get("done"):
            rewrite = f"{_path(url)}/rewriteTo/{_path(target)}"
            progress = self._json("POST", rewrite, rewriteToken=progress.get("rewriteToken"))
        self.remove(url)

    def remove(self, url: str) -> None:
        if (response := self._send("DELETE", self._address("", _path(url)), {})).status != 404:
            response.checked()

    def _range(self, url: str, start: int, end: int | None) -> Reply:
        send = functools.partial(self._send, "GET", self._address("/download", _path(url), alt="media"))
        return ranged_get(send, start, end, lambda headers: headers.get("x-goog-generation", ""))

    def _upload(self, path: Path, url: str, generation: str | None) -> None:
        """Google checks the MD5 before the object appears. Each part of a large file is retried by itself."""
        (bucket, key), size = bucket_and_key(url), path.stat().st_size
        kind = mimetypes.guess_type(key)[0] or "application/octet-stream"
        address = functools.partial(
            self._address, "/upload", f"b/{quote(bucket)}/o", name=key, ifGenerationMatch=generation
        )
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).digest()
        last = {"Content-Type": kind, "X-Goog-Hash": f"md5={base64.b64encode(digest).decode()}"}
        if size <= _UPLOAD_PART_BYTES:
            self._send("POST", address(uploadType="media"), last, path.read_bytes()).checked()
            return
        headers = {"Content-Type": "application/json", "X-Upload-Content-Type": kind}
        started = self._send("POST", address(uploadType="resumable"), headers, b"{}").checked()

        def send_part(offset: int) -> int:
            file.seek(offset)
            data = file.read(_UPLOAD_PART_BYTES)
            span = {"Content-Range": f"bytes {offset}-{offset + len(data) - 1}/{size}", "Content-Type": kind}
            if offset + len(data) == size:
                span |= last
            response = self._send("PUT", started.headers["location"], span, data)
            if response.status != _RESUME_INCOMPLETE:
                response.checked()
                return size
            kept = int(response.headers.get("range", "-").rpartition("-")[2] or -1) + 1
            if not offset < kept < size:
                raise Failure("the upload makes no progress", is_transient=True)
            return kept

        with path.open("rb") as file:
            offset = 0
            while offset < size:
                offset = retrying(functools.partial(send_part, offset))

    def _address(self, service: str, path: str, **query: object) -> str:
        if payer := self._system.requester_pays:
            query["userProject"] = payer if isinstance(payer, str) else self._system.project
        text = urlencode({name: each for name, each in query.items() if each is not None}, quote_via=quote)
        return f"{self._endpoint}{service}/storage/v1/{path}?{text}".removesuffix("?")

    def _json(self, method: str, path: str, **query: object) -> Any:
        return self._send(method, self._address("", path, **query), {}).checked().json()

    def _send(self, method: str, url: str, headers: Mapping[str, str], data: bytes | None = None) -> Response:
        signed = dict(headers)
        try:
            self._system.credentials.apply(signed)  # which refreshes the token when that is due
        except Exception as error:  # noqa: BLE001
            raise _no_credentials(error) from None
        response = self._client.send(method, url, signed, data)
        is_refused = response.status in (401, 403) and not response.failure().is_transient
        if is_refused and self._system.credentials.credentials is None:
            # gcsfs goes on anonymously when its lookup fails, and never looks again.
            raise Failure(
                f"status {response.status}, and there are no Google credentials", 401, remedy=_LOG_IN
            )
        if response.status == 401:
            raise Failure("status 401, the token has expired or is not valid", 401, remedy=_LOG_IN)
        return response


def _path(url: str) -> str:
    bucket, key = bucket_and_key(url)
    return f"b/{quote(bucket)}/o/{quote(key, safe='')}"


def _no_credentials(error: Exception) -> Failure:
    causes = (error, error.__cause__)
    is_transient = any(
        isinstance(each, TransportError) or getattr(each, "retryable", False) for each in causes
    )
    cause = f"Google's credentials cannot be loaded or refreshed: {type(error.__cause__ or error).__name__}"
    return Failure(cause, 401, is_transient=is_transient, remedy=_LOG_IN)
