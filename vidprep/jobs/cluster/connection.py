"""Joins a Ray cluster that is running. It never starts one: local workers do that job better."""

import contextlib
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from unittest import mock
from urllib.parse import urlsplit

import ray

from vidprep.errors import UsageError, VidprepError

_PATIENCE_SECONDS = 10
_CLIENT_PORT = 10001
# The client's preface and an empty SETTINGS frame, which a server answers with its own (RFC 9113, 3.4).
_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])

_joined: list[str] = []  # the address that we connected to, while we are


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
        _knock(address)
    _joined.append(address)
    with _notices_on_stderr():
        try:
            _join(address)
            yield
        finally:
            _joined.clear()
            ray.shutdown()


def _notices_on_stderr() -> contextlib.AbstractContextManager[object]:
    """Ray tells of a dead node on stdout, among our results, and has no setting for that."""
    worker = sys.modules.get("ray._private.worker")
    if not (show := getattr(worker, "print_to_stdstream", None)):
        return contextlib.nullcontext()

    def show_as_error(notice: dict[str, object], *more: object, **named: object) -> None:
        show({**notice, "is_err": True}, *more, **named)

    return mock.patch.object(worker, "print_to_stdstream", show_as_error)


def _join(address: str) -> None:
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        # Ray would publish our command line, with any signed URL in it, in its table of jobs.
        with mock.patch("ray._private.utils.get_entrypoint_name", return_value="vidprep", create=True):
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError, ImportError, ray.exceptions.RayError) as error:
        raise ClusterError(
            f"{address}: cannot join the Ray cluster ({' '.join(str(error).split())}); "
            "run vidprep on one of its nodes, with the same Ray and Python"
        ) from error
    finally:
        if on_termination is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination)  # Ray puts its own in place


def _knock(address: str) -> None:
    """Ray itself tries a wrong address for many minutes."""
    try:
        with socket.create_connection(_endpoint(address), _PATIENCE_SECONDS) as connection:
            if "://" in address or os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
                return
            connection.sendall(_HTTP2_GREETING)
            with connection.makefile("rb") as reply:
                if reply.read(4)[3:] == b"\x04":
                    return
        cause = "something else listens there"
    except OSError as error:
        cause = error.strerror or str(error)
    raise ClusterError(
        f"{address}: no Ray cluster answers ({cause}); give the address that `ray start --head` printed"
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
