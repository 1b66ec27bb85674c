"""The memory of Newton's method on the dual, whose mathematics is in `_kernels.dual`."""

import numpy as np

from ..._kernels import dual
from ..._kernels.active_set import FINISHED, PAUSED, RESUME
from ..._kernels.dual_system import COEFS, DUAL, IMAGE, LAST_SOLVED, STATE, DualSystem
from ..._kernels.gap import Batch, rounding_level
from ..._runtime import Array, checkpoint, factoring
from .subproblem import Subproblem

# A column's proximal term is this share of the others' joint L2 weight. A weaker one converges in
# fewer steps, and costs the Hessian digits.
PROXIMAL = 1e-3
# Columns that join K in one matrix product.
AT_ONCE = 128


class DualNewtonSolver:
    """Keeps K, its factor and the last two dual points from batch to batch."""

    def __init__(self, n: int) -> None:
        self._state = np.zeros(1, STATE)
        self._state["rounding"], self._state["iterations"] = rounding_level(n), n
        self._K, self._upper = np.zeros((n, n)), np.empty((n, n))
        self._vectors, self._joining = np.zeros((IMAGE + 1, n)), np.empty((AT_ONCE, n))

    def solve(self, sub: Subproblem, batch: Batch) -> bool:
        c, products = sub.columns, np.empty((LAST_SOLVED + 1, len(sub.columns)))
        start = products[COEFS] = c["coef"].copy()
        if not self._state["least_l2"].item():
            self._begin(sub, start)
        system = DualSystem(
            self._state,
            c,
            self._K,
            self._upper,
            self._vectors,
            products,
            np.empty(len(c), np.int64),
            self._joining,
        )
        status, first = PAUSED, sub.done
        while status == PAUSED:
            with factoring(5 * len(sub.y) // 2):  # the columns outnumber the rows
                status = dual.solve_batch(sub.block, sub.rows, system, batch, sub.y, first)
            first = RESUME
            checkpoint()
        sub.done = self._state["done"].item()
        if status != FINISHED:  # the dual's steps need not lower the objective
            c["coef"] = products[LAST_SOLVED]
        return status == FINISHED

    def keep(self, sub: Subproblem) -> int:
        return sub.put_first((sub.columns["coef"] != 0) | (sub.columns["place"] >= 0))

    def _begin(self, sub: Subproblem, coefs: Array) -> None:
        c = sub.columns[sub.columns["l2"] > 0]
        curvatures = np.sort(c["norm"] ** 2 / c["l2"]) if len(c) else np.ones(1)
        self._state["least_l2"] = PROXIMAL / (curvatures[len(c) // 2] * len(coefs))
        sub.move_to(coefs)
        self._vectors[DUAL] = sub.residual
