"""A path whose unknowns enter in groups.

A group's ratio is the norm of its members' ratios, so bounds on theirs bound its own. All members
get the group's score, and so join a working set together.
"""

import numpy as np

from ..._designs import Store
from ..._kernels import screen
from ..._model import JointSquaredError, Problem
from ..._runtime import Array
from ..inner.groups import GroupSolver
from ..inner.likelihood import LikelihoodSolvers
from ..inner.subproblem import copy_records, gather, put_first
from ..standard_form import StandardForm
from .state import PathState

# A working set's spare room grows with this power of the groups' size.
BREADTH = 0.75
# There is always room for the largest group of such a score.
HIGH_SCORE = 0.9


class GroupedPath(PathState):
    _longest_step = 0.6  # each continuation step takes a new model, nearly whatever its length

    def __init__(self, problem: Problem, form: StandardForm, center: Array, owners: Array) -> None:
        self._owners, self._sums = owners, np.empty(owners.max() + 1)
        self._sizes = np.bincount(owners)
        self._breadth = (len(owners) / len(self._sums)) ** BREADTH
        self._responses = form.outputs if isinstance(form.task.loss, JointSquaredError) else 1
        super().__init__(problem, form, center)
        self._groups = GroupSolver(form, self._responses, self._noise)

    def _pool_scores(self) -> None:
        screen.pool_scores(self._ws.scores, self._ws.l1, self._owners, self._sums)
        self._make_room()

    def _make_room(self) -> None:
        self._tied = int(self._sizes[self._sums > HIGH_SCORE].max(initial=0))

    def _anchor_on(self, residual: Array, gradient: Array) -> float:
        largest, ws = super()._anchor_on(residual, gradient), self._ws
        self._pool_scores()
        if not largest:
            return 0.0
        pooled = self._sums[self._sums < np.inf].max()
        for array in ws.anchor, ws.products, ws.scores, self._sums:
            array /= pooled
        self._make_room()
        return largest * pooled

    def _screen(self) -> bool:
        super()._screen()
        self._pool_scores()
        self._doubted = (
            (self._sums > 1).nonzero()[0] if self._ws.state["binding"] else self._ids[:0]
        )
        # The last rank is for the other groups that share a doubted one's columns.
        self._ranks = np.full(len(self._sums), len(self._doubted))
        self._ranks[self._doubted] = np.arange(len(self._doubted))
        self._squares = np.zeros((self._ws.state["checked"].item(), len(self._doubted) + 1))
        return self._doubted.size > 0

    def _check_exactly(self, products: Array, ids: Array) -> None:
        ranks = self._ranks[self._owners[ids]]
        screen.add_squared_ratios(self._ws, products, ids, ranks, self._squares)

    def _proven_steps(self) -> int:
        squares, ws = self._squares[:, :-1], self._ws
        if (violated := (squares > 1).any(axis=1)).any():
            ws.state["proven"] = violated.argmax()
            self._sums[self._doubted] = np.sqrt(squares.max(axis=0))
            ws.scores[:] = self._sums[self._owners]
        count = super()._proven_steps()
        self._pool_scores()
        return count

    def _solve_on(self, store: Store, records: Array) -> tuple[int, int]:
        if self._responses == 1 and not self._step_lams:  # the fit that the path starts from
            return super()._solve_on(store, records)
        form, ids, step = self._form, self._ids, self._responses
        order = np.lexsort((ids, form.columns_of(ids), self._owners[ids]))
        put_first(records, order)
        ids, owners = ids[order], self._owners[ids[order]]
        columns = records if step == 1 else copy_records(records, slice(None, None, step))
        sub = gather(form, store, ids[::step].copy(), _laid_out(columns, len(form.root)))
        if isinstance(self._inner, LikelihoodSolvers):
            self._inner.drop_bad_start(sub)
        starts = np.append(0, np.flatnonzero(owners != np.append(owners[1:], -1)) + 1)
        return self._groups.solve(sub, records, starts, self._batch), sub.done


def _laid_out(records: Array, n: int) -> Array:
    """For a dense block in their present order."""
    records["start"] = n * np.arange(len(records))
    return records
