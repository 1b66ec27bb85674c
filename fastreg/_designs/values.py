"""Naming the entry of X that made a pass over it fail."""

from typing import Any

import numpy as np

from .._runtime import Array
from .base import Design

# Beyond this, products of squares overflow.
LARGEST_VALUE = 1e75
IF_MISSING = "Fit with missing='mean', or drop the row or column."


def reject_columns(
    design: Design,
    squares: Array,
    names: Array | None,
    columns: Array | None = None,
    weights: Any = 1.0,
) -> None:
    """Raise unless each column's mean square is finite and leaves room to compute."""
    if np.count_nonzero(valid := squares <= LARGEST_VALUE**2) == valid.size:
        return
    column = int(valid.argmin()) % valid.shape[-1]
    column = column if columns is None else int(columns[column])
    values = np.where(weights, design.take(np.array([column]))[0].astype(float), 0.0)
    row = int(np.argmax(np.abs(values)))  # the first NaN, if there is one
    where = f"row {row}, column {column if names is None else repr(names[column])}"
    if np.isfinite(values[row]):
        raise ValueError(f"X has {values[row]:g} at {where}, which is too large. Rescale it.")
    if np.isnan(values[row]):
        raise ValueError(f"X contains NaN (a missing value) at {where}. {IF_MISSING}")
    raise ValueError(f"X contains infinity at {where}. Replace it, or drop the row or column.")


def reject_tiny_columns(mean: Array, deviation: Array, names: Array | None) -> None:
    """Raise if a column's squares underflow: it would pass for a constant."""
    if deviation.min() < 1 / LARGEST_VALUE:
        size = np.abs(mean) + deviation
        if (tiny := (size > 0) & (size < 1 / LARGEST_VALUE)).any():
            column = int(tiny.argmax()) % tiny.shape[-1]
            label = column if names is None else repr(names[column])
            raise ValueError(f"X's column {label} is too small to standardize. Rescale it.")


def require_finite(design: Design, names: Array | None) -> None:
    """Check X with a pass of its own, where no other pass reads all of it."""
    if not design.always_finite:
        n, p = design.shape
        # Zero times a value is zero, unless the value is NaN or infinite.
        zeros = design.products(np.zeros((1, n)), slice(None), np.zeros(p))[0]
        reject_columns(design, zeros, names)
