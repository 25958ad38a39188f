import importlib
import os
import signal

import psutil

from tests.cli_runs import is_running, wait_until
from tests.jobs.tasks import act
from vidprep.jobs.pool import run_tasks


def test_each_kind_of_failure_stays_with_its_task():
    outcomes = dict(run_tasks(act, ["crash", "refuse", "bug", "fine"], jobs=1))
    assert "Segmentation fault" in outcomes["crash"].error.cause
    value, error, *rest = outcomes["refuse"]
    assert (value, str(error), *rest) == (None, "no", ("mind this",), False)
    assert "unexpected KeyError" in outcomes["bug"].error.cause
    assert outcomes["fine"].error is None


def test_a_stall_times_out_and_slow_progress_does_not():
    shares = []
    outcomes = dict(run_tasks(act, ["hang", "crawl"], 2, 2.0, lambda task, share: shares.append(share)))
    assert "no progress for 2 s" in outcomes["hang"].error.cause
    assert outcomes["crawl"].error is None
    assert max(shares) > 0.9


def test_workers_get_what_the_caller_changed_since_the_first_batch(tmp_path, monkeypatch):
    list(run_tasks(act, ["fine"], jobs=1))
    (tmp_path / "added_later.py").write_text(
        "import os\ndef state(task, report): return os.getcwd(), os.environ['LATER'], os.umask(0)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LATER", "yes")
    before = os.umask(0o027)
    try:
        ((_, outcome),) = run_tasks(importlib.import_module("added_later").state, [1], jobs=1)
    finally:
        os.umask(before)
    assert outcome.value == (str(tmp_path), "yes", 0o027)


def test_a_batch_outlives_the_fork_server():
    outcomes = run_tasks(act, ["fine", "crash", "last"], jobs=1)
    server = psutil.Process(next(outcomes)[1].value).ppid()
    os.kill(server, signal.SIGKILL)
    wait_until(lambda: not is_running(server))
    rest = dict(outcomes)
    assert "died" in rest["crash"].error.cause
    assert rest["last"].error is None


def test_workers_are_reused_and_leave_nothing_behind():
    list(run_tasks(act, ["fine"], jobs=1))  # the fork server stays
    descriptors = len(os.listdir("/dev/fd"))
    workers = {outcome.value for _, outcome in run_tasks(act, range(300), jobs=2)}
    assert len(workers) == 2
    assert not any(map(is_running, workers))
    assert len(os.listdir("/dev/fd")) == descriptors
