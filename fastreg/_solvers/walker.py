"""One task's way down its grid, a batch of lams at a time."""

import numpy as np

from .._designs.store import ColumnStore
from .._kernels.block import CANDIDATE
from .._kernels.gap import STEP, Batch
from .._problem import Problem, WarmStart
from .._types import Array
from .certificate import Certifier
from .inner import SolverChoice
from .ledger import Ledger, model_at
from .schedule import HIDDEN_SWEEPS, HIDDEN_TOL, with_hidden_steps
from .subproblem import restrict
from .target import Target

# A batch spans this ratio of lam. Longer batches save sweeps, but outrun their candidates.
BATCH_SPAN = 0.32
# Rare words enter with little warning, and a sparse sweep costs by the step, not by the pass.
SPARSE_SPAN = 0.7
# These bound the memory of its solutions.
BATCH_STEPS, BATCH_ENTRIES = 100, 1 << 22
# Candidates for a batch: so many for each column in the support, and so many besides.
CANDIDATES_PER_NONZERO, SPARE_CANDIDATES = 3, 280
# Sparse candidates are cheap, and their supports grow faster.
SPARE_SPARSE_CANDIDATES = 4000
# The share of the candidates, from the lowest rank up, that are sentinels.
SENTINEL_SHARE = 0.15
# Up to this many steps back, the solver's state is a better start than a new factor.
NO_RESTART = 3
# Up to this many entries, checking every column at every lam is cheaper than screening.
UNSCREENED_ENTRIES = 70_000
# A warm start whose terms add up to more than this multiple of y is not used.
LARGEST_START = 1e4


