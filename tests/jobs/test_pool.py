import os

from tests.cli_runs import is_running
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


def test_workers_are_reused_and_leave_nothing_behind():
    descriptors = len(os.listdir("/dev/fd"))
    workers = {outcome.value for _, outcome in run_tasks(act, range(300), jobs=2)}
    assert len(workers) == 2
    assert not any(map(is_running, workers))
    assert len(os.listdir("/dev/fd")) == descriptors
