"""One module for each kind of store. This one keeps their clients, and turns failures into errors."""

import importlib
import os
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from vidprep.errors import MissingObjectError, OutputError, StorageError, UsageError
from vidprep.storage.locations import with_secrets
from vidprep.storage.stores.base import Failure, Store
from vidprep.storage.stores.retries import retrying, setting

_Result = TypeVar("_Result")

_WEB = ("web", "WebStore", "aiohttp", "fsspec aiohttp")
_S3 = ("s3", "S3Store", "s3fs", "s3fs")
_GCS = ("gcs", "GcsStore", "gcsfs", "gcsfs")
_HUB = ("hub", "HubStore", "huggingface_hub aiohttp", "huggingface_hub aiohttp")
#: By scheme: the module, its class, the libraries that it needs, and what to install for those.
_KINDS = {"http": _WEB, "https": _WEB, "s3": _S3, "s3a": _S3, "gs": _GCS, "gcs": _GCS, "hf": _HUB}
_SETTINGS = (
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_PROFILE",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "STORAGE_EMULATOR_HOST",
)

_TIMEOUT_SECONDS = 30
_LONGEST_RENEWAL_PAUSE_SECONDS = 60


def store_for(url: str) -> Store:
    scheme = url.partition("://")[0]
    if "::" in url and scheme not in _KINDS:  # a chain of fsspec's, and not a key with colons
        scheme = ""
    timeout_seconds = setting("VIDPREP_TIMEOUT", _TIMEOUT_SECONDS) or _TIMEOUT_SECONDS
    key = (scheme, timeout_seconds, *map(os.environ.get, _SETTINGS))
    with _lock:
        if key not in _stores:
            _stores[key] = _new_store(url, scheme, timeout_seconds)
        return _stores[key]


def request(url: str, action: Callable[[Store, str], _Result], *, is_write: bool = False) -> _Result:
    """Retries as `retrying` does. `action` gets the URL with its secrets."""
    whole = with_secrets(url)

    def attempt(is_renewed: bool = False) -> _Result:
        started = time.monotonic()
        store = store_for(url)
        try:
            return action(store, whole)
        except Failure as failure:
            now = time.monotonic()
            if not failure.needs_new_credentials or now < store.renewable_at:
                raise
            if is_renewed:  # in vain, and a lookup can take seconds, so the next must wait
                store.renewable_at = now + min(10 * (now - started), _LONGEST_RENEWAL_PAUSE_SECONDS)
                raise
            _forget(store)  # clients keep what their first lookup found, even if that was nothing
        return attempt(is_renewed=True)

    try:
        return retrying(attempt)
    except Failure as failure:
        raise _error(url, failure, is_write) from None


def _forget(store: Store) -> None:
    with _lock:
        for key in [key for key, each in _stores.items() if each is store]:
            del _stores[key]


def _error(url: str, failure: Failure, is_write: bool) -> Exception:
    cause = f"{failure}, {failure.attempts} times" if failure.attempts > 1 else str(failure)
    remedy = "check the URL and the server"
    if failure.remedy:
        remedy = failure.remedy
    elif failure.is_throttling:
        remedy = "the store is throttling, so use fewer workers, try later, or raise VIDPREP_RETRIES"
    elif failure.status in (401, 403):
        remedy = "check the credentials and their permissions, and that a signature has not expired"
    elif failure.is_transient:
        remedy = "check the server, or raise VIDPREP_RETRIES or VIDPREP_TIMEOUT"
    if is_write:
        return OutputError(f"cannot be written ({cause})", remedy, path=url)
    kind = MissingObjectError if failure.status in (404, 410) else StorageError
    error = kind(f"cannot be fetched ({cause})", remedy, path=url)
    error.status, error.is_outage = failure.status, failure.is_outage
    return error


def _new_store(url: str, scheme: str, timeout_seconds: float) -> Store:
    module, name, libraries, packages = _KINDS.get(scheme, ("generic", "GenericStore", "fsspec", "fsspec"))
    try:
        fsspec = importlib.import_module("fsspec")
        for library in libraries.split():
            importlib.import_module(library)
    except ImportError:
        cause = f"such URLs need {libraries.replace(' ', ' and ')}"
        raise UsageError(cause, f"run `pip install {packages}`", path=url) from None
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


def _start_in_this_process() -> None:
    """The parent's connections stay referenced, or collecting them here would close them for it too."""
    global _lock, _stores
    _inherited.append(_stores)
    _lock, _stores = threading.Lock(), {}


_lock = threading.Lock()
_stores: dict[tuple[object, ...], Store] = {}
_inherited: list[object] = []
os.register_at_fork(after_in_child=_start_in_this_process)
