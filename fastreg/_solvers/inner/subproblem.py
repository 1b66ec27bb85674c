"""A task restricted to its working set: all that an inner solver sees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._designs import Gathered, Store
from ..._kernels import block as block_kernels
from ..._kernels.block import COLUMN, Block
from ..._kernels.gap import rounding_level
from ..._kernels.jit import exposed
from ..._runtime import Array, Selection
from ..standard_form import StandardForm

correlate, subtract = exposed(block_kernels.correlate), exposed(block_kernels.subtract)
_RECORD = f"V{COLUMN.itemsize}"  # as which NumPy copies it whole, and not field by field


@dataclass
class Subproblem:
    block: Block
    columns: Array  # a COLUMN record each
    y: Array
    residual: Array  # like `gradient`, it is the solver's to fill
    gradient: Array
    centered: bool
    gram: Array  # of all of X, or empty
    done: int = 0  # steps of the batch solved so far

    @property
    def sparse(self) -> bool:
        return self.block.rows.size > 0

    @property
    def rows(self) -> Array | None:
        _, rows, root = self.block
        return rows if rows.size or self.y.size > root.size else None

    @property
    def rounding(self) -> float:
        return rounding_level(len(self.residual))

    def penalty(self) -> float:
        """That of the present coefficients, over lam."""
        c = self.columns
        return c["l1"] @ np.abs(c["coef"]) + c["l2"] @ c["coef"] ** 2 / 2

    def move_to(self, coefs: Array) -> None:
        """Set the coefficients, and compute the residual anew.

        Updating it instead would keep the rounding of any large trial step.
        """
        self.columns["coef"], self.residual[:] = coefs, self.y
        self.subtract(coefs, self.residual)

    def subtract(self, steps: Array, vector: Array) -> None:
        subtract(self.block, self.rows, self.columns, len(steps), steps, vector)

    def correlate(self, vector: Array) -> None:
        correlate(self.block, self.rows, self.columns, len(self.gradient), vector, self.gradient)

    def put_first(self, chosen: Array) -> int:
        """Move the records under this mask to the front, over the others, and count them."""
        return put_first(self.columns, chosen)

    def stored_columns(self, which: Array) -> tuple[Any, Array]:
        """These columns as the rows of a dense or sparse array, and their offsets."""
        chosen = copy_records(self.columns, which)
        if not self.sparse:
            return self.block.values.reshape(-1, len(self.block.root))[which], chosen["offset"]
        starts = np.append(0, np.cumsum(chosen["length"]))
        where = np.repeat(chosen["start"] - starts[:-1], chosen["length"]) + np.arange(starts[-1])
        block = Block(self.block.values[where], self.block.rows[where], self.block.root)
        return Gathered(block, starts, chosen["offset"]).matrix()

    def dense_columns(self, which: Array) -> Array:
        """These columns, centred, one a row."""
        stored, offsets = self.stored_columns(which)
        return stored.toarray() - np.outer(offsets, self.block.root) if self.sparse else stored


def gather(form: StandardForm, store: Store, ids: Array, records: Array) -> Subproblem:
    """Copy the working set out of X."""
    (origin, offset, *_), y = form.columns, form.residual
    slots = store.slots(form.columns_of(ids))
    block, starts, offsets = store.local.gather(slots, ids, origin, offset, form.root)
    if starts is not None:
        records["start"], records["length"] = starts[:-1], np.diff(starts)
        records["offset"] = offsets
    if form.outputs > 1:
        records["output"] = np.where(ids < form.n_coefs, ids // form.p, ids - form.n_coefs)
    for start in records["start"][ids >= form.n_coefs] if form.n_intercepts else ():
        block.values[start : start + len(form.root)] = form.root
    residual, gradient = np.empty(len(y)), np.empty(len(ids))
    return Subproblem(block, records, y, residual, gradient, form.centered, form.gram)


def put_first(records: Array, which: Array) -> int:
    """Move these records to the front, over the others, and count them."""
    chosen = records.view(_RECORD)[which]
    records.view(_RECORD)[: len(chosen)] = chosen
    return len(chosen)


def copy_records(columns: Array, which: Selection = slice(None)) -> Array:
    return np.array(columns.view(_RECORD)[which]).view(COLUMN)


def enlarged(array: Array, used: int, length: int) -> Array:
    """A vector or square matrix with room for `length`, and this one's first `used` in it."""
    larger, kept = np.empty((length,) * array.ndim, array.dtype), (slice(used),) * array.ndim
    if used:  # as bytes, because NumPy copies records a field at a time
        larger[kept].view(np.uint8)[:] = array[kept].view(np.uint8)
    return larger


def padded(side: float) -> int:
    """Up to an odd multiple of 8, which keeps a column's entries in different cache sets."""
    return int(side) // 16 * 16 + 24
