"""The retry policy that all stores share."""

import math
import os
import random
import time
from collections.abc import Callable
from typing import TypeVar

from vidprep.errors import UsageError, warn
from vidprep.storage.stores.base import Failure

_Result = TypeVar("_Result")

_RETRIES = 6
_THROTTLED_SHARE = 0.25  # of a retry. By default that is six minutes, and quotas often last five.
_FIRST_WAIT_SECONDS = 0.1
_LONGEST_WAIT_SECONDS = 20
_MOST_ASKED_SECONDS = 500  # in all, for one request; after 600 a batch takes its worker for stalled

_jitter = random.SystemRandom()  # leaves the caller's seeded generator alone


def retrying(attempt: Callable[[], _Result]) -> _Result:
    """Retries transient failures with exponential backoff, and no sooner than the server asks.

    Calls can nest, as for the parts of an upload: what an inner one gave up on is not tried again.
    """
    retries_left, asked_seconds, attempts = setting("VIDPREP_RETRIES", _RETRIES), 0.0, 0
    while True:
        try:
            return attempt()
        except Failure as failure:
            if failure.attempts > 1:
                raise
            attempts += 1
            asked_seconds += failure.wait_seconds
            if not failure.is_transient or retries_left <= 0 or asked_seconds > _MOST_ASKED_SECONDS:
                failure.attempts = attempts
                raise
            retries_left -= _THROTTLED_SHARE if failure.is_throttling else 1
            if failure.wait_seconds > _LONGEST_WAIT_SECONDS:
                warn("a store is throttling requests, so they wait for as long as it asks", recurs=True)
            backoff = min(_FIRST_WAIT_SECONDS * 2 ** min(attempts - 1, 10), _LONGEST_WAIT_SECONDS)
            # Jitter, so that workers which failed together do not retry together.
            wait_seconds = failure.wait_seconds + backoff * (0.5 + _jitter.random())
        time.sleep(wait_seconds)


def setting(name: str, default: float) -> float:
    text = os.environ.get(name, "").strip()
    try:
        if 0 <= (value := float(text or default)) < math.inf:
            return value
    except ValueError:
        pass
    raise UsageError(f"{name}={text} is not valid", f"give a number, such as {default}")
