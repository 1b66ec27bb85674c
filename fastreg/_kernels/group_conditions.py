"""How far groups are from their optimality conditions."""

import math
from typing import Any

import numpy as np

from .gap import violation
from .groups import FREE, PENALISED
from .jit import helper
from .scalars import larger, smaller


@helper
def find_direction(active: Any, group: Any, lam: float) -> None:
    """For a penalised group: its norm, pull, directions and errors.

    A zero group goes by its expected gradient, which keeps less of an old model's error.
    """
    entries, gradient, square, length = active.entries, active.gradient, 0.0, 0.0
    first, stop = np.uint64(group.first), np.uint64(group.stop)
    for k in range(first, stop):
        square += entries[k].l1 * entries[k].coef * entries[k].l1 * entries[k].coef
    for k in range(first, first if square else stop):
        e = entries[k]
        e.expected = gradient[k] if active.state[0].uses_cg else e.expected
        length += e.expected * e.expected * e.inverse_square
    group.norm, length = math.sqrt(square), math.sqrt(length)
    group.pull = lam if square else smaller(lam, length)
    inverse = 1.0 / (group.norm or length or 1.0)
    for k in range(first, stop):
        e = entries[k]
        e.direction = inverse * (e.coef if square else e.expected * e.inverse_square)
        e.error = gradient[k] - group.pull * e.l1 * e.l1 * e.direction - lam * e.l2 * e.coef


@helper
def find_errors(working: Any, active: Any, lam: float, size: float) -> int:
    """From the gradient at a residual of this size. Returns the size of the support.

    The state gets the largest relative `error`, and for conjugate gradients a `estimated_gap`.
    """
    state, entries, gradient, support = active.state[0], active.entries, active.gradient, 0
    state.error = worst = slack = by_l2 = unpenalised = 0.0
    for g in range(state.n_groups):
        group = active.groups[g]
        first, stop = np.uint64(group.first), np.uint64(group.stop)
        if group.kind == PENALISED:
            find_direction(active, group, lam)
        elif group.kind == FREE:
            group.norm, group.pull = 1.0, 0.0
            for k in range(first, stop):
                entries[k].direction, entries[k].error = 0.0, gradient[k]
        else:
            e, c = entries[first], working.unknowns[working.starts[group.source]]
            group.norm = c.coef = e.coef
            slope = gradient[first] - lam * e.l2 * e.coef
            kink = math.copysign(lam * e.l1, e.coef) if e.coef else 0.0
            e.error = math.copysign(larger(violation(c, gradient[first], lam), 0.0), slope - kink)
            e.direction, group.pull = 1.0, slope - e.error
        own = along = square = 0.0
        for k in range(first, stop):
            e = entries[k]
            scale = lam * (e.l1 + e.l2 * abs(e.coef)) if e.l1 > 0.0 else 0.01 * size * e.norm
            if abs(e.error) - state.noise * e.norm > own * scale:
                own = (abs(e.error) - state.noise * e.norm) / scale
            support += e.coef != 0.0
            if state.uses_cg and e.l1 > 0.0:
                along += e.error * e.direction
                square += e.error * e.error * e.inverse_square
                by_l2 += e.error * e.error / (2.0 * lam * e.l2 + 1e-300)
        state.error = larger(state.error, own)
        if group.kind == PENALISED:
            outward, norm, angle = along / lam, group.norm, square / (lam * lam)
        else:
            e = entries[first]
            outward, norm, angle = -own if e.error * e.coef < 0.0 else own, abs(e.l1 * e.coef), 0.0
        if entries[first].l1 > 0.0:
            worst, slack = larger(worst, outward + angle), slack + norm * (angle - outward)
        else:
            unpenalised = larger(unpenalised, own * own)
    by_l1 = lam * (worst * state.penalty + slack) + smaller(worst * worst, 1.0) * state.objective
    state.estimated_gap = smaller(by_l1, by_l2) + unpenalised * state.objective
    return support


@helper
def summarise(working: Any) -> float:
    """Describe each group as one column, whose gap is the group's if w and its gradient are
    parallel. Returns what their angles add to it."""
    unknowns, gradient, total = working.unknowns, working.gradient, 0.0
    for source in range(working.summaries.size):
        first, stop = np.uint64(working.starts[source]), np.uint64(working.starts[source + 1])
        summary, c = working.summaries[source], unknowns[first]
        if stop - first == 1:
            summary.coef, summary.l1, summary.l2, summary.norm = c.coef, c.l1, c.l2, c.norm
            summary.lower, summary.upper, working.lengths[source] = (
                c.lower,
                c.upper,
                gradient[first],
            )
            continue
        square = length = reach = 0.0
        for k in range(first, stop):
            c = unknowns[k]
            inverse = 1.0 / (c.l1 or c.norm)
            square += c.l1 * c.coef * c.l1 * c.coef
            length += inverse * gradient[k] * inverse * gradient[k]
            reach += abs(inverse * gradient[k]) * inverse * c.norm
        norm, length = math.sqrt(square), math.sqrt(length)
        summary.coef, summary.norm, working.lengths[source] = norm, reach / (length or 1.0), length
        summary.l1, summary.l2 = (1.0, c.l2 / (c.l1 * c.l1)) if c.l1 else (0.0, 0.0)
        summary.lower, summary.upper = -np.inf, np.inf
        for k in range(first, stop if square and length else first):
            c = unknowns[k]
            apart = gradient[k] * (norm / length) - c.l1 * c.l1 * c.coef
            total += 0.5 * (length / norm) * apart * apart / (c.l1 * c.l1)
    return total
