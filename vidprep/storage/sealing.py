"""Encrypts a URL's secrets in pickles, which workers must be able to use and checkpoints must not give away.

No pickle holds the key. A run makes one and keeps it in the environment, so every kind of child process
inherits it. Ray's workers are no children, and get it from their cluster's key-value store.
"""

import contextlib
import functools
import hashlib
import hmac
import os
import sys
from typing import NoReturn

from vidprep.errors import UsageError

_VARIABLE = "VIDPREP_PICKLE_KEY"  # keys, with commas between them; the first one seals
_ID_BYTES, _TAG_BYTES = 8, 16
_RAY_NAMESPACE = "vidprep"

_first_keys = os.environ[_VARIABLE] = os.environ.get(_VARIABLE) or os.urandom(32).hex()
_first_process = os.getpid()  # a forked child cannot use its parent's connection to Ray


def seal(text: str) -> bytes:
    """The SIV construction: the text's HMAC is also the nonce of a SHAKE-256 key stream."""
    key, data = _keys()[0], text.encode(errors="surrogatepass")
    tag = hmac.digest(os.fsencode(key), data, "sha256")[:_TAG_BYTES]
    return _id_of(key) + tag + _crypt(key, tag, data)


def unseal(sealed: bytes) -> str | None:
    """None if another run sealed it."""
    if (key := _key_of(sealed)) is None:
        return None
    tag, encrypted = sealed[_ID_BYTES:][:_TAG_BYTES], sealed[_ID_BYTES + _TAG_BYTES :]
    data = _crypt(key, tag, encrypted)
    is_intact = hmac.compare_digest(tag, hmac.digest(os.fsencode(key), data, "sha256")[:_TAG_BYTES])
    return data.decode(errors="surrogatepass") if is_intact else None


def offer_key(sealed: bytes) -> None:
    """To the Ray cluster that this process has joined, if it has."""
    if (node := _ray_node()) and (key := _key_of(sealed)):
        _put_in_ray(node, key)


def fetch_key(sealed: bytes) -> None:
    """From the Ray cluster that this process has joined, if it has, and lacks the key."""
    if (node := _ray_node()) and not _key_of(sealed) and (key := _get_from_ray(node, sealed[:_ID_BYTES])):
        os.environ[_VARIABLE] = ",".join([*_keys(), key])


class _LeftOutError(UsageError, AttributeError):
    """So that `hasattr` works on an `Unavailable`."""


def left_out(url: str) -> UsageError:
    return _LeftOutError(
        "its password or query is not kept in a pickle from another run",
        f"open the URL again; to share pickles, give both runs the same random {_VARIABLE}",
        path=url,
    )


class Unavailable:
    """Stands for what another run pickled and cannot be opened here, so that its checkpoint still loads."""

    path = ""

    def __init__(self, url: str) -> None:
        self.path = str(url)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<unavailable: {self.path}>"

    def _refuse(self, *arguments: object) -> NoReturn:
        raise left_out(self.path)

    __getattr__ = __len__ = __getitem__ = __enter__ = __exit__ = _refuse


def _keys() -> list[str]:
    return (os.environ.get(_VARIABLE) or _first_keys).split(",")


def _key_of(sealed: bytes) -> str | None:
    return next((each for each in _keys() if sealed.startswith(_id_of(each))), None)


@functools.cache
def _id_of(key: str) -> bytes:
    return hashlib.sha256(b"id" + os.fsencode(key)).digest()[:_ID_BYTES]


def _crypt(key: str, nonce: bytes, data: bytes) -> bytes:
    stream = hashlib.shake_256(nonce + os.fsencode(key)).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))


def _ray_node() -> str | None:
    """It differs from one cluster to the next."""
    ray = sys.modules.get("ray")
    with contextlib.suppress(AttributeError):  # while Ray is being imported
        if ray and os.getpid() == _first_process and ray.is_initialized():
            return str(ray.get_runtime_context().get_node_id())
    return None


@functools.cache
def _put_in_ray(node: str, key: str) -> None:
    store = sys.modules["ray"].experimental.internal_kv
    store._internal_kv_put(_id_of(key).hex(), os.fsencode(key), namespace=_RAY_NAMESPACE)


@functools.cache
def _get_from_ray(node: str, key_id: bytes) -> str:
    store = sys.modules["ray"].experimental.internal_kv
    return os.fsdecode(store._internal_kv_get(key_id.hex(), namespace=_RAY_NAMESPACE) or b"")
