"""A canonical float64 CSC array. It is centred implicitly and never made dense."""

from typing import Any

import numpy as np
import scipy.sparse

from .._kernels import sparse
from .._kernels.block import Block
from .._kernels.symmetric import mirror
from .._runtime import PIECE_WORK, Array, Selection, checkpoint, parallel_ranges, split
from .base import Design, Gaps, Gathered, Operator, indices_of, kernel_view, tiles


class SparseDesign(Design):
    sparse = by_column = True

    def __init__(self, matrix: scipy.sparse.csc_array) -> None:
        self.matrix, self.shape = matrix, matrix.shape
        data, rows, starts = map(np.ascontiguousarray, (matrix.data, matrix.indices, matrix.indptr))
        self._parts = tuple(map(kernel_view, (data, rows.view(f"u{rows.itemsize}"), starts)))

    @property
    def entries(self) -> int:
        return self.matrix.nnz + self.shape[1]

    def center_near(self, means: Array) -> Array:
        return np.broadcast_to(0.0, len(means))

    def moments(self, weights: Array, targets: Array) -> Array:
        n, p = self.shape
        out, pivots = np.empty((len(weights), 4, p)), weights.argmax(axis=1)

        def measure(start: int, stop: int) -> None:
            sparse.moments(self._parts, start, stop, pivots, weights, targets, np.zeros(n), out)

        parallel_ranges(measure, p, 10 * self.entries * len(weights))
        return out

    def products(self, vectors: Array, columns: Selection, center: Array) -> Array:
        (count, n), chosen = vectors.shape, indices_of(columns, self.shape[1])
        lanes = np.zeros((-(-count // sparse.LANES), n, sparse.LANES))
        for k in range(count):
            lanes[k // sparse.LANES, :, k % sparse.LANES] = vectors[k]
        out = np.empty((count, width := len(chosen)))
        work, parts = 16 * len(lanes) * width * self.entries / self.shape[1], self._parts
        parallel_ranges(lambda a, b: sparse.products(parts, chosen, a, b, lanes, out), width, work)
        return out

    def multiply(self, rows: Selection, columns: Selection, center: Array, coefs: Any) -> Array:
        X, shifted = self.matrix, center != 0
        # One index for both spares a copy of all the columns.
        matrix = X[rows, columns] if isinstance(columns, slice) else X[:, columns][rows]
        if not shifted.any():
            return matrix @ coefs
        out, matrix = matrix @ (coefs * ~shifted[:, None]), matrix[:, shifted].tocsr()
        for part in tiles(len(out), matrix.shape[1]):
            out[part] += (matrix[part].toarray() - center[shifted]) @ coefs[shifted]
        return out

    def operator(self, means: Array, deviations: Array) -> Operator:
        return super().operator(means, deviations)._replace(multiply=self.matrix.dot)

    def take(self, columns: Array) -> Array:
        return self.matrix[:, columns].T.toarray()

    def slab(self, axis: int, part: slice) -> Any:
        return self.matrix[:, part] if axis else self.matrix[part].tocsr()

    def gather(
        self, chosen: Array, ids: Array, origin: Array, offset: Array, root: Array
    ) -> Gathered:
        n, indptr, origin, offset = len(root), self.matrix.indptr, origin[ids], offset[ids]
        # A column with an origin has a mean so large that only explicit centring keeps its digits.
        lengths = np.where(origin != 0, n, indptr[chosen + 1] - indptr[chosen])
        starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        values, rows = np.empty(starts[-1]), np.empty(starts[-1], np.uint32)
        sparse.gather(self._parts, chosen, origin, offset, root, starts, values, rows)
        return Gathered(Block(values, rows, root), starts, np.where(lengths == n, 0.0, offset))

    def outer_products(self, scales: Array) -> Array:
        """X diag(scales) X', as a dense matrix."""
        (n, p), lengths = self.shape, np.diff(self.matrix.indptr).astype(float)
        total, work = np.zeros((n, n)), 10 * lengths @ lengths
        for part in split(p, 1 + int(work / PIECE_WORK)):
            checkpoint()
            sparse.add_outer_products(self._parts, part.start, part.stop, scales, total)
        mirror(total, 1.0, np.zeros(n), total)
        return total

    def observed(self, weights: Array) -> Array:
        def sums(values: Array) -> Array:
            return self._with_values(values).T @ weights

        data, p, live = self.matrix.data, self.shape[1], weights[self.matrix.indices] > 0
        present, origins, lengths = live & (data == data), np.zeros(p), np.diff(self.matrix.indptr)
        # A column without zeros gets an origin, so that the mean of a constant one is exact.
        owners = np.arange(p).repeat(lengths)
        origins[owners[present]] = data[present]
        origins[np.bincount(owners[live], minlength=p) < np.count_nonzero(weights)] = 0.0
        with np.errstate(all="ignore"):  # bad values are reported from the result
            absent, values = (
                sums(1.0 * np.isnan(data)),
                np.where(present, data - origins[owners], 0),
            )
            total = np.maximum(weights.sum() - absent, weights[weights > 0].min())
            means = origins + sums(values) / total
            return np.array([means, means**2 + sums(values**2) / total, absent])

    def filled(self, gaps: Gaps) -> Design:
        fills = gaps.fills.repeat(np.diff(self.matrix.indptr))
        return SparseDesign(self._with_values(Gaps(fills, gaps.limit).fill(self.matrix.data)))

    def _with_values(self, values: Array) -> scipy.sparse.csc_array:
        return scipy.sparse.csc_array((values, self.matrix.indices, self.matrix.indptr), self.shape)
