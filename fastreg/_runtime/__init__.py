"""What any numerical program needs of its host: threads, BLAS limits, memory and extras."""

from typing import Any

from numpy.typing import NDArray

from .extras import import_extra
from .limits import require_memory
from .threads import (
    PIECE_WORK,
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

type Array = NDArray[Any]
# A range of rows or columns, or their indices in rising order.
type Selection = slice | Array
