"""The Gram matrix of the *active set*: the columns in or near the support, which stand first."""

from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array
from .blas import fortran
from .block import stored_add, stored_dot
from .cholesky import BLOCK_COLUMNS
from .jit import helper, pruned
from .scalars import larger, smaller

# Sparse columns up to this density are chained by row. For a denser one, too many entries meet.
CHAINED_DENSITY = 0.1
# With fewer new columns than this, plain products beat the chains, whose branches mispredict.
CHAINED_COLUMNS = 6
# An entry of a column, and the place of the next in the same row of X; place 0 ends a chain.
LINK = np.dtype([("value", np.float64), ("column", np.uint32), ("next", np.uint32)], align=True)


class SparseScratch(NamedTuple):
    zeros: Array  # this and the next have one value a row, and are left zero
    heads: Array  # where each row's chain starts
    links: Array


@helper
def swap_columns(
    block: Any, columns: Array, gradient: Array, earlier: Array, a: int, b: int
) -> None:
    # Numba would copy the records a byte at a time.
    fortran("dswap", (columns.itemsize // 8, (columns, a), 1, (columns, b), 1))
    gradient[a], gradient[b] = gradient[b], gradient[a]
    earlier[a], earlier[b] = earlier[b], earlier[a]
    if block.rows.size == 0:
        first, second = columns[a].start, columns[b].start
        columns[a].start, columns[b].start = second, first
        fortran("dswap", (block.root.size, (block.values, first), 1, (block.values, second), 1))


@helper
def scattered_products(block: Any, columns: Array, gram: Array, j: int, zeros: Array) -> None:
    """Fill in row j, from a dense copy of its column."""
    values, rows, c = block.values, block.rows, columns[j]
    stored_add(values, rows, c.start, c.length, 1.0, zeros)
    for k in range(j + 1):
        product = stored_dot(values, rows, columns[k].start, columns[k].length, zeros)
        gram[j, k] = product - c.offset * columns[k].offset
    stored_add(values, rows, c.start, c.length, -1.0, zeros)


@helper
def sparse_products(
    block: Any, columns: Array, gram: Array, first: int, stop: int, scratch: Any
) -> int:
    """Fill in some rows from `first` on, and return the next.

    Their columns' entries are chained by the row of X, so that only those in the same row meet.
    """
    values, rows, heads, links = block.values, block.rows, scratch.heads, scratch.links
    used, last, longest = 1, first, CHAINED_DENSITY * heads.size
    while (
        stop - first >= CHAINED_COLUMNS
        and last < stop
        and columns[last].length <= smaller(longest, links.size - used)
    ):
        for entry in range(columns[last].start, columns[last].start + columns[last].length):
            link = links[used]
            link.value, link.column, link.next = values[entry], last, heads[rows[entry]]
            heads[rows[entry]] = used
            used += 1
        last += 1
    if last == first:
        scattered_products(block, columns, gram, first, scratch.zeros)
        return first + 1
    for k in range(last):
        c, products = columns[k], gram[k]
        for j in range(first, last):
            products[j] = -c.offset * columns[j].offset
        for entry in range(np.uint64(c.start), np.uint64(c.start + c.length)):
            at = heads[rows[entry]]
            while at:
                products[links[at].column] += values[entry] * links[at].value
                at = links[at].next
        for j in range(larger(first, k + 1), last):
            gram[j, k] = products[j]
    for j in range(first, last):
        for entry in range(columns[j].start, columns[j].start + columns[j].length):
            heads[rows[entry]] = 0
    return last


@pruned
def grow_gram(
    block: Any,
    rows: Any,
    columns: Array,
    gram: Array,
    old: int,
    new: int,
    known: Array,
    scratch: Any,
) -> None:
    """Add the rows and columns from `old` to `new`. `known` is all of X's Gram matrix, or empty."""
    values, n, stride = block.values, block.root.size, gram.shape[1]
    if known.size:
        for j in range(old, new):
            for k in range(j + 1):
                gram[j, k] = known[columns[j].id, columns[k].id]
    elif rows is None:
        fresh, count, corner = (values, old * n), new - old, (gram, old, 0)
        if count >= BLOCK_COLUMNS:
            fortran("dgemm TN", (new, count, n, 1.0, values, n, fresh, n, 0.0, corner, stride))
        for j in range(old, new if count < BLOCK_COLUMNS else old):
            fortran("dgemv T", (n, j + 1, 1.0, values, n, (values, j * n), 1, 0.0, (gram, j, 0), 1))
    else:
        first = old
        while first < new:
            first = sparse_products(block, columns, gram, first, new, scratch)
    mirror_rows(gram, old, new)


@helper
def mirror_rows(gram: Array, old: int, new: int) -> None:
    for k in range(new):
        for j in range(np.uint64(larger(old, k + 1)), np.uint64(new)):
            gram[k, j] = gram[j, k]


@helper
def replace_row(gram: Array, leaving: int, last: int) -> None:
    """Move the last row and column into the place of one that leaves."""
    for k in range(last):
        gram[leaving, k] = gram[k, leaving] = gram[last, k if k != leaving else last]


@helper
def shortlist(
    columns: Array,
    gradient: Array,
    earlier: Array,
    first: int,
    least_l1: float,
    threshold: float,
    lookahead: float,
    noise: float,
    limit: int,
    chosen: Array,
    excess: Array,
) -> int:
    """List at most `limit` columns from `first` on whose gradient passes `threshold` * l1.

    A non-zero `lookahead` extrapolates each gradient from its `earlier` value.
    """
    count = passing = 0
    for j in range(np.uint64(first), np.uint64(gradient.size)):  # this loop vectorises
        passing += abs(gradient[j] + lookahead * (gradient[j] - earlier[j])) > threshold * least_l1
    for j in range(np.uint64(first), np.uint64(gradient.size if passing else 0)):
        expected = gradient[j] + lookahead * (gradient[j] - earlier[j])
        if abs(expected) <= threshold * least_l1:  # most are far off: spare reading their records
            continue
        c = columns[j]
        over = abs(expected) - threshold * c.l1
        if over > noise * c.norm and (c.upper if expected > 0.0 else c.lower) != 0.0:
            chosen[count], excess[count] = j, over / c.norm
            count += 1
    while count > limit:  # keep those above the mean: cheaper to compile than a sort
        cut, kept = 0.0, 0
        for k in range(count):
            cut += excess[k] / count
        for k in range(count):
            if excess[k] >= cut:
                chosen[kept], excess[kept] = chosen[k], excess[k]
                kept += 1
        count = kept if 0 < kept < count else limit
    return count
