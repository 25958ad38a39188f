"""The limits that containers and schedulers set through Linux's control groups."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cgroup_limits(
    controller: str, version_1_files: Sequence[str], cgroups: Path, membership: Path
) -> Iterator[list[int]]:
    """The numbers in the files of each group that holds this process, however far up."""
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
