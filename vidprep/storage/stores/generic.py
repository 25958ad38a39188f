"""Any other store that fsspec knows. Each read is followed by a stat, to detect a replaced object."""

import contextlib
import uuid
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import fsspec

from vidprep.storage.stores.base import Entry, Failure, Page, Reply, Store
from vidprep.storage.stores.replies import refusal

_VERSION_KEYS = (
    "generation",
    "ETag",
    "etag",
    "sha256",
    "blob_id",
    "mtime",
    "last_modified",
    "modify",
    "created",
)
#: Their objects appear only once complete. Elsewhere a file is written under another name and moved.
_ATOMIC_SCHEMES = ("az", "abfs", "abfss", "hf", "oss", "memory")
_BREAKS = {
    *("TimeoutError", "ConnectionError", "EOFError", "Timeout"),
    *("ClientConnectionError", "ClientPayloadError", "TransportError"),
}


class GenericStore(Store):
    def get(self, url: str, start: int, end: int | None) -> Reply:
        with self._opened(url) as (system, path):
            before = _entry("", system.info(path))
            end = before.size_bytes if end is None else min(end, before.size_bytes)
            data = system.cat_file(path, start=start, end=end) if start < end else b""
            system.invalidate_cache(path)
            if _entry("", system.info(path)) != before:
                raise Failure("it keeps changing", is_transient=True)
        if len(data) == before.size_bytes:
            start = 0
        elif len(data) != max(0, end - start):
            raise Failure("the reply was cut short", is_transient=True)
        return Reply(start, data, before.size_bytes, before.version)

    def stat(self, url: str) -> Entry | None:
        with self._opened(url) as (system, path), _unless_absent():
            entry = _entry("", system.info(path))
            return None if entry.is_folder else entry
        return None

    def list(self, url: str, token: str | None, *, deep: bool, most: int) -> Page:
        with self._opened(url) as (system, path), _unless_absent():
            found = (
                system.find(path, detail=True).values() if deep and most > 1 else system.ls(path, detail=True)
            )
            prefix = f"{path.strip('/')}/".lstrip("/")
            named = sorted(((each["name"].strip("/"), each) for each in found), key=lambda pair: pair[0])
            return Page(
                [_entry(name[len(prefix) :], each) for name, each in named if name.startswith(prefix)]
            )
        return Page([])

    def put(self, path: Path, url: str) -> None:
        with self._opened(url) as (system, target):
            if url.partition("://")[0] in _ATOMIC_SCHEMES:
                system.put_file(str(path), target)
                return
            folder = target.rpartition("/")[0]
            temporary = f"{folder}/.vidprep-{uuid.uuid4().hex[:16]}.part"
            system.makedirs(folder, exist_ok=True)
            try:
                system.put_file(str(path), temporary)
                system.mv(temporary, target)
            except BaseException:
                with contextlib.suppress(OSError):
                    system.rm_file(temporary)
                raise

    def move(self, url: str, target: str) -> None:
        with self._opened(url) as (system, path), self._opened(target) as (_, new_path):
            if url.partition("://")[0] in _ATOMIC_SCHEMES:
                system.cp_file(path, new_path)  # `mv` would take brackets in a name for a pattern
                system.rm_file(path)
            else:
                system.makedirs(new_path.rpartition("/")[0], exist_ok=True)
                system.mv(path, new_path)

    def remove(self, url: str) -> None:
        with self._opened(url) as (system, path), _unless_absent():
            system.rm_file(path)

    @contextlib.contextmanager
    def _opened(self, url: str) -> Iterator[tuple[Any, str]]:
        """The file system, and the path in it."""
        system = None
        try:
            with translated():
                system, path = fsspec.core.url_to_fs(url, **_chain_options(url))
                system.invalidate_cache()  # another process may have written since
                yield system, path
        except Failure as failure:
            if system is not None and (failure.needs_new_credentials or failure.status == 403):
                system.clear_instance_cache()  # or fsspec would keep these credentials for good
            raise


def _chain_options(url: str) -> dict[str, Any]:
    """In `zip://a.mp4::https://host/b.zip` it is fsspec that makes the requests, and not our stores."""
    scheme = url.rpartition("::")[2].partition("://")[0] if "::" in url else ""
    ours: dict[str, object]
    if scheme in ("http", "https"):
        name, ours = "client_kwargs", {"requote_redirect_url": False, "trust_env": True}
    elif scheme in ("s3", "s3a"):
        name, ours = "config_kwargs", {"response_checksum_validation": "when_required"}
    elif scheme in ("gs", "gcs"):
        name, ours = "session_kwargs", {"trust_env": True}
    else:
        return {}
    return {scheme: {name: ours | fsspec.config.conf.get(scheme, {}).get(name, {})}}


@contextlib.contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except Failure:
        raise
    except Exception as error:  # noqa: BLE001 - each store's library has exceptions of its own
        raise _failure_of(error) from None


@contextlib.contextmanager
def _unless_absent() -> Iterator[None]:
    try:
        yield
    except NotADirectoryError:
        pass
    except FileNotFoundError as error:
        if _failure_of(error).status not in (404, 410):
            raise


def _failure_of(error: BaseException) -> Failure:
    """fsspec's libraries raise an OSError from the HTTP error, even FileNotFoundError for a 429."""
    chain = [each for each in (error, error.__cause__) if each is not None]
    for each in (part for link in chain for part in (getattr(link, "response", None), link)):
        if isinstance(each, dict) and (facts := each.get("ResponseMetadata")):  # botocore's
            return refusal(facts["HTTPStatusCode"], facts["HTTPHeaders"], each["Error"].get("Code"))
        codes = (getattr(each, key, 0) for key in ("status", "status_code", "code"))
        if status := next((code for code in codes if type(code) is int and code >= 400), None):
            return refusal(status, getattr(each, "headers", None) or {})
    # The HTTP libraries' errors derive from no built-in one.
    kinds = {kind.__name__ for link in chain for kind in type(link).__mro__}
    if kinds & _BREAKS:
        return Failure(type(chain[-1]).__name__, is_transient=True)
    if isinstance(error, FileNotFoundError):
        return Failure("there is no such object", 404)
    if isinstance(error, FileExistsError):
        return Failure("it exists already", 412)
    if isinstance(error, PermissionError):
        return Failure("access is denied", 403)
    if isinstance(error, NotImplementedError):
        return Failure("the store does not offer that")
    return Failure(type(error).__name__)


def _entry(name: str, info: Mapping[str, Any]) -> Entry:
    mark = next((info[key] for key in _VERSION_KEYS if info.get(key)), "")
    version = str(mark.timestamp() if isinstance(mark, datetime) else mark).strip('"')
    return Entry(name, info.get("size") or 0, version, info["type"] == "directory")
