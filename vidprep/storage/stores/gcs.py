"""Google Cloud Storage, through gcsfs's calls, so that a range is one request and listings are paged."""

import contextlib
from pathlib import Path
from urllib.parse import quote

from vidprep.storage.stores.base import Entry, Failure, Page, Reply, bucket_and_key, range_header, reply_of
from vidprep.storage.stores.generic import GenericStore, system_of, translated


class GcsStore(GenericStore):
    takes_suffix_ranges = True

    def __init__(self, timeout_seconds: float) -> None:
        self._replies_have_versions = True  # Google's do, and an emulator's may not

    def get(self, url: str, start: int, end: int | None) -> Reply:
        if self._replies_have_versions and (reply := self._range(url, start, end)).version:
            return reply
        self._replies_have_versions = False
        before, reply = self.stat(url), self._range(url, start, end)
        if before is None or self.stat(url) != before:
            raise Failure("it keeps changing", is_transient=True)
        return reply._replace(version=before.version)

    def _range(self, url: str, start: int, end: int | None) -> Reply:
        bucket, key = bucket_and_key(url)
        with translated():
            system = system_of(url)[0]
            address = f"{system.url(f'{bucket}/_').partition('/o/')[0]}/o/{quote(key, safe='')}?alt=media"
            headers, data = system.call("GET", address, headers={"Range": range_header(start, end)})
        return reply_of(200, headers, data, headers.get("x-goog-generation", ""))

    def stat(self, url: str) -> Entry | None:
        bucket, key = bucket_and_key(url)
        with translated(), contextlib.suppress(FileNotFoundError):
            if key:
                found = system_of(url)[0].call("GET", "b/{}/o/{}", bucket, key, json_out=True)
                return Entry("", int(found["size"]), str(found["generation"]))
        return None

    def list(self, url: str, token: str | None, *, deep: bool, most: int) -> Page:
        bucket, prefix = bucket_and_key(url.rstrip("/") + "/")
        options = {
            "prefix": prefix,
            "maxResults": most,
            "delimiter": None if deep else "/",
            "pageToken": token,
        }
        with translated():
            page = system_of(url)[0].call("GET", "b/{}/o", bucket, json_out=True, **options)
        entries = [
            Entry(each["name"][len(prefix) :], int(each["size"]), str(each["generation"]))
            for each in page.get("items", ())
            if not each["name"].endswith("/")
        ]
        entries += [Entry(each[len(prefix) : -1], is_folder=True) for each in page.get("prefixes", ())]
        return Page(entries, page.get("nextPageToken"))

    def put_if(self, path: Path, url: str, version: str | None) -> None:
        with translated():
            system, target = system_of(url)
            system.put_file(str(path), target, if_generation_match=int(version or 0))
