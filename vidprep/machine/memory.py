"""How much memory this process may use."""

import os
from pathlib import Path

from vidprep.machine.cgroups import CGROUPS, MEMBERSHIP, cgroup_limits


def usable_memory_bytes(cgroups: Path = CGROUPS, membership: Path = MEMBERSHIP) -> int:
    """The machine's, or the tightest limit of its control groups."""
    limits = [each for (each,) in cgroup_limits("memory", ["memory.limit_in_bytes"], cgroups, membership)]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])
