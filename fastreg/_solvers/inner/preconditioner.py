"""A metric on the residual in which coordinate descent is fast.

In text, a few long documents dominate many columns, and all frequent words share one direction.
Both make columns nearly parallel. The preconditioned problem takes weight from those rows and from
that direction, and holds the missing share of the residual at a predicted value. Its weighted
residual is a dual point of the true problem, and the true gap says when the prediction was good.
"""

import numpy as np

from ..._kernels.block import Block
from ..._kernels.descent import PACKED, Packed, pack, survey
from ..._runtime import Array
from .subproblem import Subproblem, copy_records
from .subspace import Subspace

# Rows are weighted down, at most to the floor, until none has more than this total leverage.
LEVERAGE, WEIGHT_FLOOR = 0.8, 0.003
# Weights short of full balance: the smaller they are, the more rests on the prediction.
DAMPING = 0.8
# The weight taken from the columns' principal direction.
DEFLATION = 0.9


class Preconditioner:
    """The metric, and what is packed under it: the subspace, then the columns `cycled`."""

    def __init__(self, n: int, deflates: bool, balances: bool = True) -> None:
        self._balances = balances
        # Counts share a positive direction; the ripple leaves something of it after centring.
        principal = 1 + np.cos(np.arange(n)) if deflates else np.zeros(n)
        self._adopt(np.ones(n), principal, DEFLATION)

    def _adopt(self, weights: Array, principal: Array, deflation: float) -> None:
        self._weights, self._principal, self._deflation = weights, principal, deflation
        self.scale, self.cycled, self.age = np.sqrt(weights), np.zeros(0, np.int64), 0
        vars(self).pop("packed", None)  # free its memory

    def include(self, sub: Subproblem, wanted: Array, subspace: Subspace) -> None:
        """Pack those of the `wanted` columns, a mask, that are not packed yet."""
        if not self.age or not np.array_equal(subspace.free, self.subspace.free):
            self._begin_packing(sub, subspace)
        missing = wanted.copy()
        missing[self.cycled] = False
        joining = missing.nonzero()[0]
        # Columns of equal length in a row let the processor predict the end of each loop.
        lengths = np.minimum(sub.columns["length"][joining], 0xFFFF).astype(np.uint16)
        joining = joining[np.argsort(lengths, kind="stable")]
        self.cycled, self.age = np.concatenate([self.cycled, joining]), self.age + 1
        self._pack(sub.block, sub.columns, joining)

    def _begin_packing(self, sub: Subproblem, subspace: Subspace) -> None:
        centering = _unit(self.scale * sub.block.root) * sub.centered
        common = self.scale * self._principal
        common = _unit(common - (centering @ common) * centering) * np.sqrt(self._deflation)
        self._axes = np.array([centering, common])
        self.subspace, self.cycled = subspace, self.cycled[:0]
        room, count = len(sub.block.values) + subspace.vectors.size, len(subspace.vectors)
        self._records = np.empty(count + len(sub.columns), PACKED)
        # In the plain metric, dense columns are cycled where they lie.
        self._in_place = not (sub.sparse or count or common.any() or self._weights.min() < 1)
        values = sub.block.values if self._in_place else np.empty(room)
        rows = np.empty(room * sub.sparse, np.uint32)
        self.packed = Packed(values, rows, self._records[:0], self._axes)
        self._pack(*subspace.as_columns(sub.block, sub.columns), np.arange(count))

    def _pack(self, block: Block, columns: Array, chosen: Array) -> None:
        count = len(self.packed.columns) + len(chosen)
        self.packed = self.packed._replace(columns=self._records[:count])
        if not self._in_place:
            pack(block, columns, chosen, self.scale, self.packed)
            return
        new, own = self._records[count - len(chosen) : count], copy_records(columns, chosen)
        new.fill(0)
        new["square"] = own["norm"] ** 2
        for name in ("start", "length", "l1", "l2", "lower", "upper"):
            new[name] = own[name]

    def packed_coefs(self, coefs: Array) -> Array:
        return np.concatenate([np.zeros(len(self.subspace.vectors)), coefs[self.cycled]])

    def unpacked_coefs(self, packed: Array, old: Array, columns: Array) -> Array:
        new, count = old.copy(), len(self.subspace.vectors)
        new[self.cycled] = packed[count:]
        return self.subspace.apply(packed[:count], old, new, columns)

    def residual(self, true_residual: Array, held: Array) -> Array:
        """The preconditioned problem's residual. Times `scale`, it is a dual point."""
        moved = self.scale * (true_residual - held)
        total = moved + held / self.scale
        return total - [self._axes[0] @ total, self._axes[1] @ moved] @ self._axes

    def renew(self, sub: Subproblem) -> None:
        """Fit the metric to the packed columns that are in use, and unpack them all."""
        # Dense columns without a common direction are best left as they are.
        if not self.cycled.size or not ((sub.sparse and self._balances) or self._principal.any()):
            self._adopt(self._weights, self._principal, self._deflation)
            return
        usage = np.zeros((len(self.scale), 2))
        survey(self.packed, self.packed_coefs(sub.columns["coef"]), usage)
        leverage, principal = usage.T
        most = LEVERAGE * max(1.0, len(self.cycled) / max(int(np.count_nonzero(leverage)), 1))
        weights = np.clip(most * self._weights / (leverage + 1e-300), WEIGHT_FLOOR, 1.0) ** DAMPING
        self._adopt(weights, principal / self.scale, DEFLATION)

    def relax(self, misses: Array) -> None:
        """Rely less on the prediction, where it has missed the residual by `misses`."""
        squares, along = misses**2, _unit(self.scale * self._axes[1]) @ misses
        weights = np.where(squares > squares.mean(), np.sqrt(self.scale), self._weights)
        deflation = self._deflation / (2 if 4 * along**2 > squares.sum() else 1)
        self._adopt(weights, self._axes[1] / self.scale, deflation)


def _unit(vector: Array) -> Array:
    return vector / (np.sqrt(vector @ vector) or 1.0)
