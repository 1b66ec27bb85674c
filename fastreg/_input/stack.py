"""`hstack`: several kinds of X as one."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse

from .frames import index_of, is_default_range, is_frame, require_same_rows, row_labels
from .plink import rows_and_columns


@dataclass(frozen=True, eq=False, repr=False)
class Stack:
    """The `parts` of an X, side by side. `[rows]` selects from each, by position or by mask."""

    parts: tuple[Any, ...]
    ndim: int = field(default=2, init=False)

    @property
    def shape(self) -> tuple[int, int]:
        return self.parts[0].shape[0], sum(part.shape[1] for part in self.parts)

    @property
    def _row_labels(self) -> Any:
        """Of the parts' labels, which agree, the first that do more than count the rows."""
        known = [labels for part in self.parts if (labels := row_labels(part)) is not None]
        return min(known, key=is_default_range, default=None)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Stack:
        rows, columns = rows_and_columns(key, self.shape)
        if not np.array_equal(columns, np.arange(self.shape[1])):
            raise IndexError("Select columns from the parts, before they are stacked.")
        chosen = key if isinstance(key, slice) else rows  # a slice copies nothing
        return Stack(tuple(_rows_of(part, chosen) for part in self.parts))

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("Only fastreg reads a Stack. Convert its `parts` for other libraries.")

    def __repr__(self) -> str:
        parts = ", ".join(f"{type(part).__name__} of {part.shape[1]:,}" for part in self.parts)
        return f"Stack: {len(self):,} rows; columns: {parts}"


def _rows_of(part: Any, rows: Any) -> Any:
    if scipy.sparse.issparse(part):
        return part.tocsr()[rows]
    return part[rows] if index_of(part) is None else part.iloc[rows]


def hstack(parts: Iterable[Any]) -> Stack:
    """Arrays, frames, sparse matrices, memory maps and genotypes side by side, without a copy.

    A vector or Series is one column. Where only some parts name their columns, the others' are
    x[0], x[1] and so on.
    """
    if hasattr(parts, "shape"):
        raise TypeError("hstack takes a list of parts, as in hstack([covariates, genotypes]).")
    given = [_as_part(part, f"parts[{k}]") for k, part in enumerate(parts)]
    if not given:
        raise ValueError("hstack needs at least one part.")
    _require_aligned(given)
    return Stack(tuple(leaf for part in given for leaf in parts_of(part)))


def parts_of(X: Any) -> tuple[Any, ...]:
    if not isinstance(X, Stack):
        return (X,)
    _require_aligned(X.parts)  # a frame may have changed since it was stacked
    return tuple(part for part in X.parts if part.shape[1]) or X.parts[:1]


def _require_aligned(parts: Sequence[Any]) -> None:
    for k, part in enumerate(parts):
        if len(part.shape) != 2:
            raise ValueError(f"parts[{k}] has shape {part.shape}. Pass one row an observation.")
        if part.shape[0] != (n := parts[0].shape[0]):
            raise ValueError(f"parts[{k}] has {part.shape[0]:,} rows, but parts[0] has {n:,}.")
    require_same_rows(**{f"parts[{k}]": part for k, part in enumerate(parts)})


def _as_part(part: Any, name: str) -> Any:
    if is_frame(part):
        return part
    if type(part).__name__ == "Categorical":
        part = sys.modules["pandas"].Series(part)
    if hasattr(part, "to_frame"):
        return part.to_frame(name=name if part.name in (None, "") else part.name)
    part = part if hasattr(part, "shape") else np.asarray(part)
    return part.reshape(-1, 1) if len(part.shape) == 1 else part
