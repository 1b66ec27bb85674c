"""Groups of unknowns: their records, their products with vectors, and which are active.

A group's penalty is lam (|l1 w| + sum l2 w^2 / 2), where l1 w has one entry for each unknown, and
its *norm* is |l1 w|. Several responses share their columns, and a column's unknowns then stand side
by side. Vectors hold n values for each response, one after another.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array
from .blas import fortran
from .block import Block, correlate, subtract
from .few_vectors import add_mixtures, products
from .gram import SparseScratch
from .jit import helper, inlined, pruned
from .scalars import larger, smaller

# A lone unknown is the lasso's: its signed coefficient stands for the norm. A free group has no
# penalty, and a norm of 1.
LONE, PENALISED, FREE = range(3)
# A compliance times its column's square is cut off here, so that matrices keep five digits.
MOST_COMPLIANCE = 1e11


def _record(integers: str, floats: str) -> np.dtype:
    fields = [(name, np.int64) for name in integers.split()]
    return np.dtype(fields + [(name, np.float64) for name in floats.split()], align=True)


ENTRY = _record(
    "",
    "l1 l2 norm inverse_square most_compliance coef trial "  # the square is that of l1
    "expected "  # the gradient at the optimum, by the last Newton step
    "direction "  # coef over the group's norm; where that is 0, the expected way out
    "error "  # the objective's steepest descent
    "rotation "  # the step beside the direction, over the compliance
    "compliance "  # as the model has it
    "search last_error",  # of conjugate gradients; the search is the part beside the direction
)
GROUP = _record(
    "source first stop "  # its place in the working set, and the range of its entries
    "shift kind binds",  # from an entry to its unknown in the working set
    "lower upper norm "
    "l2 "  # the L2 weight of that norm; 0 for a lone unknown
    "pull "  # the part of the gradient along the direction that the penalty holds
    "change target search",  # the norm's step, and where that ends without rounding
)
STATE = _record(
    "responses n_groups n_columns n_free "  # the unpenalised groups stand first
    "modelled n_gram side by_rows "  # the model's groups, the Gram matrix's rows, and the factor
    "units gram_side "  # the room that a model lacks
    "done turns refreshes stalls "  # steps of the batch; the others are at this lam
    "has_dual exact must_stop uses_cg refactors",
    "lam earlier_lam rounding noise curvature "
    "empty_objective deviance penalty objective least_objective "
    "scale "  # of the gap
    "error estimated_gap least_error last_error "
    "slope patience "  # of conjugate gradients: the last one, and the steps that they may need
    "waste work",  # what the model has cost beside a fresh one; inf if it misled
)


class WorkingGroups(NamedTuple):
    """The working set, with each group's unknowns together."""

    block: Block
    columns: Array
    unknowns: Array  # COLUMN records too; `checked` is the coefficient at the lam before
    starts: Array  # of the groups among them
    gradient: Array
    summaries: Array  # each group as one COLUMN record; `place` is that among the active groups
    lengths: Array  # of the groups' gradients, over l1
    excess: Array


class ActiveGroups(NamedTuple):
    """A copy of the groups in or near the support, in the order in which they joined."""

    state: Array
    block: Block
    columns: Array
    groups: Array
    entries: Array
    gradient: Array  # this and the next two have one value an entry
    steps: Array
    scratch: Array
    residual: Array
    dual: Array
    move: Array  # minus the product of the columns and `steps`
    gram: Array
    known: Array
    sparse_scratch: SparseScratch  # also for dense columns, so that both share compiled helpers


@inlined
def axis_of(entry: Any, compliance: float, lam: float) -> float:
    """An entry's step when its group's norm takes a step of 1, and its gradient stays."""
    return (1.0 - compliance * lam * entry.l2) * entry.direction


@inlined
def compliance_of(entry: Any, of_group: float) -> float:
    """The inverse of the penalty's curvature beside the direction, given `group_compliance`."""
    return smaller(entry.most_compliance, of_group * entry.inverse_square)


@inlined
def group_compliance(group: Any, norm: float, lam: float) -> float:
    """That of an unknown whose l1 is 1."""
    if group.kind != PENALISED:
        return 0.0 if group.kind == LONE else np.inf
    return norm / (lam * (1.0 + norm * group.l2))


@pruned
def correlate_all(
    block: Any, rows: Any, columns: Array, count: int, vectors: Array, active: Any, out: Array
) -> None:
    n, width = block.root.size, active.state[0].responses
    active.state[0].work += width * count * block.values.size / larger(columns.size, 1)
    if rows is None:
        products(block.values, n, n, count, vectors, width, out)
        return
    for k in range(width):
        correlate(block, rows, columns, count, vectors[k * n :], active.scratch)
        fortran("dcopy", (count, active.scratch, 1, (out, k), width))


