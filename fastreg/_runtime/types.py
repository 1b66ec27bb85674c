"""Type aliases shared by every layer."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A range of rows or columns, or their indices in rising order.
Selection: TypeAlias = slice | Array
