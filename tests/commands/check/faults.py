"""Stands in for a decoder that crashes or hangs on some files."""

import os
import signal
import time

from vidprep.commands.check.work import _examine_one


def examine_or_fail(task, report):
    if task.path.endswith("crash.mp4"):
        os.kill(os.getpid(), signal.SIGKILL)
    if task.path.endswith("hang.mp4"):
        time.sleep(600)
    return _examine_one(task, report)
