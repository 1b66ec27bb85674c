"""The memory and cores that the host allows, also through the control groups of Linux."""

import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# Smaller requests are not worth the system calls.
UNCHECKED_BYTES = 1 << 27
SHORTER_PATH = "Stop the path sooner, with lam_min_ratio or max_nonzero."
MEMBERSHIP, MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limit() -> float:
    """The machine's memory, or less under a control group's or the process's own limit."""
    if sys.platform == "win32":
        return float("inf")  # it does not overcommit, so NumPy's own MemoryError comes at once
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [limit for limit, *_ in _settings("memory", "memory.max", "memory.limit_in_bytes")]
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(limit)
    return min(limits)


def require_memory(floats: float, what: str, advice: str = SHORTER_PATH) -> None:
    """Raise MemoryError unless this many float64 values fit."""
    needed = 8 * floats
    if needed > UNCHECKED_BYTES and needed > (limit := memory_limit()):
        raise MemoryError(
            f"{what} would need {needed / 1e9:,.1f} GB, but this process can use "
            f"{limit / 1e9:,.1f} GB. {advice}"
        )


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="surrogateescape")
    except OSError:
        return ""


def _settings(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for the process's group and each one above it that has a limit.

    Version 2 has one tree, and version 1 a tree for each controller. No limit is "max" or -1.
    """
    for line in _read(MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            tree, group = MOUNT / controller if controllers else MOUNT, PurePosixPath(path[1:])
            for folder in (group, *group.parents):
                words = " ".join(_read(tree / folder / file) for file in files).split()
                if words and all(map(str.isdecimal, words)):
                    yield [int(word) for word in words]


@functools.cache  # every call asks, and reading the files takes as long as a small fit
def core_limits() -> list[int]:
    quotas = _settings("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return [math.ceil(quota / period) for quota, period in quotas]
