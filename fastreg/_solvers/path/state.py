"""One task's way down its grid. The driver calls these methods in the order in which they stand."""

import math

import numpy as np

from ..._designs import Store
from ..._kernels import screen, workspace
from ..._kernels.block import COLUMN
from ..._kernels.gap import Batch, rounding_level
from ..._model import Coefs, Likelihood, Problem, Solution, WarmStart
from ..._runtime import Array, checkpoint
from ..inner.choice import FEW_SPARSE_COLUMNS, InnerSolvers
from ..inner.likelihood import LikelihoodSolvers
from ..inner.subproblem import enlarged, gather
from ..standard_form import StandardForm
from .pace import (
    BATCH_STEPS,
    LONGEST_STEP,
    Approach,
    batch_end,
    make_schedule,
    plan_approach,
    working_set_size,
)

_NO_FLOATS, _NO_IDS, _NO_COLUMNS = np.zeros(0), np.zeros(0, np.int64), np.zeros(0, COLUMN)


class PathState:
    """Each stage of a batch leaves what the next needs, such as `_ids`, `_batch` or `anchors`."""

    _breadth = 1.0  # scales the working set's spare room
    _longest_step = LONGEST_STEP
    _tied = 0  # the most unknowns that share a high score: they join together or not at all

    def __init__(self, problem: Problem, form: StandardForm, center: Array) -> None:
        self._problem, self._form, self._center = problem, form, center
        self._ws, self._y_norm = _make_workspace(form), math.sqrt(form.residual.dot(form.residual))
        self._lam_max = self._anchor_on(form.residual, form.gradient)
        self._n_free = len(form.columns.l1) - int(np.count_nonzero(form.columns.l1))
        self.has_unpenalised_columns = (
            self._n_free > 0 and not form.columns.l1[: form.n_coefs].all()
        )
        reach = self._ws.state["most_reach"].item() * (self._y_norm or 1.0)
        self._noise = rounding_level(len(form.root)) * reach
        self._inner = _inner_solvers(problem, form, self._noise)
        # The working set's records. The first `_kept` carry on from the last batch.
        self._columns, self._kept = _NO_COLUMNS, 0
        # The non-zero coefficients of all steps so far, one step after another.
        self._entry_ids, self._entries, self._n_entries = _NO_IDS, _NO_FLOATS, 0
        self._support = self._least_size = self._position = 0
        self.has_all_columns = self.finished = False
        self._step_lams: list[float] = []
        if form.n_intercepts:
            self._start_from(_NO_IDS, _NO_FLOATS)

    def choose_unpenalised(self) -> Array:
        return self._form.columns_of(self._choose(self._n_free - self._kept))

    def fit_unpenalised(self, store: Store) -> Array:
        """Solve the model that the path starts from, and return its residual, to meet raw X."""
        self._solve(store, make_schedule(self._problem, 1.0, np.ones(1)), len(self._ids))
        return self._form.root * self._by_output(self._batch.duals)

    def start_from_fit(self, gradient: Array) -> None:
        gradient = np.append(gradient, np.zeros(self._form.n_intercepts))
        self._lam_max, self._support = self._anchor_on(self._batch.duals[0], gradient), self._n_free

    def plan(self) -> None:
        """Fix the grid and the steps to take."""
        ws, task, first = self._ws, self._form.task, self._lam_max
        self.lams = task.grid.below(first, task.penalty.l1_ratio)
        if not task.penalty.l1_ratio:  # no ridge model is empty: start where each column is halved
            first = np.max(ws.norms**2 / np.where(ws.l2 > 0, ws.l2, np.inf))
            first *= task.loss.curvature(task.rows)
        start, from_first = task.start, False
        terms = ws.norms[start.columns] @ np.abs(start.coefs) if start else np.inf
        if start and self.lams[0] < first and self._inner.start_warm(terms / (self._y_norm or 1.0)):
            self._start_from(start.columns, start.coefs)
            # Solve again at the start's own lam, so that its gradients pick the first working set.
            first = min(start.lam, first)
            from_first = first > self.lams[0]
        elif self.lams[0] < LONGEST_STEP * first:
            approach = self._approach(self.lams[0])
            if approach.leaps:
                first, self._least_size = self.lams[0], int(1.3 * approach.support) + 8
                from_first = approach.by_descent  # it needs a rough step before one that counts
            if approach.by_descent:
                self._inner.start_with_descent(approach.well_conditioned)
        self._schedule = make_schedule(
            self._problem, first, self.lams, from_first, self._longest_step
        )
        self._step_lams = self._schedule["lam"].tolist()
        limit = len(ws.scores) if task.max_nonzero is None else task.max_nonzero
        self._limit = (limit + self._problem.ones) * self._form.outputs + self._form.n_intercepts

    def expected_support(self) -> int:
        return self._approach(self.lams[-1]).support

    def choose_working_set(self) -> Array:
        """The columns kept from the last batch, then those that are likeliest to enter."""
        form, steps = self._form, len(self._step_lams) - self._position
        size = self._size = working_set_size(
            self._problem.design, form, self._support, self._least_size, steps, self._breadth
        )
        # Without an L1 term no column can be ruled out.
        self.has_all_columns |= size == form.n_coefs or not form.task.penalty.l1_ratio
        wanted = max(size - self._kept, size // 4) + self._n_free + self._tied
        return form.columns_of(self._choose(len(form.gradient) if self.has_all_columns else wanted))

    def solve_batch(self, store: Store) -> None:
        """Solve the next steps on the working set, and prepare the vectors that will prove them."""
        first, complete = self._position, self.has_all_columns
        breadth = len(self._ids) + len(self._form.residual)
        end = batch_end(store.design, self._step_lams, first, breadth, complete, self._kept)
        self._solve(store, self._schedule[first:end], self._limit)
        if not complete:
            vectors = np.empty((screen.ANCHORS + self._solved, len(self._form.residual)))
            checked = screen.scale_duals(self._ws, self._batch, self._solved, vectors)
            self.anchors = self._by_output(vectors[: min(checked, screen.ANCHORS)])
            self.vectors = self._by_output(vectors[screen.ANCHORS : screen.ANCHORS + checked])

    def screen(self, products: Array) -> Array:
        """Take the anchors' products with all of X, and return the columns left unscreened."""
        form = self._form
        self._products: Array = products.reshape(-1, form.n_coefs)
        if not self._screen():
            return _NO_IDS
        unscreened = (self._ws.scores[: form.n_coefs] > 1).nonzero()[0]
        return np.unique(unscreened % form.p) if form.outputs > 1 else unscreened

    def check_exactly(self, products: Array, columns: Array) -> None:
        if (outputs := self._form.outputs) > 1:
            columns = np.add.outer(self._form.p * np.arange(outputs), columns).ravel()
            products = products.reshape(-1, len(columns))
        self._check_exactly(products, columns)

    def accept(self) -> None:
        """Keep the steps up to the first that a column outside the working set violates.

        The inner solver stays where it ended, which is as good a start as the last step kept.
        """
        steps, count = self._batch.steps, self._solved
        if not self.has_all_columns:
            count = self._proven_steps()
            self._products = _NO_FLOATS  # with millions of columns, each such array counts
        # Without progress the working set must grow, so that the retries end.
        self._least_size = 0 if count else 2 * self._size
        last = max(count - 1, 0)
        self._support = steps["end"].item(last) - steps["begin"].item(last)
        if count:
            share, before = len(self.lams) / len(self._step_lams), self._position
            self._position, self._n_entries = before + count, steps["end"].item(last)
            over = self._support > self._limit and steps["asked"][last]
            self.finished = over or self._position == len(self._step_lams)
            checkpoint(round(share * self._position) - round(share * before))

    def solution(self) -> Solution:
        """The steps that were asked for. The last may be the first that is over `max_nonzero`."""
        steps, form, count = self._schedule[: self._position], self._form, self._n_entries
        sizes, width = steps["end"] - steps["begin"], len(form.gradient)
        found = Coefs.from_entries(sizes, self._entry_ids[:count], self._entries[:count], width)
        if len(self._step_lams) > len(self.lams):
            steps, found = steps[steps["asked"]], found[steps["asked"]]
        lams, steps = self.lams[: len(steps)], steps[:, None]
        return Solution(
            lams,
            *form.models(found),
            steps["deviance"].copy(),
            steps["gap"].copy(),
            steps["sweeps"].copy(),
            form.columns.origin[: form.p],
            form.columns.scales[: form.p],
            end=WarmStart(lams[-1], found.columns, found.values[-1, 0].copy()),
        )

    def _screen(self) -> bool:
        """Whether any column is left unscreened."""
        return screen.screen(self._ws, self._batch.duals, self._products, self._ids) > 0

    def _check_exactly(self, products: Array, ids: Array) -> None:
        screen.check_exactly(self._ws, products, ids)

    def _proven_steps(self) -> int:
        return screen.accept(self._ws, self._batch.duals, self._products, self._solved)

    def _pool_scores(self) -> None:
        """Give the unknowns that enter together one score. Here there are none."""

    def _by_output(self, vectors: Array) -> Array:
        return vectors.reshape(-1, len(self._form.root))

    def _approach(self, lam: float) -> Approach:
        l1_ratio = self._form.task.penalty.l1_ratio
        return plan_approach(self._problem.design, self._ws, l1_ratio, self._lam_max, lam)

    def _anchor_on(self, residual: Array, gradient: Array) -> float:
        form, center = self._form, self._center
        if len(gradient) > form.p:
            center = np.concatenate([*[center] * form.outputs, np.zeros(form.n_intercepts)])
        shifts = form.columns.origin - center
        shifts += form.columns.offset
        return workspace.start_path(self._ws, residual, gradient, shifts, self._y_norm)

    def _choose(self, wanted: int) -> Array:
        room = min(self._kept + wanted, len(self._ws.scores))
        if room > len(self._columns):
            self._columns = enlarged(self._columns, self._kept, 2 * room)
        ids = np.empty(room, np.int64)
        size = workspace.choose_working_set(self._ws, self._columns, ids, self._kept, wanted)
        self._ids = ids[:size]
        return self._ids

    def _solve(self, store: Store, steps: Array, limit: int) -> None:
        ids, used = self._ids, self._n_entries
        if (room := used + len(steps) * len(ids)) > len(self._entries):
            self._entry_ids = enlarged(self._entry_ids, used, room + used)
            self._entries = enlarged(self._entries, used, room + used)
        duals = np.empty((len(steps), len(self._form.residual)))
        self._batch = Batch(steps, duals, self._entry_ids, self._entries, used, limit)
        self._kept, self._solved = self._solve_on(store, self._columns[: len(ids)])

    def _solve_on(self, store: Store, records: Array) -> tuple[int, int]:
        """Returns how many records to keep, and how many steps were solved."""
        sub = gather(self._form, store, self._ids, records)
        return self._inner.solve(sub, self._batch), sub.done

    def _start_from(self, ids: Array, coefs: Array) -> None:
        """Start from these coefficients, as far as the exclusions and bounds allow."""
        ws, form, values = self._ws, self._form, np.zeros(len(self._ws.scores))
        values[form.n_coefs :] = form.intercept[: form.n_intercepts]
        values[ids] = np.clip(coefs, ws.lower[ids], ws.upper[ids]) if ws.lower.size else coefs
        # Choosing with scores that single these columns out appends their records.
        scores, ws.scores[:] = ws.scores.copy(), values != 0
        self._pool_scores()
        self._support = int(np.count_nonzero(ws.scores))
        self._kept = len(self._choose(self._support))
        ws.scores[:] = scores
        kept = self._columns[: self._kept]
        kept["coef"] = values[kept["id"]]


def _inner_solvers(
    problem: Problem, form: StandardForm, noise: float
) -> InnerSolvers | LikelihoodSolvers:
    if isinstance(form.task.loss, Likelihood):
        return LikelihoodSolvers(problem, form, noise)
    has_l2 = form.task.penalty.l1_ratio < 1
    favours_descent = problem.design.sparse and (has_l2 or form.p > FEW_SPARSE_COLUMNS)
    return InnerSolvers(len(form.root), has_l2, favours_descent, noise)


def _make_workspace(form: StandardForm) -> workspace.Workspace:
    columns, l1_ratio, p = form.columns, form.task.penalty.l1_ratio, len(form.gradient)
    record = 0, 0, 0, form.centered, l1_ratio, rounding_level(len(form.root)), 0.0, 0.0
    (lower, upper), rise = form.bounds or (_NO_FLOATS, _NO_FLOATS), np.empty(p)
    return workspace.Workspace(
        np.array([record], workspace.SCREENING), form.root, np.empty(len(form.residual)),
        np.empty(BATCH_STEPS, np.int64), columns.norms, columns.l1, columns.l2, lower, upper,
        rise, np.empty(p) if form.bounds else rise, np.empty(p), np.empty(p), np.empty(p),
    )  # fmt: skip
