"""What the tests of outputs in a store share."""

import json

import pytest

from vidprep.errors import VidprepError
from vidprep.jobs import batch
from vidprep.jobs.worker import Outcome, Reporter


class _ThisProcess:
    jobs = threads = 1

    def __init__(self, *arguments, **options):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        pass

    def run(self, function, tasks, on_progress):
        for task in tasks:
            try:
                yield task, Outcome(function(task, Reporter()))
            except VidprepError as error:
                yield task, Outcome(None, error)


def work_in_this_process(monkeypatch: pytest.MonkeyPatch):
    """Starting a worker, and an S3 client in it, takes far longer than these tests' work."""
    monkeypatch.setattr(batch, "open_executor", _ThisProcess)


def rows_in(bucket):
    return [json.loads(line) for line in bucket.get("out/manifest.jsonl").splitlines()]


def bytes_sent(bucket, prefix):
    return sum(each.sent_bytes for each in bucket.requests if each.key.startswith(prefix))


def keys_under(bucket, prefix):
    return [each.removeprefix(prefix) for each in bucket.keys() if each.startswith(prefix)]  # noqa: SIM118
