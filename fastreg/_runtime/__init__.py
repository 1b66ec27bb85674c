"""What any numerical program needs of its host: threads, BLAS limits, memory and extras."""

from .extras import import_extra
from .lazy import lazy
from .memory import require_memory
from .threads import (
    announce_compiling,
    checkpoint,
    expect,
    factoring,
    parallel_map,
    parallel_ranges,
    running,
    split,
    thread_count,
)
from .types import Array, Selection