@pruned
def find_move(active: Any, rows: Any, count: int, move: Array) -> None:
    """From the steps of the first `count` columns."""
    block, n, width = active.block, active.block.root.size, active.state[0].responses
    for cell in range(active.move.size):
        move[cell] = 0.0
    if rows is None:
        add_mixtures(block.values, n, n, count, active.steps, width, -1.0, move)
        return
    for k in range(width):
        fortran("dcopy", (count, (active.steps, k), width, active.scratch, 1))
        subtract(block, rows, active.columns, count, active.scratch, move[k * n :])


@helper
def activate(working: Any, active: Any, source: int) -> None:
    state, n, words = active.state[0], active.block.root.size, active.columns.itemsize // 8
    first, stop, width = working.starts[source], working.starts[source + 1], state.responses
    group, leader = active.groups[state.n_groups], working.unknowns[first]
    group.source, group.first = source, state.n_columns * width
    group.stop, group.shift, group.search = group.first + stop - first, first - group.first, 0.0
    group.kind = LONE if stop - first == 1 else PENALISED if leader.l1 > 0.0 else FREE
    group.lower, group.upper = 0.0 if group.kind == PENALISED else leader.lower, leader.upper
    group.l2 = leader.l2 / (leader.l1 * leader.l1) if group.kind == PENALISED else 0.0
    for k in range(first, stop):
        c, entry = working.unknowns[k], active.entries[group.first + k - first]
        entry.l1, entry.l2, entry.norm, entry.coef = c.l1, c.l2, c.norm, c.coef
        entry.inverse_square = 1.0 / (c.l1 * c.l1) if c.l1 else 1.0
        entry.most_compliance = MOST_COMPLIANCE / (c.norm * c.norm)
        entry.expected = working.gradient[k]
        entry.compliance = entry.search = entry.last_error = 0.0
    for j in range(first // width, stop // width):
        place = state.n_columns
        fortran("dcopy", (words, (working.columns, j), 1, (active.columns, place), 1))
        if active.block.rows.size == 0:  # sparse columns stay where they are
            source_values = working.block.values, working.columns[j].start
            fortran("dcopy", (n, source_values, 1, (active.block.values, place * n), 1))
            active.columns[place].start = place * n
        state.n_columns += 1
    working.summaries[source].place = state.n_groups
    state.n_groups += 1


@helper
def activate_support(working: Any, active: Any) -> None:
    """Start again, with the unpenalised groups and then the non-zero ones."""
    state, unknowns, starts = active.state[0], working.unknowns, working.starts
    state.n_groups = state.n_columns = state.n_gram = 0
    state.waste = np.inf
    for source in range(working.summaries.size):
        working.summaries[source].place = -1
        if unknowns[starts[source]].l1 == 0.0:
            activate(working, active, source)
    state.n_free = state.n_groups
    for source in range(working.summaries.size):
        for k in range(starts[source], starts[source + 1]):
            if unknowns[k].coef != 0.0 and working.summaries[source].place < 0:
                activate(working, active, source)


@helper
def activate_violators(working: Any, active: Any, threshold: float, ahead: float) -> int:
    """Add the groups whose gradient, extrapolated by `ahead`, passes the threshold the most."""
    excess, limit, cut = working.excess, 16 + active.state[0].n_groups // 2, 0.0
    for source in range(excess.size):
        c, length = working.summaries[source], working.lengths[source]
        expected = length + ahead * (length - c.checked) if ahead else length
        is_open = c.place < 0 and (c.upper if expected > 0.0 else c.lower) != 0.0
        excess[source] = abs(expected) / c.l1 - threshold if is_open else 0.0
    while True:  # keep those above the mean: cheaper to compile than a sort
        total, count, top = 0.0, 0, 0.0
        for source in range(excess.size):
            if excess[source] > cut:
                total, count, top = total + excess[source], count + 1, larger(top, excess[source])
        if count <= limit or not cut < total / count < top:
            break
        cut = total / count
    for source in range(excess.size):
        if excess[source] > cut:
            activate(working, active, source)
            for k in range(working.starts[source], working.starts[source + 1]):
                working.unknowns[k].checked = 0.0
    return count


@helper
def store_coefs(working: Any, active: Any) -> int:
    """Copy them to the working set, and count the non-zero ones."""
    count = 0
    for g in range(active.state[0].n_groups):
        group = active.groups[g]
        for k in range(group.first, group.stop):
            working.unknowns[group.shift + k].coef = active.entries[k].coef
            count += active.entries[k].coef != 0.0
    return count
