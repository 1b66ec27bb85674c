"""Genotypes as a PLINK file packs them, read in place."""

from typing import Any

import numpy as np

from .._kernels.packed import LANES, RUN, STRIPE, TILE, add_sums, decode
from .._runtime import Array, Selection, checkpoint, parallel_map, split, thread_count
from .base import TILE_ENTRIES, Design, Gaps, indices_of, tiles

# The count of the first allele for each code. The other code is a missing call.
COUNTS, MISSING = np.array([2.0, 0.0, 1.0, 0.0]), 1
_CODES = np.eye(4)


class GenotypeDesign(Design):
    """Some `samples` and `variants` of the packed bytes, which have one variant a row."""

    by_column = True

    def __init__(
        self, packed: Array, samples: Array, variants: Array, fills: Array | None = None
    ) -> None:
        self._packed, self._samples, self._variants = packed, samples, variants
        self.shape = len(samples), len(variants)
        self._fills = np.full(len(variants), np.nan) if fills is None else fills
        self.always_finite = not np.isnan(self._fills).any()
        self.least_slabs = self.entries // (8 * TILE_ENTRIES)

    def center_near(self, means: Array) -> Array:
        return np.zeros(len(means))

    def moments(self, weights: Array, targets: Array) -> Array:
        out, values = np.empty((len(weights), 4, self.shape[1])), self._values(slice(None))
        for own, pair in zip(out, zip(weights, targets, strict=True), strict=True):
            by_weight, by_target = np.hsplit(self._sums(np.array(pair), _CODES, slice(None)), 2)
            # About the commonest value, a constant column has no variance at all.
            own[0] = np.take_along_axis(values, by_weight.argmax(axis=1)[:, None], 1)[:, 0]
            shifted = values - own[0][:, None]
            own[1:] = np.sum([by_weight * shifted, by_weight * shifted**2, by_target * shifted], 2)
        return out

    def observed(self, weights: Array) -> Array:
        by_code = self._sums(np.array([weights, 0 * weights]), _CODES, slice(None))[:, :4]
        absent = by_code[:, MISSING].copy()
        by_code[:, MISSING] = 0.0
        shares = by_code / np.maximum(
            by_code.sum(axis=1, keepdims=True), weights[weights > 0].min()
        )
        return np.array([shares @ COUNTS, shares @ COUNTS**2, absent])

    def filled(self, gaps: Gaps) -> Design:
        return GenotypeDesign(self._packed, self._samples, self._variants, gaps.fills)

    def products(self, vectors: Array, columns: Selection, center: Array) -> Array:
        out, by_code = np.outer(vectors.sum(axis=1), -center), np.array([COUNTS, _CODES[MISSING]])
        for first in range(0, len(vectors), LANES // 2):
            some = slice(first, first + LANES // 2)
            sums = self._sums(vectors[some], by_code, columns).T[: 2 * len(out[some])]
            out[some] += sums[::2] + sums[1::2] * self._fills[columns]
        return out

    def multiply(self, rows: Selection, columns: Selection, center: Array, coefs: Any) -> Array:
        rows, columns = indices_of(rows, self.shape[0]), indices_of(columns, self.shape[1])

        def of_band(band: slice) -> Array:
            total = np.zeros((len(rows[band]), coefs.shape[1]))
            for part in tiles(len(columns), len(total)):
                checkpoint()
                total += self._decoded(rows[band], columns[part], center[part]).T @ coefs[part]
            return total

        work = len(rows) * len(columns) * (coefs.shape[1] + 8)
        return np.vstack(parallel_map(of_band, tiles(len(rows), 128) or [slice(0)], work))

    def take(self, columns: Array) -> Array:
        return self._decoded(slice(None), columns)

    def slab(self, axis: int, part: slice) -> Array:
        return self._decoded(*(slice(None), part) if axis else (part, slice(None))).T

    def _values(self, columns: Selection) -> Array:
        """Those of each column's four codes."""
        return np.where(_CODES[MISSING], self._fills[columns][:, None], COUNTS)

    def _decoded(self, rows: Selection, columns: Selection, center: Any = 0.0) -> Array:
        samples, variants = self._samples[rows].copy(), self._variants[columns].copy()
        out = np.empty((len(variants), len(samples)))
        decode(self._packed, variants, samples, (self._values(columns).T - center).T.copy(), out)
        return out

    def _sums(self, vectors: Array, by_code: Array, columns: Selection) -> Array:
        """For each column, the sums of vectors[a, i] by_code[b, code of i]. b varies fastest."""
        length, variants = 4 * (self._packed.shape[1] + RUN), self._variants[columns].copy()
        spread = np.array([np.bincount(self._samples, vector, length) for vector in vectors])
        values, sums = np.zeros((length, 4, LANES)), np.zeros((len(variants), LANES))
        lanes = np.einsum("ai,bc->icab", spread, by_code).reshape(length, 4, -1)
        values[..., : lanes.shape[2]] = lanes

        def add(part: slice) -> None:
            tile, tables = np.zeros((STRIPE, TILE), np.uint8), _aligned((2 * RUN, 16, LANES))
            for first in range(part.start, part.stop, STRIPE):
                checkpoint()
                some = slice(first, min(first + STRIPE, part.stop))
                add_sums(self._packed, variants[some], values, tile, tables, sums[some])

        parallel_map(add, split(len(variants), thread_count()), length * len(variants))
        return sums


def _aligned(shape: tuple[int, ...]) -> Array:
    """With each row of LANES values in one cache line."""
    room = np.empty(np.prod(shape) + LANES)
    return room[-room.ctypes.data // 8 % LANES :][: np.prod(shape)].reshape(shape)
