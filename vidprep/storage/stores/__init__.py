"""One module for each kind of store, and the retry policy that they share."""

import importlib
import math
import os
import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from vidprep.errors import MissingObjectError, OutputError, StorageError, UsageError
from vidprep.storage.locations import with_secrets
from vidprep.storage.stores.base import Failure, Store

_Result = TypeVar("_Result")

_WEB = ("web", "WebStore", "aiohttp", "fsspec aiohttp")
_S3 = ("s3", "S3Store", "s3fs", "s3fs")
_GCS = ("gcs", "GcsStore", "gcsfs", "gcsfs")
#: By scheme: the module, its class, the library that it needs, and what to install for that.
_KINDS = {"http": _WEB, "https": _WEB, "s3": _S3, "s3a": _S3, "gs": _GCS, "gcs": _GCS}
_SETTINGS = (
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_PROFILE",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
)

_TIMEOUT_SECONDS = 30
_RETRIES = 6
_FIRST_WAIT_SECONDS = 0.1
_LONGEST_WAIT_SECONDS = 20


def store_for(url: str) -> Store:
    scheme = url.partition("://")[0]
    if "::" in url and scheme not in _KINDS:  # a chain of fsspec's, and not a key with colons
        scheme = ""
    timeout_seconds = _setting("VIDPREP_TIMEOUT", _TIMEOUT_SECONDS) or _TIMEOUT_SECONDS
    key = (scheme, timeout_seconds, *map(os.environ.get, _SETTINGS))
    with _lock:
        if key not in _stores:
            _stores[key] = _new_store(url, scheme, timeout_seconds)
        return _stores[key]


def request(url: str, action: Callable[[Store, str], _Result], *, is_write: bool = False) -> _Result:
    """Retries transient failures with exponential backoff. `action` gets the URL with its secrets."""
    retries, attempt = _setting("VIDPREP_RETRIES", _RETRIES), 0
    while True:
        try:
            return action(store_for(url), with_secrets(url))
        except Failure as failure:
            if not failure.is_transient or attempt >= retries:
                raise _error(url, failure, attempt + 1, is_write) from None
        # Jitter, so that workers which failed together do not retry together.
        time.sleep(
            min(_FIRST_WAIT_SECONDS * 2 ** min(attempt, 10), _LONGEST_WAIT_SECONDS) * (0.5 + _jitter.random())
        )
        attempt += 1


def _error(url: str, failure: Failure, attempts: int, is_write: bool) -> Exception:
    cause = f"{failure}{f', {attempts} times' * (attempts > 1)}"
    remedy = "check the URL and the server"
    if failure.status in (401, 403):
        remedy = "check the credentials, and that a signature has not expired"
    elif failure.is_transient:
        remedy = "check the server, or raise VIDPREP_RETRIES or VIDPREP_TIMEOUT"
    if is_write:
        return OutputError(f"cannot be written ({cause})", remedy, path=url)
    kind = MissingObjectError if failure.status in (404, 410) else StorageError
    error = kind(f"cannot be fetched ({cause})", remedy, path=url)
    error.status, error.is_outage = failure.status, failure.is_outage
    return error


def _new_store(url: str, scheme: str, timeout_seconds: float) -> Store:
    module, name, library, packages = _KINDS.get(scheme, ("generic", "GenericStore", "fsspec", "fsspec"))
    try:
        fsspec = importlib.import_module("fsspec")
        importlib.import_module(library)
    except ImportError:
        raise UsageError(f"such URLs need {library}", f"run `pip install {packages}`", path=url) from None
    kind: Callable[..., Store] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    if scheme in _KINDS:
        return kind(timeout_seconds)
    try:
        if scheme:
            fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        raise UsageError(f"its store needs another package ({error})", path=url) from None
    except ValueError:
        raise UsageError(f"{scheme}:// is no store that fsspec knows", "check the URL", path=url) from None
    return kind()


def _setting(name: str, default: float) -> float:
    text = os.environ.get(name, "").strip()
    try:
        if 0 <= (value := float(text or default)) < math.inf:
            return value
    except ValueError:
        pass
    raise UsageError(f"{name}={text} is not valid", f"give a number, such as {default}")


def _start_in_this_process() -> None:
    """The parent's connections stay referenced, or collecting them here would close them for it too."""
    global _lock, _stores
    _inherited.append(_stores)
    _lock, _stores = threading.Lock(), {}


_lock = threading.Lock()
_stores: dict[tuple[object, ...], Store] = {}
_inherited: list[object] = []
_jitter = random.SystemRandom()  # leaves the caller's seeded generator alone
os.register_at_fork(after_in_child=_start_in_this_process)
