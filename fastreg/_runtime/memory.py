"""Refusing a request that cannot fit, before it allocates."""

import os
import sys

from .cgroups import memory_limits

# Smaller requests are not worth the system calls.
UNCHECKED_BYTES = 1 << 27


def memory_limit() -> float:
    """The machine's memory, or less under a control group's or the process's own limit."""
    if sys.platform == "win32":
        return float("inf")  # it does not overcommit, so NumPy's own MemoryError comes at once
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *memory_limits()]
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(limit)
    return min(limits)


def require_memory(floats: float, what: str, advice: str) -> None:
    """Raise MemoryError unless this many float64 values fit."""
    needed = 8 * floats
    if needed > UNCHECKED_BYTES and needed > (limit := memory_limit()):
        raise MemoryError(
            f"{what} would need {needed / 1e9:,.1f} GB, but this process can use "
            f"{limit / 1e9:,.1f} GB. {advice}"
        )
