"""Runs vidprep as a user does, and watches its processes."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

COMMAND = [sys.executable, "-m", "vidprep"]


def run(*arguments, stdin=b"", **options):
    return subprocess.run(
        [*COMMAND, *map(os.fspath, arguments)], input=stdin, capture_output=True, timeout=600, **options
    )


def json_lines(data):
    return [json.loads(line) for line in data.splitlines()]


def files_in(folder):
    return sorted(str(each.relative_to(folder)) for each in Path(folder).rglob("*") if each.is_file())


def wait_until(condition, seconds=120):
    """The limit only keeps a broken build from hanging."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def descendants(process_id):
    """By process id, the command line of each process under this one."""
    found = {}
    for listing in Path(f"/proc/{process_id}/task").glob("*/children"):
        try:
            for child in map(int, listing.read_text().split()):
                found |= {child: Path(f"/proc/{child}/cmdline").read_bytes(), **descendants(child)}
        except OSError:
            continue
    return found


def is_running(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path
