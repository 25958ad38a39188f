"""What the runner's tests have workers do."""

import ctypes
import os
import signal
import time
import warnings

import psutil

from vidprep.errors import VidprepError, VidprepWarning


def act(task, report):
    if task == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    elif task == "hang":
        ctypes.PyDLL(None).sleep(600)  # with the interpreter locked
    elif task == "crawl":
        for step in range(40):
            report(step / 40)
            time.sleep(0.1)
    elif task == "refuse":
        warnings.warn("mind this", VidprepWarning, stacklevel=1)
        raise VidprepError("no")
    elif task == "bug":
        raise KeyError("oops")
    return os.getpid()


def surroundings(name, report):
    return os.getcwd(), os.environ.get(name)


def kill_actor(tally, report):
    """Does so as often as the file's name says, and notes each attempt in it."""
    with open(tally, "a") as file:
        file.write("x")
    if os.path.getsize(tally) <= int(os.path.basename(tally)):
        fork_server = psutil.Process().parent()
        fork_server.parent().kill()
        time.sleep(600)
    return "done"


def nothing(task, report):
    return task
