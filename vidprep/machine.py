"""The CPUs and memory that this process may use, within the limits of its Linux control groups."""

import contextlib
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from vidprep.errors import UsageError

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# One thread per job gives the most throughput, but each job holds an encoder's lookahead in memory.
_MAX_SINGLE_THREADED_JOBS = 16


def usable_cpus() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = cpu_quota()
    return count if quota is None else max(1, min(count, math.floor(quota + 0.5)))


def share_cpus(task_count: int, jobs: int | None = None) -> tuple[int, int]:
    """The jobs to run at once, and the threads for each."""
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs={jobs} is not valid", "give 1 or more")
    cpus = usable_cpus()
    jobs = max(1, min(task_count, jobs or min(cpus, max(_MAX_SINGLE_THREADED_JOBS, cpus // 2))))
    return jobs, max(1, cpus // jobs)


def cpu_quota(cgroups: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> float | None:
    """The tightest cgroup limit, in CPUs."""
    limits = _cgroup_limits("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], cgroups, membership)
    return min((allowed / period for allowed, period in limits if allowed > 0), default=None)


def usable_memory_bytes(cgroups: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> int:
    """The physical memory, or the tightest cgroup limit."""
    limits = [each for (each,) in _cgroup_limits("memory", ["memory.limit_in_bytes"], cgroups, membership)]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])


def _cgroup_limits(
    controller: str, version_1_files: Sequence[str], cgroups: Path, membership: Path
) -> Iterator[list[int]]:
    """The numbers in the limit files of this process's cgroup, and of each of its ancestors."""
    with contextlib.suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            top = cgroups / controller if controllers else cgroups
            files = version_1_files if controllers else [f"{controller}.max"]
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                    words = " ".join((top / folder / name).read_text() for name in files).split()
                    if len(words) == len(version_1_files):
                        yield [int(each) for each in words]
