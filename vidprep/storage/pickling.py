"""A plain pickle may become a checkpoint, so it leaves a URL's secrets out. Pickles for workers keep them."""

import copyreg
import io
import pickle
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any, NoReturn

from vidprep.errors import UsageError

_reducers: dict[type, Callable[[Any], Any]] = {}


def register(kind: type, reducer: Callable[[Any], Any]) -> None:
    """The reducer keeps the secrets. It replaces `__reduce__` in `dumps` and in multiprocessing."""
    _reducers[kind] = reducer
    ForkingPickler.register(kind, reducer)


def dumps(value: object) -> bytes:
    """With secrets, so only for this run's workers and temporary files.

    ForkingPickler would also turn tensors and sockets into handles, which only work once, on this machine.
    """
    pickler = pickle.Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {**copyreg.dispatch_table, **_reducers}
    pickler.dump(value)
    return file.getvalue()


class LostSecretError(UsageError, AttributeError):
    """An AttributeError too, so that `hasattr` works on an `Unavailable`."""


def lost_secret(url: str) -> LostSecretError:
    return LostSecretError(
        "its password or query was left out when it was pickled",
        "open the URL again; to use it on Ray, pass it as text and open it in the task",
        path=url,
    )


class Unavailable:
    """An object that cannot be opened again without its URL's secrets. Its checkpoint must still load."""

    path = ""

    @classmethod
    def replace(cls, unpickled: Any, url: str) -> None:
        """In place, for `__setstate__`."""
        unpickled.__class__, unpickled.__dict__ = cls, {"path": str(url)}

    def __repr__(self) -> str:
        return f"<unavailable: {self.path}>"

    def __bool__(self) -> bool:
        return True

    def _refuse(self, *arguments: object) -> NoReturn:
        raise lost_secret(self.path)

    __getattr__ = __len__ = __getitem__ = __enter__ = __exit__ = _refuse
