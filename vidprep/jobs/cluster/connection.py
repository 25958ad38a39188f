"""Joins a Ray cluster that is running. It never starts one: local workers do that job better."""

import contextlib
import logging
import os
import re
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import ray

from vidprep.errors import UsageError, VidprepError, warn
from vidprep.phases import phase
from vidprep.storage.locations import SecretUrl, location_of

_CONNECT_TIMEOUT_SECONDS = 10
_CLIENT_PORT = 10001
# The client's preface and an empty SETTINGS frame, which a server answers with its own (RFC 9113, 3.4).
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])

_joined: list[str] = []  # the address that we connected to, while the connection lasts


class ClusterError(VidprepError):
    """A cluster that cannot be reached, or a node that cannot do the work."""


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[None]:
    """A connection that the caller has made is used, and left open."""
    if ray.is_initialized():
        if address and address not in ("auto", *_joined):
            _require_current(address)
        yield
        return
    address = address or os.environ.get("RAY_ADDRESS")
    if not address or address == "local":
        raise UsageError(
            "--executor ray needs a running cluster",
            "give --address HOST:PORT or auto, or set RAY_ADDRESS. On one machine, leave --executor out",
        )
    if address != "auto":
        _probe(address)
    _warn_of_secrets()
    earlier_threads = set(threading.enumerate())
    try:
        _join(address)
        _joined.append(address)
        with contextlib.redirect_stdout(_Stdout(set(threading.enumerate()) - earlier_threads)):
            yield
    finally:
        _joined.clear()
        with contextlib.redirect_stdout(sys.stderr):  # it flushes the notices that it held back as repeats
            ray.shutdown()


class _Stdout:
    """Ray's threads report a dead node on stdout, among our results. This sends their text to stderr."""

    def __init__(self, ray_threads: set[threading.Thread]) -> None:
        self._ray_threads, self._stdout = ray_threads, sys.stdout

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr if threading.current_thread() in self._ray_threads else self._stdout, name)


def _warn_of_secrets() -> None:
    urls = (location_of(found[0]) for each in sys.argv if (found := re.search(r"\w+://.*", each)))
    if secret := next((each for each in urls if isinstance(each, SecretUrl)), None):
        warn(
            "Ray shows the command line, with this URL's password or query, to everyone who uses the cluster",
            "next time give such URLs in a manifest, or on standard input",
            path=secret,
        )


def _join(address: str) -> None:
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        with phase("Joining the Ray cluster"):
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError, ImportError, ray.exceptions.RayError) as error:
        raise ClusterError(
            f"cannot join the Ray cluster ({' '.join(str(error).split())})",
            "run vidprep on one of its nodes, with the same Ray and Python",
            path=address,
        ) from error
    finally:
        if on_termination is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination)  # Ray installs its own handler


def _probe(address: str) -> None:
    """Ray itself retries a wrong address for many minutes."""
    try:
        with socket.create_connection(_endpoint(address), _CONNECT_TIMEOUT_SECONDS) as connection:
            if "://" in address or os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
                return
            connection.sendall(_HTTP2_PREFACE)
            with connection.makefile("rb") as reply:
                if reply.read(4)[3:] == b"\x04":
                    return
        cause = "something else listens there"
    except OSError as error:
        cause = error.strerror or str(error)
    raise ClusterError(
        f"no Ray cluster answers ({cause})", "give the address that `ray start --head` printed", path=address
    )


def _endpoint(address: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(address if "://" in address else f"//{address}")
        port = parts.port or (_CLIENT_PORT if parts.scheme else None)
        if parts.scheme in ("", "ray") and parts.hostname and port:
            return parts.hostname, port
    raise UsageError(
        f"'{address}' is no Ray address", "give HOST:PORT as `ray start --head` printed it, or auto"
    )


def _require_current(address: str) -> None:
    if "://" in address:  # a client's port says nothing of the cluster's
        return
    current = ray.get_runtime_context().gcs_address
    (host, port), (current_host, current_port) = _endpoint(address), _endpoint(current)
    with contextlib.suppress(OSError):
        if port == current_port and (
            host == current_host or socket.gethostbyname(host) in (current_host, "127.0.0.1")
        ):
            return
    raise UsageError(
        f"this process is connected to the Ray cluster at {current}",
        "leave the address out, or call ray.shutdown() first",
        path=address,
    )
