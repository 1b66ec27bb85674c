"""Squared error's refits of the supports whose columns are plainly independent."""

import numpy as np

from ..._designs import ColumnStore
from ..._kernels.active_set import WORK_BUDGET
from ..._kernels.block import COLUMN
from ..._kernels.cholesky import FACTOR
from ..._kernels.gap import GAP_FLOOR
from ..._kernels.refit import Factored, refit_supports
from ..._runtime import Array, checkpoint, factoring, require_memory, split
from ..inner.subproblem import gather
from ..standard_form import StandardForm


def least_squares_on(
    supports: Array, ids: Array, form: StandardForm, store: ColumnStore
) -> tuple[Array, Array, Array]:
    """For each mask over the columns `ids`: coefficients, deviance and gap, or NaN for the last."""
    coefs, results = np.zeros(supports.shape), np.full((len(supports), 2), np.nan)
    sizes, n = supports.sum(axis=1), len(form.root)
    small = (sizes <= form.task.rows.size - form.centered).nonzero()[0]
    if (used := supports[small].any(axis=0).nonzero()[0]).size:
        count, side = len(used), int(sizes[small].max() * 1.1) + 8  # with room for holes
        require_memory(2 * count**2 + side**2, f"Refitting {count:,} columns")
        records = np.zeros(count, COLUMN)
        records["start"], records["length"], records["place"] = n * np.arange(count), n, -1
        sub = gather(form, store, ids[used], records)
        stored, offsets = sub.stored_columns(np.arange(count))
        with factoring(count):
            gram = stored @ stored.T
        gram = gram.toarray(order="C") - np.outer(offsets, offsets) if sub.sparse else gram
        order, indices = np.empty((2, side), np.int64)
        system = Factored(
            records, gram, np.empty((side, side)), order, np.zeros(1, FACTOR), indices
        )
        scratch, work = np.empty((3, max(count, side))), len(sub.block.values) + 10 * side**2
        for part in split(len(small), 1 + int(len(small) * work / WORK_BUDGET)):
            checkpoint()
            some = small[part]
            masks, found = np.ascontiguousarray(supports[some][:, used]), results[some]
            values = np.zeros(masks.shape)
            refit_supports(
                sub.block, sub.rows, system, sub.y, masks, values, found, sub.residual, scratch
            )
            coefs[some[:, None], used], results[some] = values, found
    deviances, gaps = results.T
    floor = GAP_FLOOR * form.residual.dot(form.residual)
    return coefs, deviances, 2 * gaps / np.maximum(deviances, floor or 1.0)
