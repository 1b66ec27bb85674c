"""The limits that a container or a batch scheduler sets through Linux's control groups."""

import functools
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

MEMBERSHIP, MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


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


def memory_limits() -> list[int]:
    return [limit for limit, *_ in _settings("memory", "memory.max", "memory.limit_in_bytes")]


@functools.cache  # every call asks, and reading the files takes as long as a small fit
def core_limits() -> list[int]:
    quotas = _settings("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return [math.ceil(quota / period) for quota, period in quotas]
