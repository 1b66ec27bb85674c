"""The solver of last resort, for columns so nearly dependent that their Gram matrix is singular.

Two timestamps that differ in their tenth digit are such columns. Squaring loses the difference, so
this active-set method takes each Newton step from an SVD of the free columns themselves.
"""

from typing import Any

import numpy as np

from ..._kernels.gap import EPS, GAP_FLOOR
from ..._runtime import Array, checkpoint
from ..linalg import Span
from .stepwise import StepwiseSolver
from .subproblem import Subproblem

# What rounding really adds to the product of a unit column and a unit residual.
ROUNDING = 4 * EPS
# The penalty's slope along dependent columns counts from this share of its whole size on.
NULL_SLOPE = 1e-12
# A column is far larger than the smallest from this ratio of their norms on.
LARGE = 1e5
# The solver gives up past this support, or past this work at one lam: some seconds of SVDs.
LARGEST_SUPPORT, STEP_WORK, OVERHEAD = 1000, 5e9, 1e6


class OrthogonalSolver(StepwiseSolver):
    """Columns enter one at a time, so it suits supports of up to some hundreds."""

    def solve_step(self, sub: Subproblem, step: Any) -> bool:
        c, lam = self.columns, float(step["lam"])
        refused, entering, side = np.zeros(len(c), bool), -1, 0.0
        step["sweeps"], work = 0, 0.0
        while work < STEP_WORK:
            checkpoint()
            signs = np.sign(c["coef"])
            is_free = (signs != 0) & (c["lower"] < c["coef"]) & (c["coef"] < c["upper"])
            if entering >= 0:
                is_free[entering], signs[entering] = True, signs[entering] or side
            free = is_free.nonzero()[0]
            if len(free) > LARGEST_SUPPORT:
                return False
            work += (len(sub.y) + len(free)) * len(free) ** 2 + OVERHEAD
            newton = SvdStep(sub, free, lam * c["l1"][free] * signs[free], lam)
            if entering >= 0 and not (newton.gains * newton.direction * side)[free == entering] > 0:
                refused[entering], entering = True, -1
                continue
            entering = -1
            if not _advance(sub, free, signs[free], newton):
                continue
            step["sweeps"] += 1
            sub.correlate(newton.dual)
            entering, side = _steepest(sub, ~is_free & ~refused, lam, newton.dual)
            if entering < 0 or step["sweeps"] >= step["max_sweeps"]:
                # The dual point meets these conditions by construction, where products only round.
                ideal = newton.slopes + lam * c["l2"][free] * c["coef"][free]
                noise = sub.rounding * c["norm"][free] * np.linalg.norm(newton.dual)
                met = np.abs(sub.gradient[free] - ideal) <= noise
                sub.gradient[free[met]] = ideal[met]
                self.certify(sub, lam, newton.dual)
                # Terms that cancel leave their rounding in the residual.
                blur = (EPS / 4 * (c["norm"] @ np.abs(c["coef"]))) ** 2 / 2
                objective = sub.residual @ sub.residual / 2 + lam * sub.penalty()
                scale = max(objective, GAP_FLOOR * (sub.y @ sub.y))
                self._gap += blur / scale if blur else 0.0
                return True
        return False


class SvdStep:
    """The way to the optimum of the `free` columns, along which the L1 term has these `slopes`."""

    def __init__(self, sub: Subproblem, free: Array, slopes: Array, lam: float) -> None:
        c, n = sub.columns[free], len(sub.y)
        # The L2 term is a least-squares term too, with one more row for each column.
        roots = np.sqrt(lam * c["l2"])
        matrix = np.vstack([sub.dense_columns(free).T, np.diag(roots)[roots > 0]])
        residual = np.append(sub.residual, -(roots * c["coef"])[roots > 0])
        self.slopes, to_coefs = slopes, _separate_large_columns(matrix)
        span, norms, slopes = Span(matrix), np.linalg.norm(matrix, axis=0), slopes @ to_coefs
        pull = slopes @ span.to_coefs
        direction = span.to_coefs @ (residual @ span.basis - pull)
        # The second pass removes the first's rounding.
        self.dual = (span.remove(span.remove(residual)) + span.basis @ pull)[:n]

        # Along dependent columns the fit stays and the penalty falls, until one of them is zero.
        row_space = span.to_coefs * span.strengths * norms[:, None]
        dependent = np.sum(row_space**2, axis=1) < 1 - 1e-10
        null = slopes / norms - row_space @ (slopes / norms @ row_space)
        self.endless = bool(np.linalg.norm(null) > NULL_SLOPE * np.linalg.norm(slopes / norms))
        self.direction = to_coefs @ (-null / norms * dependent if self.endless else direction)
        self.gains = self.endless | (np.abs(to_coefs) @ dependent == 0)  # by each column's move


def _separate_large_columns(matrix: Array) -> Array:
    """Replace the far larger columns by a basis of them, and return the way back to coefficients.

    Their small differences then weigh as much as the small columns that they compete with.
    """
    norms, to_coefs = np.linalg.norm(matrix, axis=0), np.eye(matrix.shape[1])
    large = (norms > LARGE * norms.min(initial=np.inf)).nonzero()[0]
    if len(large) > 1 and len((span := Span(matrix[:, large])).strengths) == len(large):
        matrix[:, large], to_coefs[np.ix_(large, large)] = span.basis, span.to_coefs
    return to_coefs


def _advance(sub: Subproblem, free: Array, signs: Array, newton: SvdStep) -> bool:
    """Take the step as far as the first zero or bound. True if it was taken in full."""
    c, direction, coefs = sub.columns[free], newton.direction, sub.columns["coef"].copy()
    walls = np.where(direction > 0, c["upper"], c["lower"])
    walls[(c["l1"] > 0) & (signs * direction < 0)] = 0.0
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        room = np.where(direction != 0, (walls - c["coef"]) / direction, np.inf)
    length = room.min(initial=np.inf if newton.endless else 1.0)
    if length < np.inf:
        coefs[free] = np.where(room <= length, walls, c["coef"] + length * direction)
        sub.move_to(coefs)
    return length == np.inf or not (room <= length).any()


def _steepest(sub: Subproblem, allowed: Array, lam: float, dual: Array) -> tuple[int, float]:
    """The column that violates its optimality condition most, or -1, and its side."""
    c = sub.columns
    slope, l1 = sub.gradient - lam * c["l2"] * c["coef"], lam * c["l1"]
    up = np.where(c["coef"] < c["upper"], slope - np.where(c["coef"] >= 0, l1, -l1), 0.0)
    down = np.where(c["coef"] > c["lower"], -slope - np.where(c["coef"] <= 0, l1, -l1), 0.0)
    violations = np.maximum(up, down) / c["norm"] * allowed
    worst = int(violations.argmax())
    if violations[worst] <= ROUNDING * np.linalg.norm(dual):
        return -1, 0.0
    return worst, 1.0 if up[worst] > down[worst] else -1.0