class Walker:
    """Repeat `choose`, `solve` and, once the certifier has done its part, `accept`."""

    def __init__(self, problem: Problem, target: Target, center: Array) -> None:
        self.problem, self.target = problem, target
        self.certifier, self.ledger = Certifier(problem, target, center), Ledger(problem, target)
        l1, l1_ratio = target.columns.penalty.l1, target.task.l1_ratio
        self.unpenalised = (l1 == 0).nonzero()[0]
        # Without an L1 term no column can be ruled out.
        self._always = self.unpenalised if l1_ratio else (l1 < np.inf).nonzero()[0]
        self._choice = SolverChoice(len(target.y), problem.design.sparse, l1_ratio < 1)
        self._kept = np.zeros(0, CANDIDATE)
        self._retry = self._always[:0]
        self._position = self._sweeps_spent = 0
        self._model = (self._always[:0], np.zeros(0))

    def fit_unpenalised(self, store: ColumnStore) -> Array:
        """Solve the model that the path starts from, and return its residual."""
        self.candidates = self.unpenalised
        self._solve(store, np.ones(1), True, limited=False)
        self._model = model_at(self._batch, 0)
        return self._batch.duals[0]

    def plan(self, residual: Array, gradient: Array) -> None:
        """Fix the grid and the steps to take, given the starting model's residual and gradient."""
        task = self.target.task
        first = self.certifier.start(residual, gradient)
        lams = task.grid.below(first, task.l1_ratio)
        lams = lams[lams > 0]
        if not task.l1_ratio:  # no ridge model is empty: start where each column is shrunk by half
            penalty = self.target.columns.penalty
            penalised = penalty.l2 > 0
            first = np.max(penalty.spread[penalised] ** 2 / penalty.l2[penalised], initial=0.0)
        if task.start is not None and lams.size and lams[0] < first and self._is_modest(task.start):
            self._restart(task.start.support, task.start.coefs)
            first = min(task.start.lam, first)
            if first > lams[0]:  # a step in place, whose sweep ranks the candidates
                self._schedule, self._asked = with_hidden_steps(first, np.append(first, lams))
                self._asked[0] = False
                return
        self._schedule, self._asked = with_hidden_steps(first, lams)

    def _is_modest(self, start: WarmStart) -> bool:
        """Whether the start is near enough to y's size that its rounding will not outlast it."""
        size = self.target.columns.penalty.spread[start.support] @ np.abs(start.coefs)
        return bool(size <= LARGEST_START * np.linalg.norm(self.target.y))

    @property
    def finished(self) -> bool:
        return self._position >= len(self._schedule) or self.ledger.closed

    def choose(self) -> Array:
        """Pick the next batch's candidates: the kept columns, then the likeliest to enter."""
        kept, scores = self._kept["id"], self.certifier.scores
        support, n = len(self._model[0]), len(self.target.y)
        wanted = CANDIDATES_PER_NONZERO * support + SPARE_CANDIDATES + min(n // 3, SPARE_CANDIDATES)
        if self.problem.design.sparse:
            wanted += min(4 * CANDIDATES_PER_NONZERO * support, SPARE_SPARSE_CANDIDATES)
        few = 3 * wanted >= 2 * len(scores) or self.problem.design.entries <= UNSCREENED_ENTRIES
        self.complete = few or not self.target.task.l1_ratio
        if self.complete:
            chosen = self.target.columns.penalty.l1 < np.inf
        else:
            best = np.sort(np.partition(scores, -wanted)[-wanted:])
            chosen = scores > best[0]
            chosen[self._always] = True
            chosen[self._retry] = True
        chosen[kept] = False
        self.candidates = np.concatenate([kept, chosen.nonzero()[0]])
        if not self.complete:
            low = scores[self.candidates]
            self._sentinels = (best[0] < low) & (low < best[int(SENTINEL_SHARE * wanted)])
            self._sentinels[: len(kept)] = False
        return self.candidates

    def solve(self, store: ColumnStore) -> Array | None:
        """Solve the batch on its candidates. Returns the vectors to sweep, if any are needed."""
        most = max(BATCH_ENTRIES // (len(self.candidates) + len(self.target.y)), 4)
        lams = self._schedule[self._position :][: min(most, BATCH_STEPS)]
        span = SPARSE_SPAN if self.problem.design.sparse and len(self._kept) > 100 else BATCH_SPAN
        if not self.complete and lams[-1] < span**1.25 * lams[0]:
            lams = lams[lams >= span * lams[0]]
        asked = self._asked[self._position :][: len(lams)]
        self._solve(store, lams, asked, limited=True)
        if self.complete:
            return None
        # Hidden steps need no proof, but a batch of them alone is swept to rank the columns.
        self._proven = asked[: self._solved].nonzero()[0]
        swept = self._proven if self._proven.size else np.arange(self._solved)[-2:]
        return self.certifier.begin(self._batch.duals[swept], lams[swept])

    @property
    def binding(self) -> bool:
        return not self.complete and bool(self._proven.size)

    def accept(self) -> None:
        """Keep the steps up to the first that a column outside the candidates violates."""
        count, self._retry = self._solved, self._retry[:0]
        self._sweeps_spent = 0
        if not self.complete:
            passed, violators = self.certifier.conclude(self.binding)
            if violators.size:
                count = int(self._proven[passed])
                self._sweeps_spent = int(self._batch.steps["sweeps"][count])
                self._prepare_retry(violators, count > 0)
        self._model = model_at(self._batch, min(count, self._solved - 1))
        if count < self._solved - NO_RESTART:
            self._restart(*self._model)
        self.ledger.add(self._batch, count)
        self._position += count
        del self._batch

    def _solve(self, store: ColumnStore, lams: Array, asked: Array | bool, limited: bool) -> None:
        sub = restrict(self.problem, self.target, store, self.candidates, self._kept)
        if not limited:
            sub.max_nonzero = len(self.candidates)
        elif not self.complete:
            sub.columns["sentinel"] = self._sentinels
        steps, room = np.zeros(len(lams), STEP), len(lams) * len(self.candidates)
        steps["lam"], steps["tol"] = lams, np.where(asked, self.problem.tol, HIDDEN_TOL)
        most = self.problem.max_iter
        steps["max_sweeps"] = np.where(asked, most, min(most, HIDDEN_SWEEPS))
        steps["asked"], steps["sweeps"][0] = asked, self._sweeps_spent
        duals = np.empty((len(lams), len(sub.residual)))
        self._batch = Batch(steps, np.empty(room, np.int64), np.empty(room), duals)
        self._choice.solve(sub, self._batch)
        self._kept, self._solved = self._choice.solver.kept(sub), sub.done

    def _prepare_retry(self, violators: Array, progress: bool) -> None:
        room = len(self.candidates) + SPARE_CANDIDATES
        if len(violators) > room:
            violators = violators[np.argpartition(-self.certifier.scores[violators], room)[:room]]
        # Without progress the candidates must only grow, so that the retries end.
        self._retry = np.concatenate([self._retry if progress else self.candidates, violators])

    def _restart(self, ids: Array, coefs: Array) -> None:
        """Continue from these coefficients, as far as the exclusions and bounds allow."""
        usable = self.target.columns.penalty.l1[ids] < np.inf
        ids, coefs = ids[usable], coefs[usable]
        if self.problem.bounds is not None:
            coefs = np.clip(coefs, self.problem.bounds[0][ids], self.problem.bounds[1][ids])
        values = np.zeros(self.problem.design.shape[1])
        values[ids] = coefs
        order = np.concatenate([self._kept["id"], np.setdiff1d(ids, self._kept["id"], True)])
        self._kept = np.zeros(len(order), CANDIDATE)
        self._kept["id"], self._kept["coef"], self._kept["place"] = order, values[order], -1
        self._model = ids, coefs
        self._choice.solver.restart()
