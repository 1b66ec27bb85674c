"""Whether the unpenalised columns have a finite optimum.

They have none if some direction lowers a mean whose y is zero, and makes no row's fit worse. A
*margin* is how far a direction lowers such a mean's predictor, beside that of the row's own class.
Every fit runs along such a direction, so only the means that a fit has driven near zero can have a
positive margin, and a linear program decides on those. In a Cox model, a margin is how far an event
rises above a row that is at risk at its time.
"""

from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
lazy from scipy.optimize import linprog

from ..._kernels.cox import CoxPoint
from ..._kernels.likelihood import BINOMIAL, POISSON, LossPoint
from ..._kernels.losses import Point
from ..._model import Problem, RiskSets
from ..._runtime import Array, checkpoint
from ...exceptions import _NoOptimum
from ..standard_form import StandardForm
from .subproblem import Subproblem

# A mean has vanished under this share of the mean of y.
VANISHED = 1e-6
# A margin counts as zero under this share of the direction's other margins.
LEVEL = 1e-6
# Only unit directions whose level margins are under this are candidates.
WEAK = 1e-5
# Huge means make all margins small. Those of a unit direction count down to the first, and are
# known to the second.
FAINTEST, ROUNDING = 1e-9, 1e-14
# An event may be drawing away from a row once its predictor is higher by this.
APART = 1.0
# A direction that still has wrong pairs after so many rounds has them by rounding.
CUTTING_ROUNDS = 100
FEW_COLUMNS, NAMED = 1000, 5


def require_finite_optimum(
    problem: Problem, form: StandardForm, sub: Subproblem, point: Point
) -> None:
    # Bounds can hold a column of such a direction at zero, while the others go as far as rounding.
    few = bool(form.bounds) and len(sub.columns) <= FEW_COLUMNS
    used = np.flatnonzero((sub.columns["coef"] != 0) | few)
    if isinstance(point, CoxPoint):
        direction, what = _monotone_direction(form, sub, point, used), "events from survivors"
    else:
        margins = _margins(form, sub, point, used)
        direction = None if margins is None else _direction(*margins, sub.columns[used])
        what = "the counts of 0" if point.state["family"].item() == POISSON else "the classes"
    if direction is None:
        return
    ranked = np.argsort(-np.abs(direction))[: np.sum(np.abs(direction) > 1e-6)]
    ids, names = sub.columns["id"][used[ranked]], problem.names
    columns = dict.fromkeys((ids[ids < form.n_coefs] % problem.design.shape[1]).tolist())
    labels = [j if names is None else names[j] for j in columns if j < problem.width]
    shown = ", ".join(map(repr, labels[:NAMED])) + f" and {len(labels) - NAMED:,} more" * (
        len(labels) > NAMED
    )
    where = "" if form.task.rows is form.task.loss.rows else " in a fold's training part"
    cause = f"column{'s' * (len(labels) > 1)} {shown} can separate {what}{where}, wholly or in part"
    error = _NoOptimum(
        f"There is no finite optimum: without a penalty, {cause}. "
        "Use a lam and a penalty_factor above 0."
    )
    error.cause = cause
    raise error


def _margins(
    form: StandardForm, sub: Subproblem, point: LossPoint, used: Array
) -> tuple[list[Any], list[Any]] | None:
    """Matrices that give the margins of the vanished means, and those that must be zero."""
    family, live, outputs = point.state["family"].item(), form.root > 0, sub.columns["output"][used]
    Y, means = point.y.reshape(form.outputs, -1), point.mean.reshape(form.outputs, -1)
    if family == BINOMIAL:  # a first class of its own, which has no coefficients
        Y, means, outputs = np.vstack([1 - Y, Y]), np.vstack([point.complement, means]), outputs + 1
    vanished = live & (Y == 0) & (means < VANISHED * (Y @ form.root**2)[:, None])
    if not (vanished.any() and used.size):
        return None
    own = np.full(len(live), -1) if family == POISSON else Y.argmax(axis=0)
    rows, growing, level = _unit_rows(sub, point, used), [], []
    for c in np.unique(own):
        for k in set(range(len(Y))) - {c}:
            signs = (outputs == c) * 1.0 - (outputs == k)
            growing.append(rows[(own == c) & vanished[k]] * signs)
            level.append(rows[(own == c) & live & ~vanished[k]] * signs)
    return growing, level


def _unit_rows(sub: Subproblem, point: Point, used: Array) -> Any:
    """The rows of X on these columns, in units of their norms."""
    rows = sub.stored_columns(used)[0].T * point.inverse_root[:, None] / sub.columns["norm"][used]
    return rows.tocsr() if sub.sparse else rows


