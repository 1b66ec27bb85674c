"""Genotypes as a PLINK file packs them, read in place."""

from typing import Any

import numpy as np

from .._kernels.packed import BAND, COLUMNS, MOST_VECTORS, add_products, decode
from .._runtime import Array, Selection, checkpoint, parallel_map, split
from .base import TILE_ENTRIES, Design, Gaps, indices_of, tiles

# The count of the first allele for each code, or -1 for a missing call.
COUNTS = np.array([2.0, -1.0, 1.0, 0.0])
_CODES_OF_BYTES = np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3
# The columns that a kernel reads before it returns.
STRIPE = 256 * COLUMNS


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

    def moments(self, weights: Array, targets: Array) -> Array:
        out = np.empty((len(weights), 4, self.shape[1]))
        for own, pair in zip(out, np.stack([weights, targets], axis=1), strict=True):
            own[0] = self._decoded(pair[0].argmax(keepdims=True), slice(None))[:, 0]
            own[[1, 3, 2]] = self._sums(pair, self._variants, COUNTS, self._fills, own[0])
        return out

    def observed(self, weights: Array) -> Array:
        counts, present = (
            self._sums(weights[None], self._variants, by_code, np.zeros(self.shape[1]))[0]
            for by_code in (COUNTS, 1.0 * (COUNTS >= 0))
        )
        # Both sums round alike, so a variant that does not vary gets its own count exactly.
        means = counts / np.maximum(present, weights[weights > 0].min())
        return np.array([means, 2 * means, weights.sum() - present])  # no count is over 2

    def filled(self, gaps: Gaps) -> Design:
        return GenotypeDesign(self._packed, self._samples, self._variants, gaps.fills)

    def products(self, vectors: Array, columns: Selection, center: Array) -> Array:
        # Counts are small, so centring afterwards costs few digits.
        out, variants = np.outer(vectors.sum(axis=1), -center), self._variants[columns]
        for some in split(len(vectors), -(-len(vectors) // MOST_VECTORS)):
            out[some] += self._sums(vectors[some], variants, COUNTS, self._fills[columns])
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
        return np.where(COUNTS < 0, self._fills[columns][:, None], COUNTS)

    def _decoded(self, rows: Selection, columns: Selection, center: Any = 0.0) -> Array:
        samples, variants = self._samples[rows].copy(), self._variants[columns].copy()
        out = np.empty((len(variants), len(samples)))
        decode(self._packed, variants, samples, (self._values(columns).T - center).T.copy(), out)
        return out

    def _sums(
        self, vectors: Array, variants: Array, by_code: Array, fills: Array, origins: Any = None
    ) -> Array:
        """Each vector's products with the variants; with `origins`, also the sums of squares."""
        length, count, centred = self._packed.shape[1], len(variants), origins is not None
        table = _aligned(by_code[_CODES_OF_BYTES])
        spread = _aligned(np.array([np.bincount(self._samples, v, 4 * length) for v in vectors]))
        out = np.empty((len(vectors) + centred, count))

        def fill(first: int) -> None:
            part = slice(first, min(first + STRIPE, count))
            some = np.arange(first, part.stop + -part.stop % COLUMNS).clip(max=count - 1)
            sums, shifts = np.zeros((len(some), len(out), 4)), origins[some] if centred else None
            for start in range(0, length, BAND):
                checkpoint()
                band, own = (start, start + BAND), tuple(spread[:, 4 * start :])
                add_products(
                    self._packed, variants[some], band, table, fills[some], shifts, own, sums
                )
            out[:, part] = sums[: part.stop - first].sum(axis=2).T

        parallel_map(fill, range(0, count, STRIPE), 4 * length * out.size)
        return out


def _aligned(values: Array) -> Array:
    """A copy in which no four values lie across two cache lines."""
    room = np.empty(values.size + 4)
    out = room[-room.ctypes.data // 8 % 4 :][: values.size].reshape(values.shape)
    out[:] = values
    return out
