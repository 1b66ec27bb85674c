"""Squared error's refits of the supports whose columns are independent, or copies of each other."""

import numpy as np
import scipy.sparse

from ..._designs import Design, store_for, tiles
from ..._kernels.active_set import WORK_BUDGET
from ..._kernels.block import COLUMN
from ..._kernels.cholesky import FACTOR, rows_with_holes
from ..._kernels.gap import GAP_FLOOR
from ..._kernels.refit import Factored, refit_supports
from ..._runtime import Array, checkpoint, factoring, require_memory, split
from ..inner.subproblem import Subproblem, gather
from ..standard_form import StandardForm

# Columns whose squared correlation is this near 1 are compared entry by entry.
ALIKE = 1e-10


def least_squares_on(
    supports: Array, ids: Array, weights: Array, form: StandardForm, design: Design
) -> tuple[Array, Array, Array]:
    """For each mask over the columns `ids`: coefficients, deviance and gap, or NaN for the last.

    Copies share their coefficient so that the sum of `weights` times its square is least.
    """
    coefs, results = np.zeros(supports.shape), np.full((len(supports), 2), np.nan)
    small = (supports.sum(axis=1) <= form.task.rows.size - form.centered).nonzero()[0]
    if (used := supports[small].any(axis=0).nonzero()[0]).size:
        masks, (sub, gram) = supports[small][:, used], _with_gram(form, design, ids[used])
        if (copies := _copies(sub, gram)) is None:
            values, results[small] = _solve(sub, gram, masks)
        else:
            originals, multiples = copies
            members = scipy.sparse.csr_array(
                (multiples, (np.arange(len(used)), originals)), gram.shape
            )
            shares = masks * multiples / np.maximum(weights[used], 1e-200)
            totals = shares @ members
            values, results[small] = _solve(sub, gram, totals > 0)
            values = values[:, originals] * (shares / np.where(totals, totals, 1.0)[:, originals])
        coefs[small[:, None], used] = values
    deviances, gaps = results.T
    floor = GAP_FLOOR * form.residual.dot(form.residual)
    return coefs, deviances, 2 * gaps / np.maximum(deviances, floor or 1.0)


def _with_gram(form: StandardForm, design: Design, ids: Array) -> tuple[Subproblem, Array]:
    count, n = len(ids), len(form.root)
    require_memory(4 * count**2, f"Refitting {count:,} columns")
    records = np.zeros(count, COLUMN)
    records["start"], records["length"], records["place"] = n * np.arange(count), n, -1
    (store := store_for(design)).fetch([ids])
    sub = gather(form, store, ids, records)
    if not sub.sparse:
        with factoring(count):
            return sub, (stored := sub.block.values.reshape(count, n)) @ stored.T
    stored, offsets = sub.stored_columns(np.arange(count))
    return sub, (stored @ stored.T).toarray(order="C") - np.outer(offsets, offsets)


def _copies(sub: Subproblem, gram: Array) -> tuple[Array, Array] | None:
    """For each column, the first that it is a multiple of, and that multiple. None if none is."""
    squares, own = gram.diagonal(), np.arange(len(gram))
    originals = (gram**2 >= np.outer((1 - ALIKE) * squares, squares)).argmax(axis=1)
    if not (alike := (originals != own).nonzero()[0]).size:
        return None
    multiples = gram[own, originals] / squares[originals]
    for part in tiles(len(alike), len(sub.y)):
        some = alike[part]
        errors = sub.dense_columns(some) - multiples[some, None] * sub.dense_columns(
            originals[some]
        )
        apart = some[np.sum(errors**2, axis=1) > sub.rounding**2 * squares[some]]
        originals[apart], multiples[apart] = apart, 1.0
    return originals, multiples


def _solve(sub: Subproblem, gram: Array, supports: Array) -> tuple[Array, Array]:
    side = rows_with_holes(int(supports.sum(axis=1).max()))
    order, indices = np.empty((2, side), np.int64)
    system = Factored(
        sub.columns, gram, np.empty((side, side)), order, np.zeros(1, FACTOR), indices
    )
    scratch, work = np.empty((3, max(len(gram), side))), len(sub.block.values) + 10 * side**2
    coefs, results = np.zeros(supports.shape), np.full((len(supports), 2), np.nan)
    for part in split(len(supports), 1 + int(len(supports) * work / WORK_BUDGET)):
        checkpoint()
        arrays = np.ascontiguousarray(supports[part]), coefs[part], results[part]
        with factoring(side):
            refit_supports(sub.block, sub.rows, system, sub.y, *arrays, sub.residual, scratch)
    return coefs, results