def _monotone_direction(
    form: StandardForm, sub: Subproblem, point: CoxPoint, used: Array
) -> Array | None:
    """There are too many pairs of an event and a row at risk to check them all.

    So each row starts with its lowest and highest event. Pairs that a direction gets wrong are
    added, until it gets none wrong or there is none.
    """
    if not used.size:
        return None
    sets, rows = form.task.loss.risk_sets(form.task.rows), _unit_rows(sub, point, used)
    events, others = np.hstack([_lowest_events(sets, sign * point.predictors) for sign in (1, -1)])
    apart = point.predictors[events] - point.predictors[others] > APART
    if not apart.any():
        return None
    tied = rows[sets.rows[sets.failing]] - rows[sets.leaders[sets.end[sets.failing]]]
    margins = rows[events] - rows[others]
    growing, level = [margins[apart]], [margins[~apart], tied[np.abs(tied).sum(axis=1) > 0]]
    for _ in range(CUTTING_ROUNDS):
        checkpoint()
        if (direction := _direction(growing, level, sub.columns[used])) is None:
            return None
        events, others = _lowest_events(sets, values := rows @ direction)
        if not (wrong := values[events] - values[others] < -1e-6 * np.ptp(values)).any():
            break
        growing.append(rows[events[wrong]] - rows[others[wrong]])
    return direction


def _lowest_events(sets: RiskSets, values: Array) -> tuple[Array, Array]:
    """For each row that outlives some events: the one with the lowest value, and the row."""
    rows, first, end = (field[sets.first < sets.end] for field in sets[:3])
    lowest, events, levels = sets.leaders, np.empty_like(rows), np.frexp(end - first)[1] - 1

    def lower(one: Array, other: Array) -> Array:
        return np.where(values[one] <= values[other], one, other)

    for level in range(levels.max(initial=-1) + 1):  # `lowest` is over this many sets from each on
        some, length = levels == level, 1 << level
        events[some] = lower(lowest[first[some]], lowest[end[some] - length])
        lowest = lower(lowest[:-length], lowest[length:])
    return events, rows


def _direction(growing: list[Any], level: list[Any], columns: Array) -> Array | None:
    """A direction in units of the columns' norms, with a largest entry of 1, or None."""
    unbounded = np.isinf(np.where(columns["coef"] > 0, columns["upper"], columns["lower"]))
    fit = columns["coef"] * columns["norm"] * unbounded
    if not any(part.shape[0] for part in level) and all((part @ fit > 0).all() for part in growing):
        return fit / np.abs(fit).max()
    basis = _level_directions(growing, level)
    margins = np.vstack([part @ basis for part in growing])
    # Directions in which the columns are dependent on all rows change nothing.
    _, strengths, turn = np.linalg.svd(margins / np.sqrt(len(margins)), full_matrices=False)
    if not (moving := strengths > FAINTEST).any():
        return None
    turn, weakest = turn[moving].T / strengths[moving], strengths[moving][-1]
    rises = np.vstack([basis[columns["lower"] > -np.inf], -basis[columns["upper"] < np.inf]])
    if rises.size:
        turn = np.hstack([turn, scipy.linalg.null_space(turn.T) / weakest])
    total, limits = margins.sum(axis=0) @ turn, np.vstack([margins, weakest * rises]) @ turn
    found = linprog(-total, -limits, np.full(len(limits), ROUNDING / weakest), bounds=(-1, 1))
    if not found.success or -found.fun < 1e-2:  # a true direction gives about 1 or more
        return None
    direction = basis @ (turn @ found.x)
    return direction / np.abs(direction).max()


def _level_directions(growing: list[Any], level: list[Any]) -> Array:
    """An orthonormal basis of the directions whose `level` margins are zero."""
    # A Gram matrix blurs margins under 1e-8, so the weak directions get a second one of their own.
    values, vectors = np.linalg.eigh(_mean_gram(level))
    is_weak = values < WEAK**2
    weak, strong = vectors[:, is_weak], vectors[:, ~is_weak]
    # One step of refinement takes out what the first has mixed in of the strong ones.
    leaks = sum(part.T @ (part @ weak) for part in level) / _count_rows(level)
    weak = weak - strong / values[~is_weak] @ (strong.T @ leaks)
    of_level = _mean_gram([part @ weak for part in level])
    of_growing = _mean_gram([part @ weak for part in growing])
    allowed = LEVEL**2 * (of_growing + WEAK**2 * np.eye(len(of_level)))
    values, vectors = scipy.linalg.eigh(of_level, allowed)
    return np.linalg.qr(weak @ vectors[:, values < 1]).Q


def _mean_gram(parts: list[Any]) -> Array:
    total: Any = sum(part.T @ part for part in parts) / _count_rows(parts)
    return total.toarray() if scipy.sparse.issparse(total) else total


def _count_rows(parts: list[Any]) -> int:
    return max(sum(part.shape[0] for part in parts), 1)
