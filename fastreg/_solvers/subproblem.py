"""A task restricted to its candidate columns: all that an inner solver sees."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .._designs.sparse import block_matrix
from .._designs.store import ColumnStore
from .._kernels import block as block_kernels
from .._kernels.block import CANDIDATE, Block
from .._kernels.gap import Batch, rounding_level
from .._kernels.jit import exposed
from .._memory import require_memory
from .._problem import Problem
from .._types import Array
from .target import Target

correlate, subtract = exposed(block_kernels.correlate), exposed(block_kernels.subtract)


@dataclass
class Subproblem:
    block: Block
    columns: Array  # a CANDIDATE record each
    y: Array
    residual: Array  # like `gradient`, it is the solver's to fill
    gradient: Array
    centered: bool
    empty_objective: float
    max_nonzero: int
    gram: Array  # of all of X, or empty
    done: int = 0  # steps of the batch solved so far

    @property
    def sparse(self) -> bool:
        return self.block.rows.size > 0

    @property
    def rows(self) -> Array | None:
        return self.block.rows if self.sparse else None

    @property
    def rounding(self) -> float:
        return rounding_level(len(self.residual))

    def move_to(self, coefs: Array) -> None:
        """Set the coefficients, and compute the residual anew.

        Updating it instead would keep the rounding of any large trial step.
        """
        self.columns["coef"], self.residual[:] = coefs, self.y
        self.subtract(coefs, self.residual)

    def subtract(self, steps: Array, vector: Array) -> None:
        subtract(self.block, self.rows, self.columns, len(steps), steps, vector)

    def correlate(self, vector: Array) -> None:
        correlate(self.block, self.rows, self.columns, len(self.gradient), vector, self.gradient)

    def stored_columns(self, which: Array) -> tuple[Any, Array]:
        """These candidates as the rows of a dense or sparse array, and their offsets."""
        chosen = self.columns[which]
        if self.sparse:
            return block_matrix(self.block, chosen["start"], chosen["length"]), chosen["offset"]
        return self.block.values.reshape(-1, len(self.y))[which], chosen["offset"]

    def dense_columns(self, which: Array) -> Array:
        """These candidates, centred, one a row."""
        stored, offsets = self.stored_columns(which)
        return stored.toarray() - np.outer(offsets, self.block.root) if self.sparse else stored


class InnerSolver(Protocol):
    def solve(self, sub: Subproblem, batch: Batch) -> bool:
        """Record the batch's steps from `sub.done` on. False asks for another method."""

    def kept(self, sub: Subproblem) -> Array:
        """The records, the support's among them, that must lead the next batch's candidates."""

    def restart(self) -> None:
        """Forget the path so far: the next batch begins from other coefficients."""


def restrict(
    problem: Problem, target: Target, store: ColumnStore, ids: Array, kept: Array
) -> Subproblem:
    """Gather the columns `ids`, of which the first ones carry on from the records `kept`."""
    stats, l1_ratio, count = target.columns, target.task.l1_ratio, len(ids)
    if not store.design.sparse:
        advice = "Stop the path sooner, with lam_min_ratio or max_nonzero."
        require_memory(count * len(target.y), f"Solving for {count:,} columns at once", advice)
    block, starts, offsets = store.local.gather(
        store.slots(ids), stats.origin[ids], stats.offset[ids], target.root
    )
    fields = np.zeros(count, CANDIDATE)
    fields["id"], fields["offset"], fields["norm"] = ids, offsets, stats.penalty.spread[ids]
    fields["start"], fields["length"] = starts[:-1], starts[1:] - starts[:-1]
    fields["l1"] = l1_ratio * stats.penalty.l1[ids]
    if l1_ratio < 1:
        fields["l2"] = (1 - l1_ratio) * stats.penalty.l2[ids]
    if problem.bounds is None:
        fields["lower"], fields["upper"] = -np.inf, np.inf
    else:
        fields["lower"], fields["upper"] = problem.bounds[0][ids], problem.bounds[1][ids]
    fields["place"] = -1
    fields["place"][: len(kept)], fields["coef"][: len(kept)] = kept["place"], kept["coef"]

    limit = target.task.max_nonzero
    return Subproblem(
        block,
        fields,
        target.y,
        np.empty(len(target.y)),
        np.empty(count),
        target.centered,
        0.5 * float(target.y @ target.y),
        count if limit is None else min(count, limit + problem.ones),
        target.gram,
    )
