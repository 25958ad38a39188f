"""Tasks whose process dies at a video called `c.mp4`, as it would if a decoder crashed."""

import os

from vidprep.commands.pack import contents
from vidprep.commands.pack import task as one


def pack_shard(task, report):
    if any(each.name.endswith("c.mp4") and each.place not in task.refused for each in task.items):
        os._exit(9)
    return one.pack_shard(task, report)


def measure(task, report):
    if task[0].name.endswith("c.mp4"):
        os._exit(9)
    return contents.measure(task, report)
