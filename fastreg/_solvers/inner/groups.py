"""The memory of the group solver, whose mathematics is in `_kernels.group_path`."""

import numpy as np

from ..._kernels import active_set, groups
from ..._kernels.active_set import GRAM_FULL, PAUSED, ActiveSet
from ..._kernels.block import COLUMN
from ..._kernels.cholesky import FACTOR
from ..._kernels.gap import Batch, rounding_level
from ..._kernels.group_newton import COLUMNS_PER_ROW, Model
from ..._kernels.group_path import solve_groups
from ..._kernels.groups import ENTRY, GROUP, ActiveGroups, WorkingGroups
from ..._kernels.hessian import RowHessian
from ..._kernels.newton import PRECISION
from ..._model import Likelihood
from ..._runtime import Array, checkpoint, factoring, require_memory
from ..standard_form import StandardForm
from .covariance import frozen_loss, sparse_scratch, with_room
from .exposure import Exposure
from .loss_point import make_loss_point
from .subproblem import Subproblem, enlarged, padded, put_first

# Conjugate gradients get a turn once Newton's method costs as much as this many of their steps.
FIRST_PATIENCE = 60
# When a matrix runs out of rows, it grows by this factor and this many more.
GROWTH, EXTRA_ROWS = 1.8, 120


class GroupSolver:
    """For one path. `responses` share each column, and are otherwise 1."""

    def __init__(self, form: StandardForm, responses: int, noise: float) -> None:
        loss, n = form.task.loss, len(form.root)
        self._state = state = np.zeros(1, groups.STATE)
        state["responses"], state["rounding"] = responses, rounding_level(n)
        state["patience"], state["empty_objective"] = (
            FIRST_PATIENCE,
            form.residual @ form.residual / 2,
        )
        self._loss, self._scales = None, np.ones(n)
        if isinstance(loss, Likelihood):
            self._loss = frozen_loss(point := make_loss_point(form))
            state["empty_objective"], hessian = point.state["empty_objective"], self._loss.hessian
            diagonal = isinstance(hessian, RowHessian) and form.outputs == 1
            self._scales = hessian[0] if diagonal else np.empty(0)
        self._exposure = Exposure(noise, loss.curvature(form.task.rows))
        self._gram, self._upper, self._reduced = np.empty((3, 1, 1))
        self._of_norms = np.empty((2, 1, 1))

    def solve(self, sub: Subproblem, unknowns: Array, starts: Array, batch: Batch) -> int:
        """Solve the batch's first `sub.done` steps. Returns how many `unknowns` to keep."""
        count, leads = len(starts) - 1, np.zeros(len(unknowns), bool)
        leads[starts[:-1]] = True
        unknowns["sentinel"] &= leads  # a group counts once
        working = WorkingGroups(
            sub.block, sub.columns, unknowns, starts, np.zeros(len(unknowns)),
            np.zeros(count, COLUMN), *np.empty((2, count)),
        )  # fmt: skip
        active, loss = self._active(sub, count, len(unknowns)), self._loss
        rows = None if self._state["responses"] > 1 and not sub.sparse else sub.rows
        status, begins = GRAM_FULL, True
        while status in (PAUSED, GRAM_FULL):
            if status == GRAM_FULL:
                if not begins:
                    self._grow(len(sub.columns))
                active, model = active._replace(gram=self._gram), self._model(active)
                loss = loss and with_room(loss, sub, len(self._gram))
            with factoring(self._state["side"].item()):
                status = solve_groups(working, active, model, rows, loss, batch, begins)
            begins = False
            checkpoint()
        sub.done = self._state["done"].item()
        self._exposure.widen_gaps(sub, batch.steps[: sub.done], sub.rounding)
        in_use = np.logical_or.reduceat(unknowns["coef"] != 0, starts[:-1])
        return put_first(unknowns, in_use.repeat(np.diff(starts)))

    def _active(self, sub: Subproblem, count: int, entries: int) -> ActiveGroups:
        block = (
            sub.block if sub.sparse else sub.block._replace(values=np.empty_like(sub.block.values))
        )
        gradient, steps, scratch = np.empty((3, entries))
        residual, move = sub.y.copy(), np.empty(len(sub.y))
        if self._loss:
            residual, move = self._loss.point.residual, self._loss.move
            self._loss.point.predictors[:] = self._loss.point.offset
        return ActiveGroups(
            self._state, block, np.empty_like(sub.columns), np.empty(count, GROUP),
            np.empty(entries, ENTRY), gradient, steps, scratch, residual, np.empty(len(move)), move,
            self._gram, sub.gram, sparse_scratch(len(block.root)),
        )  # fmt: skip

    def _model(self, active: ActiveGroups) -> Model:
        units, entries, none = len(self._reduced), len(active.entries), np.empty(0)
        state = np.zeros(1, active_set.STATE)
        state["precision"], state["rounding"] = PRECISION / 10, self._state["rounding"]
        order, indices = np.empty((2, units), np.int64)
        gram, upper = self._of_norms
        norms = ActiveSet(
            state, np.zeros(1, FACTOR), np.zeros(units, COLUMN), np.empty(units), none, none,
            active.known, gram, upper, order, np.empty(units), np.empty((3, units)), indices, None,
        )  # fmt: skip
        axes, vectors, spare = np.empty((3, max(len(active.move), entries)))
        return Model(
            self._scales, self._upper, np.empty(entries, np.int64), np.empty(entries), axes,
            self._reduced, vectors, spare, self._upper.ravel(), self._reduced.ravel(), norms,
        )  # fmt: skip

    def _grow(self, width: int) -> None:
        """Make room for the model that the kernel has planned, on up to `width` columns."""
        state = self._state[0]

        def capacity(needed: int, present: int, most: float = width) -> int:
            ample = padded(min(GROWTH * needed + EXTRA_ROWS, most + 1))
            return present if needed < present else ample

        most = min(COLUMNS_PER_ROW * len(self._scales) or width, width)
        side = capacity(state["side"], len(self._upper), most)
        units = capacity(state["units"], len(self._reduced))
        columns = capacity(0 if state["by_rows"] else state["gram_side"], len(self._gram))
        floats = 2 * columns**2 + side**2 + units * (side + 2 * units)
        require_memory(floats, f"A support of {state['n_columns']:,} columns")
        if columns > len(self._gram):
            self._gram = enlarged(self._gram, state["n_gram"], columns)
        if side > len(self._upper):
            self._upper = np.empty((side, side))
        if units > len(self._reduced):
            self._of_norms = np.empty((2, units, units))
        if (units, side) != self._reduced.shape:
            self._reduced = np.empty((units, side))
        state["waste"] = np.inf
