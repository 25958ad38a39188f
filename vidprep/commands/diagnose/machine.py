"""What about this machine limits a loader."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

import psutil

from vidprep.machine import cpu_quota, usable_memory_bytes
from vidprep.media import resample
from vidprep.storage.locations import is_url, is_web_url

_NETWORK_KINDS = (
    "nfs",
    "cifs",
    "smb",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "gluster",
    "weka",
    "9p",
    "virtiofs",
    "fuse.",
)


def spare_memory_bytes() -> float:
    """Half of what is free, within a container's limit."""
    free: int = psutil.virtual_memory().available
    return min(free, usable_memory_bytes()) / 2


def shared_memory_bytes() -> float:
    return shutil.disk_usage("/dev/shm").free if os.path.isdir("/dev/shm") else float("inf")


def network_store(path: str, mounts: Iterable[tuple[str, str]] | None = None) -> str | None:
    """What kind of remote store holds the file, if one does. `mounts` are folders with their types."""
    if is_url(path):
        return "a web server" if is_web_url(path) else f"an object store ({path.partition('://')[0]})"
    if mounts is None:
        mounts = [(each.mountpoint, each.fstype) for each in psutil.disk_partitions(all=True)]
    real = Path(os.path.realpath(path))
    holders = [
        (len(folder), place, kind)
        for place, (folder, kind) in enumerate(mounts)
        if real.is_relative_to(folder)
    ]
    kind = max(holders, default=(0, 0, ""))[2]
    return f"a network file system ({kind})" if kind.startswith(_NETWORK_KINDS) else None


def quota_note(quota: float | None = None) -> list[str]:
    quota, cores = quota or cpu_quota(), os.cpu_count() or 1
    if quota is None or quota >= cores:
        return []
    return [f"A quota allows {quota:g} of this machine's {cores} CPUs; more busy workers are throttled."]


def extension_note() -> list[str]:
    if resample.KERNELS:
        return []
    return [
        "vidprep was installed without its C extension, so cropping and resizing are slower. Install a C "
        "compiler and Python's headers (on Debian, gcc and python3-dev), and repeat the `pip install` with "
        "--force-reinstall --no-deps --no-cache-dir."
    ]
