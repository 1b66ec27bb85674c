"""One task's way down its grid. The driver calls these methods in the order in which they stand."""

import math

import numpy as np

from ..._designs.store import ColumnStore
from ..._kernels import screen
from ..._kernels.block import COLUMN
from ..._kernels.gap import Batch, rounding_level
from ..._kernels.workspace import SCREENING, Workspace, choose_working_set
from ..._model.problem import Problem
from ..._model.solution import Coefs, Solution, WarmStart
from ..._runtime.threads import checkpoint
from ..._runtime.types import Array
from ..inner.choice import InnerSolvers
from ..inner.subproblem import gather
from ..standard_form import StandardForm
from .pace import BATCH_STEPS, batch_length, working_set_size
from .schedule import make_schedule

# Up to this many steps back, the solver's state is a better start than a new factor.
NO_RESTART = 3
# A warm start whose terms add up to more than this multiple of y would leave its rounding behind.
LARGEST_START = 1e4
_NONE = np.zeros(0)


class PathState:
    def __init__(self, problem: Problem, form: StandardForm, center: Array) -> None:
        self._problem, self._form = problem, form
        self._ws = _make_workspace(form, center)
        self.n_unpenalised = len(form.columns.l1) - int(np.count_nonzero(form.columns.l1))
        self._inner = InnerSolvers(problem, form, self._ws.reach, self.n_unpenalised)
        # The working set's records. The first `_kept` carry on from the last batch.
        self._columns, self._kept = np.zeros(0, COLUMN), 0
        self._support = self._least_size = self._position = 0
        self._entries = [(np.zeros(0, np.int64), _NONE)]  # of the accepted steps' coefficients
        self.has_all_columns = self.finished = False

    def choose_unpenalised(self) -> Array:
        return self._choose(self.n_unpenalised)

    def fit_unpenalised(self, store: ColumnStore) -> Array:
        """Solve the model that the path starts from, and return its residual."""
        self._solve(store, make_schedule(self._problem, 1.0, np.ones(1)), None)
        self._support = self.n_unpenalised
        return self._batch.duals[0]

    def plan(self, residual: Array, gradient: Array) -> None:
        """Find lam_max from the starting model, and with it the grid and the steps to take."""
        ws, form, task = self._ws, self._form, self._form.task
        ratios = np.maximum(gradient * ws.rise, -gradient * ws.fall)
        largest, y_norm = int(ratios.argmax()), math.sqrt(form.residual @ form.residual)
        noise = rounding_level(len(residual)) * y_norm * ws.reach[largest]
        first = float(ratios[largest]) if ratios[largest] > noise else 0.0
        for array, values in ((ws.anchor, residual), (ws.products, gradient), (ws.scores, ratios)):
            np.multiply(values, 1 / (first or 1.0), out=array)
        if self.n_unpenalised:
            ws.scores[ws.l1 == 0] = np.inf

        self.lams = task.grid.below(first, task.penalty.l1_ratio)
        if not task.penalty.l1_ratio:  # no ridge model is empty: start where each column is halved
            first = np.max(ws.norms**2 / np.where(ws.l2 > 0, ws.l2, np.inf))
        start, from_first = task.start, False
        size = np.inf if start is None else ws.norms[start.columns] @ np.abs(start.coefs)
        if start is not None and self.lams[0] < first and size <= LARGEST_START * y_norm:
            self._restart(start.columns, start.coefs)
            # Solve again at the start's own lam, so that its gradients pick the first working set.
            first = min(start.lam, first)
            from_first = first > self.lams[0]
        self._schedule = make_schedule(self._problem, first, self.lams, from_first)

    def choose_working_set(self) -> Array:
        """The columns kept from the last batch, then those that are likeliest to enter."""
        design, p = self._problem.design, len(self._ws.scores)
        size = working_set_size(design, self._support, self._least_size)
        # Without an L1 term no column can be ruled out.
        self.has_all_columns |= size == p or not self._form.task.penalty.l1_ratio
        wanted = max(size - self._kept, size // 4) + self.n_unpenalised
        return self._choose(p if self.has_all_columns else wanted)

    def solve_batch(self, store: ColumnStore) -> None:
        """Solve the next steps on the working set, and prepare `vectors` for their proof."""
        ahead = self._schedule[self._position :]
        length = batch_length(
            store.design, ahead["lam"], len(self._ids), self.has_all_columns, self._kept
        )
        self._solve(store, ahead[:length], self._form.task.max_nonzero)
        if not self.has_all_columns:
            steps, duals = ahead[: self._solved], self._batch.duals
            vectors = np.empty((screen.ANCHORS + self._solved, duals.shape[1]))
            checked = screen.scale_duals(self._ws, steps, duals, vectors)
            self.vectors = vectors[: screen.ANCHORS + checked]

    def screen(self, products: Array) -> Array:
        """Take the anchors' products with all of X, and return the columns left unscreened."""
        self._products = products
        screen.screen(self._ws, self._batch.duals, products, self._ids)
        return (self._ws.scores > 1).nonzero()[0] if self._ws.state[0]["binding"] else self._ids[:0]

    def check_exactly(self, products: Array, columns: Array) -> None:
        screen.check_exactly(self._ws, products, columns)

    def accept(self) -> None:
        """Keep the steps up to the first that a column outside the working set violates."""
        batch, count = self._batch, self._solved
        if not self.has_all_columns:
            count = screen.accept(self._ws, batch.duals, self._products, count)
            self._products = _NONE  # with millions of columns, each such array counts
        # Without progress the working set must grow, so that the retries end.
        self._least_size = 0 if count else 2 * max(len(self._ids), self._least_size)
        last = batch.steps[min(count, self._solved - 1)]
        model = slice(last["begin"], last["end"])
        self._support = model.stop - model.start
        if count < self._solved - NO_RESTART:
            self._restart(batch.ids[model], batch.coefs[model])
        if count:
            last, limit = batch.steps[count - 1], self._form.task.max_nonzero
            self._entries.append(
                (batch.ids[: last["end"]].copy(), batch.coefs[: last["end"]].copy())
            )
            self._position += count
            self.finished = self._position == len(self._schedule) or (
                limit is not None
                and last["asked"]
                and last["end"] - last["begin"] > limit + self._problem.ones
            )
            checkpoint(int(np.count_nonzero(batch.steps["asked"][:count])))

    def solution(self) -> Solution:
        """The steps that were asked for. The last may be the first that is over `max_nonzero`."""
        steps, form = self._schedule[: self._position], self._form
        ids, entries = map(np.concatenate, zip(*self._entries, strict=True))
        coefs = Coefs.from_entries(steps["end"] - steps["begin"], ids, entries, len(form.gradient))
        if len(self._schedule) > len(self.lams):
            steps, coefs = steps[steps["asked"]], coefs[steps["asked"]]
        final = coefs.values[-1, 0]
        return Solution(
            steps["lam"].copy(),
            coefs,
            form.columns.intercepts(form.intercept, coefs),
            steps["rss"][:, None].copy(),
            steps["gap"][:, None].copy(),
            steps["sweeps"][:, None].copy(),
            form.columns.origin,
            form.columns.scales,
            end=WarmStart(steps[-1]["lam"], coefs.columns[final != 0], final[final != 0]),
        )

    def _choose(self, wanted: int) -> Array:
        room = min(self._kept + wanted, len(self._ws.scores))
        if room > len(self._columns):
            self._enlarge(room)
        ids = np.empty(room, np.int64)
        self._ids = ids[: choose_working_set(self._ws, self._columns, ids, self._kept, wanted)]
        return self._ids

    def _enlarge(self, room: int) -> None:
        # As bytes: NumPy copies records a field at a time.
        kept, self._columns = self._columns[: self._kept], np.empty(2 * room, COLUMN)
        self._columns.view(np.uint8)[: kept.nbytes] = kept.view(np.uint8)

    def _solve(self, store: ColumnStore, steps: Array, max_nonzero: int | None) -> None:
        ids, n = self._ids, len(self._form.root)
        most = len(ids) if max_nonzero is None else min(len(ids), max_nonzero + self._problem.ones)
        sub = gather(self._form, store, ids, self._columns[: len(ids)], most)
        room = len(steps) * len(ids)
        self._batch = Batch(
            steps, np.empty(room, np.int64), np.empty(room), np.empty((len(steps), n))
        )
        self._kept = self._inner.solve(sub, self._batch)
        self._solved = sub.done

    def _restart(self, ids: Array, coefs: Array) -> None:
        """Go on from these coefficients, as far as the exclusions and bounds allow."""
        ws, values = self._ws, np.zeros(len(self._ws.scores))
        values[ids] = np.clip(coefs, ws.lower[ids], ws.upper[ids]) if ws.lower.size else coefs
        # Choosing with scores that single these columns out appends their records.
        scores, ws.scores[:] = ws.scores.copy(), values != 0
        self._kept, self._support = len(self._choose(len(ids))), len(ids)
        ws.scores[:] = scores
        kept = self._columns[: self._kept]
        kept["coef"], kept["place"] = values[kept["id"]], -1
        self._inner.restart()


def _make_workspace(form: StandardForm, center: Array) -> Workspace:
    columns, penalty, n = form.columns, form.task.penalty, len(form.root)
    # Unpenalised columns are always in the working set, so they need no proof.
    l1 = columns.l1 if penalty.factor is None else np.where(columns.l1 > 0, columns.l1, np.inf)
    rise = fall = 1 / (penalty.l1_ratio or 1.0) / l1
    # A pass centres every task's columns alike, which adds to their rounding.
    reach = rise * (columns.norms + np.abs(columns.origin + columns.offset - center))
    lower, upper = penalty.bounds or (_NONE, _NONE)
    if penalty.bounds:
        rise, fall = rise * (upper > 0), fall * (lower < 0)
    state = np.array([(0, 0, 0, form.centered, penalty.l1_ratio, rounding_level(n), 0)], SCREENING)
    return Workspace(
        state, form.root, np.empty(n), np.empty(BATCH_STEPS, np.int64),
        columns.norms, columns.l1, columns.l2, lower, upper, rise, fall, reach,
        np.empty(len(l1)), np.where(columns.l1 == 0, np.inf, 0.0),
    )  # fmt: skip
