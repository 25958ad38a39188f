"""Keeps the released name of a keyword argument working after it is renamed."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def renamed(**new_names: str) -> Callable[[Callable[_Parameters, _Result]], Callable[_Parameters, _Result]]:
    """`@renamed(force="overwrite")` also takes `force=`. The signature shows only the new name."""

    def decorate(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
        @functools.wraps(function)
        def call(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
            for old, new in new_names.items():
                if old in keywords and new in keywords:
                    raise TypeError(f"{function.__name__}() got both {new}= and its alias {old}=")
                if old in keywords:
                    keywords[new] = keywords.pop(old)
            return function(*arguments, **keywords)

        vars(call)["aliases"] = new_names
        return call

    return decorate
