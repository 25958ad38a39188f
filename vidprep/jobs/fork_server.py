"""Starts workers by forking a process that has done the imports, which take most of a second.

Forking the caller is unsafe if it has threads, and multiprocessing's fork server runs its script again.
"""

import atexit
import contextlib
import importlib
import os
import socket
import sys
import threading
import traceback
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection
from typing import NamedTuple, NoReturn

from vidprep.errors import VidprepError
from vidprep.jobs import worker

_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


class _Inheritance(NamedTuple):
    """What a child would inherit from the caller, which may have changed it since the server started."""

    folder: str
    environment: dict[str, str]
    module_path: list[str]
    umask: int


class ForkServer:
    """The client's end. The server ends when this is closed, as it is however the client ends."""

    def __init__(self, *, from_here: bool = False) -> None:
        self._socket, theirs = socket.socketpair()
        self._connection = Connection(os.dup(self._socket.fileno()))
        self._lock = threading.Lock()
        with theirs:
            self._process_id = os.fork() if from_here else _in_new_interpreter(theirs.fileno())
            if self._process_id == 0:
                self.close()
                serve(theirs.detach())

    @property
    def is_alive(self) -> bool:
        """It only ever answers, so anything to read between requests is its end."""
        with self._lock:
            return not (self._connection.closed or self._connection.poll())

    def start(self, descriptors: Sequence[int], folder: str | None, environment: Mapping[str, str]) -> int:
        """Has a new process call `worker.serve` with the descriptors, and returns its id."""
        os.umask(umask := os.umask(0o077))
        request = _Inheritance(folder or _folder(), {**environment, **_ONE_THREAD}, sys.path, umask)
        if (process_id := self._ask(request, descriptors)) is None:
            raise VidprepError(
                "no worker process could be started", "see whether memory or processes ran out"
            )
        return process_id

    def wait(self, process_id: int) -> int | None:
        """The exit code, as subprocess gives it, or None if the server has died too."""
        return self._ask(process_id)

    def close(self) -> None:
        self._connection.close()
        self._socket.close()

    def stop(self) -> None:
        """Waits for it too, so that `time` counts the workers' CPU."""
        self.close()
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self._process_id, 0)

    def _ask(self, request: object, descriptors: Sequence[int] = ()) -> int | None:
        with self._lock, contextlib.ExitStack() as on_failure, contextlib.suppress(OSError, EOFError):
            on_failure.callback(self.close)  # after Ctrl-C, the next request would get this one's answer
            self._connection.send(request)
            if descriptors:
                socket.send_fds(self._socket, [b"."], descriptors)
            answer = int(self._connection.recv())
            on_failure.pop_all()
            return answer
        return None


_server: ForkServer | None = None


def fork_server() -> ForkServer:
    global _server
    if not (_server and _server.is_alive):
        _server = ForkServer()
    return _server


def fork_server_from_here() -> None:
    """Spares the server its imports. For a program that has started no thread and opened no file yet."""
    global _server
    os.environ.update(_ONE_THREAD)
    _preload()
    _server = ForkServer(from_here=True)


def _forget_server() -> None:
    """A forked caller, such as a DataLoader's worker, must not share its parent's server."""
    global _server
    if _server:
        _server.close()
    _server = None


os.register_at_fork(after_in_child=_forget_server)


@atexit.register
def _stop_server() -> None:
    if _server:
        _server.stop()


def _in_new_interpreter(descriptor: int) -> int:
    os.set_inheritable(descriptor, True)
    program = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as s; s.serve({descriptor})"
    arguments = [sys.executable, "-c", program, *map(str, sys.path)]
    return os.posix_spawn(sys.executable, arguments, os.environ | _ONE_THREAD)


def _folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:  # it was deleted
        return os.sep


def _preload() -> None:
    importlib.import_module("vidprep.api")


def serve(descriptor: int) -> NoReturn:
    """Neither the server nor a worker returns, since their stack may be a copy of the client's."""
    try:
        os.setsid()  # so that Ctrl-C reaches only the client
        _preload()
        with open(os.devnull, "r+b") as nothing:
            os.dup2(nothing.fileno(), 0)
            os.dup2(nothing.fileno(), 1)  # stdout is for the client's results
        _answer(socket.socket(fileno=descriptor), Connection(os.dup(descriptor)))
    except (EOFError, ConnectionError):
        pass
    except Exception:  # noqa: BLE001 - the interpreter would print it, were it left to exit
        traceback.print_exc()
    finally:
        os._exit(1)


def _answer(client: socket.socket, connection: Connection) -> NoReturn:
    while True:
        request = connection.recv()
        if isinstance(request, int):
            connection.send(os.waitstatus_to_exitcode(os.waitpid(request, 0)[1]))
            continue
        descriptors = socket.recv_fds(client, 1, 2)[1]
        if (process_id := os.fork()) == 0:
            client.close()
            connection.close()
            _become_worker(request, *descriptors)
        for each in descriptors:
            os.close(each)
        connection.send(process_id)


def _become_worker(inherited: _Inheritance, orders: int, lifeline: int) -> NoReturn:
    os.setsid()
    if inherited.folder != _folder():  # under sudo, a process can be in a folder that it may not enter
        os.chdir(inherited.folder)
    os.umask(inherited.umask)
    os.environ.clear()
    os.environ.update(inherited.environment)
    sys.path[:] = inherited.module_path
    sys.path_importer_cache.clear()
    worker.serve(Connection(orders), lifeline)
