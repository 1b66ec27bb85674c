"""Newton's method for a likelihood, with each step taken by the least-squares solvers.

It serves the supports that are too large or too nearly dependent for a frozen Hessian. The last
step's dual point, taken back to the likelihood, proves the gap.
"""

from typing import Any

import numpy as np

from ..._kernels.active_set import EXACT_SUPPORT
from ..._kernels.gap import GAP_FLOOR, Batch
from ..._kernels.losses import Point, divergence_of
from ..._kernels.proximal_newton import HALVINGS
from ..._runtime import Array, checkpoint
from ..standard_form import StandardForm
from .choice import InnerSolvers
from .expansions import Expansion, expansion_of
from .loss_point import deviance_at
from .quadratic import Quadratic
from .stepwise import duality_gap, record
from .subproblem import Subproblem

NEWTON_STEPS = 80
# Steps without a lower objective, after which rounding is all that is left.
STALLS = 4
# The share of `tol` that the least-squares problem may take.
INNER_SHARE = 0.7
# After a step that changes no predictor by more than this, the error is about its square.
LAST_STEP = 1e-5


class ReweightingSolver:
    def __init__(self, form: StandardForm, point: Point, inner: InnerSolvers) -> None:
        self._form, self._point, self._inner = form, point, inner
        self._earlier: list[tuple[float, Array, Array]] = []  # the last two lams, ids and coefs

    def solve(self, sub: Subproblem, batch: Batch) -> None:
        expansion = expansion_of(self._form, sub, self._point)
        while sub.done < len(batch.steps):
            step, c = batch.steps[sub.done], sub.columns
            dual, gap = self._solve_step(sub, expansion, step)
            used = c["coef"].nonzero()[0]
            earlier = [old for old in self._earlier if old[0] > step["lam"]]
            self._earlier = [*earlier[-1:], (float(step["lam"]), c["id"][used], c["coef"][used])]
            sub.done += 1
            if not record(batch, sub.done - 1, c, dual, gap, self._point.state["deviance"].item()):
                break

    def _solve_step(self, sub: Subproblem, expansion: Expansion, step: Any) -> tuple[Array, float]:
        lam, tol, point = float(step["lam"]), float(step["tol"]), self._point
        floor = GAP_FLOOR * point.state["empty_objective"].item()
        objective, stalls = self._predict(sub, lam), 0
        for _ in range(NEWTON_STEPS):
            checkpoint()
            model, before, predictors = Quadratic(expansion), objective, point.predictors.copy()
            allowed = INNER_SHARE * tol * max(objective, floor)
            coefs, dual, noise, inner_gap = model.minimise(self._inner, step, allowed)
            objective = self._line_search(sub, lam, coefs, objective)
            gap = max(self._gap(sub, lam, dual, noise), inner_gap / max(objective, floor))
            exact = step["asked"] and objective > floor and np.count_nonzero(coefs) <= EXACT_SUPPORT
            settled = not exact or np.abs(point.predictors - predictors).max() < LAST_STEP
            stalls += objective >= before * (1 - 1e-14)
            if (gap <= tol and settled) or stalls >= STALLS or step["sweeps"] >= step["max_sweeps"]:
                break
        return dual, min(gap, 1.0)

    def _move_to(self, sub: Subproblem, lam: float, coefs: Array) -> float:
        """Returns the objective there."""
        sub.columns["coef"] = coefs
        return deviance_at(self._point, sub, coefs) / 2 + lam * sub.penalty()

    def _predict(self, sub: Subproblem, lam: float) -> float:
        """Go along the line through the last two solutions, as far as that gains."""
        c, last = sub.columns, sub.columns["coef"].copy()
        objective = self._move_to(sub, lam, last)
        if len(self._earlier) < 2 or lam >= self._earlier[1][0]:
            return objective
        (first_lam, ids, values), (last_lam, _, _) = self._earlier
        first = np.zeros(len(self._form.gradient))
        first[ids] = values
        ahead = min(np.log(last_lam / lam) / np.log(first_lam / last_lam), 2.0)
        line = last + ahead * (last - first[c["id"]])
        line = np.clip(line * ((line * last > 0) | (c["l1"] == 0)), c["lower"], c["upper"])
        predicted = self._move_to(sub, lam, line)
        return predicted if predicted <= objective else self._move_to(sub, lam, last)

    def _line_search(self, sub: Subproblem, lam: float, coefs: Array, objective: float) -> float:
        start = sub.columns["coef"].copy()
        for _ in range(HALVINGS):
            if (trial := self._move_to(sub, lam, coefs)) <= objective * (1 + 1e-12):
                return trial
            coefs = (coefs + start) / 2
        return self._move_to(sub, lam, start)

    def _gap(self, sub: Subproblem, lam: float, dual: Array, noise: float) -> float:
        """The least at `dual` and at the multiple of it that no L1 term's column violates.

        `duality_gap` would try that multiple too, but with a looser bound on the loss's term.
        """
        c, point = sub.columns, self._point
        sub.correlate(dual)
        bound = np.where(sub.gradient > 0, c["upper"], c["lower"])
        held = (c["l1"] > 0) & (bound != c["coef"])
        worst = np.max(np.abs(sub.gradient[held]) / c["l1"][held], initial=lam) / lam
        state = point.state[0]
        noise, deviance, empty = noise + state["noise"], state["deviance"], state["empty_objective"]

        def at(times: float) -> float:
            apart, gradient = 2 * divergence_of(point, dual, times), times * sub.gradient
            return duality_gap(c, gradient, lam, deviance, 0.0, apart, noise, empty)

        return min(map(at, {1.0, 1 / worst}))
