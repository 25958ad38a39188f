import itertools
import os
import signal
import subprocess
import sys
import types

import pytest

import vidprep
from tests.cli_runs import descendants, json_lines, run, wait_until
from vidprep import api
from vidprep.commands.diagnose.job import judge
from vidprep.commands.diagnose.result import WatchedJob


@pytest.mark.parametrize(
    ("cpus", "workers", "gpu", "decoder", "bottleneck", "words"),
    [
        (0.98, 0.9, (0.9, 0.95), None, "none", "No bottleneck"),
        (0.98, 0.5, (0.5, 0.6), None, "decode", "CPU-bound"),
        (0.1, 0.97, (0, 1), None, "decode", "each worker 97%"),
        (0.1, 0.2, (0, 1, 0, 0.9), None, "io", "Storage-bound"),
        (0.1, 0.2, (0, 1, 0, 0.9), 0.95, "decode", "NVDEC"),
        (0.1, 0.2, (0.4, 0.45), None, "none", "probably not the cause"),
        (0.98, None, (), None, "decode", "without a GPU"),
        (0.12, None, (0.4, 0.45), None, "decode", "no workers"),
    ],
)
def test_the_rules(cpus, workers, gpu, decoder, bottleneck, words):
    found = judge(WatchedJob(1, 4 * bool(workers), 8, cpus, workers, 0, gpu, decoder))
    assert found[0] == bottleneck
    assert words in found[1]


@pytest.fixture
def job():
    """It sleeps, beside one child that works and one that sleeps."""
    code = "import os, time\nif not os.fork():\n    while True: pass\nos.fork()\ntime.sleep(600)"
    with subprocess.Popen([sys.executable, "-c", code], start_new_session=True) as process:
        wait_until(lambda: len(descendants(process.pid)) == 2)
        yield process.pid
        os.killpg(process.pid, signal.SIGKILL)


def test_a_real_job_is_watched_without_a_gpu(job):
    (found,) = json_lines(run("diagnose", "--pid", str(job), "--seconds", "0.3", "--json").stdout)
    assert (found["job"]["pid"], found["job"]["workers"], found["stages"]) == (job, 1, {})
    assert found["job"]["worker_share"] >= found["job"]["cpu_share"] > 0


def test_only_the_jobs_own_board_is_read(job, monkeypatch):
    """With a stand-in for NVML."""
    busy = {"other": itertools.repeat(100), "own": itertools.cycle((0, 60))}
    nvml = types.SimpleNamespace(
        NVMLError=KeyError,
        nvmlInit=list,
        nvmlShutdown=list,
        nvmlDeviceGetCount=lambda: 2,
        nvmlDeviceGetHandleByIndex=list(busy).__getitem__,
        nvmlDeviceGetComputeRunningProcesses=lambda board: [
            types.SimpleNamespace(pid=job * (board == "own"))
        ],
        nvmlDeviceGetUtilizationRates=lambda board: types.SimpleNamespace(gpu=next(busy[board])),
        nvmlDeviceGetDecoderUtilization=lambda board: [0, 167000],
    )
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    watched = api.diagnose(pid=job, seconds=0.1, gpu="none").job
    assert (set(watched.gpu_shares), watched.decoder_share) == ({0, 0.6}, None)


def test_a_process_that_is_not_there():
    with pytest.raises(vidprep.UsageError, match="no such process"):
        api.diagnose(pid=2**22 + 1, gpu="none")


def test_a_job_that_ends_while_watched_gets_no_verdict():
    with subprocess.Popen(["sleep", "0.3"]) as process, pytest.raises(vidprep.UsageError, match="has ended"):
        api.diagnose(pid=process.pid, seconds=10, gpu="none")
