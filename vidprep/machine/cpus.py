"""How many CPUs this process may use, and how a batch shares them."""

import math
import os
from pathlib import Path

from vidprep.errors import UsageError
from vidprep.machine.cgroups import CGROUPS, MEMBERSHIP, cgroup_limits

# One thread a job gives the most throughput, but each job holds an encoder's lookahead in memory.
_MAX_SINGLE_THREADED_JOBS = 16


def usable_cpus() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = cpu_quota()
    return count if quota is None else max(1, min(count, math.floor(quota + 0.5)))


def cpu_quota(cgroups: Path = CGROUPS, membership: Path = MEMBERSHIP) -> float | None:
    """The tightest limit of this process's control groups, in CPUs."""
    limits = cgroup_limits("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], cgroups, membership)
    return min((allowed / period for allowed, period in limits if allowed > 0), default=None)


def share_cpus(task_count: int, jobs: int | None = None) -> tuple[int, int]:
    """The jobs to run at once, and the threads for each."""
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs={jobs} is not valid", "give 1 or more")
    cpus = usable_cpus()
    jobs = max(1, min(task_count, jobs or min(cpus, max(_MAX_SINGLE_THREADED_JOBS, cpus // 2))))
    return jobs, max(1, cpus // jobs)
