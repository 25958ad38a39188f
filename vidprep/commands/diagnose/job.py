"""Watches a running job and its workers, and judges what it waits for."""

import contextlib
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import psutil

from vidprep.commands.diagnose.result import Bottleneck, WatchedJob
from vidprep.errors import DeviceError, UsageError
from vidprep.machine import usable_cpus

_INTERVAL_SECONDS = 0.1
_FED_GPU, _FULL, _IDLE, _UNEVEN = 0.8, 0.85, 0.5, 0.15
_HELPER_SHARE = 0.02  # a child that uses less is a helper, such as a logger, and no worker

Reading = tuple[float, float]  # the shares of the GPU, and of its decoders


def watch(pid: int, seconds: float, notes: list[str]) -> WatchedJob:
    try:
        top = psutil.Process(pid)
        cpus = min(usable_cpus(), len(top.cpu_affinity())) if hasattr(top, "cpu_affinity") else usable_cpus()
        family = {each.pid for each in (top, *top.children(recursive=True))}
        first: dict[int, float] = {}
        last: dict[int, float] = {}
        states: list[bool] = []
        readings: list[Reading] = []
        times: list[float] = []
        with _gpu_meter(family, notes) as meter:
            while len(times) < 2 or times[-1] - times[0] < seconds:
                if top.status() == psutil.STATUS_ZOMBIE:  # ended, but not yet reaped
                    raise psutil.NoSuchProcess(pid)
                times.append(time.monotonic())
                is_start = not last
                for each in (top, *top.children(recursive=True)):
                    with contextlib.suppress(psutil.NoSuchProcess):  # workers come and go between epochs
                        last[each.pid] = sum(each.cpu_times()[:2])
                        first.setdefault(each.pid, last[each.pid] if is_start else 0)
                        states.append(each.status() == psutil.STATUS_DISK_SLEEP)
                readings += [meter()] if meter else []
                time.sleep(_INTERVAL_SECONDS)
    except (psutil.NoSuchProcess, ValueError):
        raise UsageError(
            f"--pid {pid}: there is no such process, or it has ended", "check with `ps`"
        ) from None
    except psutil.AccessDenied:
        raise UsageError(f"--pid {pid}: it may not be watched", "run this as the job's user") from None
    shares = {each: (last[each] - first[each]) / (times[-1] - times[0]) for each in last}
    workers = [share for each, share in shares.items() if each != pid and share > _HELPER_SHARE]
    decoder = statistics.fmean([each[1] for each in readings] or [0])
    return WatchedJob(
        pid=pid,
        workers=len(workers),
        cpus=cpus,
        cpu_share=min(1.0, sum(shares.values()) / cpus),
        worker_share=min(1.0, statistics.fmean(workers)) if workers else None,
        blocked_share=statistics.fmean(states),
        gpu_shares=tuple(each[0] for each in readings),
        decoder_share=decoder or None,  # it is always 0 while the CPU decodes
    )


def judge(job: WatchedJob) -> tuple[Bottleneck, str]:
    cpus = f"its {job.cpus} CPUs are {job.cpu_share:.0%} busy"
    are_workers_full = (job.worker_share or 0) >= _FULL
    is_alone_and_full = not job.workers and job.cpu_share * job.cpus >= _FULL
    if job.cpu_share < _FULL and are_workers_full:
        cpus += f", and each worker {job.worker_share:.0%}"
    elif job.cpu_share < _FULL and is_alone_and_full:
        cpus += ", but it has no workers and fills a core"
    is_cpu_full = job.cpu_share >= _FULL or are_workers_full or is_alone_and_full
    if not job.gpu_shares:
        if is_cpu_full:
            return "decode", f"CPU-bound, as far as shows without a GPU: {cpus}."
        if job.blocked_share >= 0.3:
            return (
                "io",
                f"Storage-bound: it waits for a disk {job.blocked_share:.0%} of the time, and {cpus}.",
            )
        return "none", f"No sign of a bottleneck, but there is no GPU to watch: {cpus}."
    mean = statistics.fmean(job.gpu_shares)
    gpu = f"the GPU is {mean:.0%} busy"
    if mean >= _FED_GPU:
        return "none", f"No bottleneck: {gpu}."
    if (job.decoder_share or 0) >= _FULL:
        return "decode", f"Bound by NVDEC: {gpu}, and its decoders {job.decoder_share:.0%}."
    if is_cpu_full:
        return "decode", f"CPU-bound: {gpu}, and {cpus}."
    if job.cpu_share < _IDLE and statistics.pstdev(job.gpu_shares) > _UNEVEN:
        return "io", f"Storage-bound: {gpu}, in bursts, and {cpus}."
    return "none", f"The data is probably not the cause: {gpu}, while {cpus}. Look at the training step."


@contextlib.contextmanager
def _gpu_meter(pids: set[int], notes: list[str]) -> Iterator[Callable[[], Reading] | None]:
    try:
        import pynvml
    except ImportError:
        notes.append("The GPU was not watched; for that, run `pip install nvidia-ml-py`.")
        yield None
        return
    try:
        pynvml.nvmlInit()
        boards = [pynvml.nvmlDeviceGetHandleByIndex(each) for each in range(pynvml.nvmlDeviceGetCount())]
        users = [{p.pid for p in pynvml.nvmlDeviceGetComputeRunningProcesses(each)} for each in boards]
        # In a container NVML tells the host's process ids, so there any board in use counts.
        own = [each for each, ids in zip(boards, users, strict=True) if ids & pids]
        own = own or [each for each, ids in zip(boards, users, strict=True) if ids] or boards
        pynvml.nvmlDeviceGetUtilizationRates(own[0])  # which MIG slices do not have
    except (pynvml.NVMLError, IndexError) as error:
        notes.append(f"The GPU was not watched ({error}).")
        yield None
        return

    def decoder_share(board: Any) -> float:
        with contextlib.suppress(pynvml.NVMLError):
            return float(pynvml.nvmlDeviceGetDecoderUtilization(board)[0]) / 100
        return 0

    try:
        yield lambda: (
            statistics.fmean(pynvml.nvmlDeviceGetUtilizationRates(each).gpu for each in own) / 100,
            statistics.fmean(map(decoder_share, own)),
        )
    except pynvml.NVMLError as error:
        raise DeviceError(f"the GPU stopped answering ({error})", "check `nvidia-smi`") from None
    finally:
        pynvml.nvmlShutdown()
