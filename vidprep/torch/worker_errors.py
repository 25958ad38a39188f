"""Carries an error's fields from a DataLoader worker to the training process.

A worker sends only the error's class and the text of its traceback, and the DataLoader raises
`error_class(text)`. So in a worker each error gets a class of its own, which gives the error back.
"""

import contextlib
import copy
import copyreg
from collections.abc import Iterator

from torch.utils.data import get_worker_info

from vidprep.errors import VidprepError


class _ClassOfOneError(type):
    error: VidprepError

    def __call__(cls, worker_traceback: str) -> VidprepError:
        error = copy.copy(cls.error)
        error.__notes__ = [worker_traceback]
        return error


def _class_of(error: VidprepError) -> _ClassOfOneError:
    base = type(error)
    return _ClassOfOneError(base.__name__, (base,), {"error": error, "__module__": base.__module__})


copyreg.pickle(_ClassOfOneError, lambda cls: (_class_of, (cls.error,)))


@contextlib.contextmanager
def keeping_error_fields() -> Iterator[None]:
    try:
        yield
    except VidprepError as error:
        if get_worker_info() and not isinstance(type(error), _ClassOfOneError):
            error.__class__ = _class_of(copy.copy(error))  # type: ignore[assignment]
        raise
