"""Any other store that fsspec knows. Each read is followed by a stat, to detect a replaced object."""

import contextlib
import uuid
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import fsspec

from vidprep.storage.stores.base import Entry, Failure, Page, Reply, Store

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
_ATOMIC_SCHEMES = ("gs", "gcs", "az", "abfs", "abfss", "oss", "memory")


class GenericStore(Store):
    def get(self, url: str, start: int, end: int | None) -> Reply:
        with translated():
            system, path = system_of(url)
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
        with translated(), contextlib.suppress(FileNotFoundError):
            system, path = system_of(url)
            entry = _entry("", system.info(path))
            return None if entry.is_folder else entry
        return None

    def list(self, url: str, token: str | None, *, deep: bool, most: int) -> Page:
        with translated(), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            system, path = system_of(url)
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
        with translated():
            system, target = system_of(url)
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
        with translated():
            (system, path), new_path = system_of(url), system_of(target)[1]
            if url.partition("://")[0] in _ATOMIC_SCHEMES:
                system.cp_file(path, new_path)  # `mv` would take brackets in a name for a pattern
                system.rm_file(path)
            else:
                system.makedirs(new_path.rpartition("/")[0], exist_ok=True)
                system.mv(path, new_path)

    def remove(self, url: str) -> None:
        with translated(), contextlib.suppress(FileNotFoundError):
            system, path = system_of(url)
            system.rm_file(path)


def system_of(url: str) -> tuple[Any, str]:
    system, path = fsspec.core.url_to_fs(url)
    system.invalidate_cache()  # another process may have written since
    return system, path


@contextlib.contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except Failure:
        raise
    except FileNotFoundError:
        raise Failure("there is no such object", 404) from None
    except FileExistsError:  # gcsfs's word for a failed precondition
        raise Failure("it exists already", 412) from None
    except PermissionError:
        raise Failure("access is denied", 403) from None
    except NotImplementedError:
        raise Failure("the store does not offer that") from None
    except Exception as error:  # noqa: BLE001 - each store's library has exceptions of its own
        codes = (getattr(error, key, 0) for key in ("status", "code", "status_code"))
        status = next((each for each in codes if type(each) is int and each), None)
        is_transient = isinstance(error, TimeoutError | ConnectionError | EOFError)
        is_transient |= type(error).__module__.startswith("aiohttp") and not status
        raise Failure(
            f"status {status}" if status else type(error).__name__, status, is_transient=is_transient
        ) from None


def _entry(name: str, info: Mapping[str, Any]) -> Entry:
    mark = next((info[key] for key in _VERSION_KEYS if info.get(key)), "")
    version = str(mark.timestamp() if isinstance(mark, datetime) else mark).strip('"')
    return Entry(name, info.get("size") or 0, version, info["type"] == "directory")
