"""X as a grid of dense chunks, each of which meets the kernels on its own."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._runtime import Array, Selection, checkpoint, split
from .base import TILE_ENTRIES, Design, Gaps, indices_of, overlaps
from .dense import DenseDesign, is_readable, readable


class ChunkedDesign(Design):
    def __init__(self, sizes: Sequence[Sequence[int]], dtype: Any) -> None:
        self._row_edges, self._column_edges = (np.cumsum([0, *axis]) for axis in sizes)
        self.shape = int(self._row_edges[-1]), int(self._column_edges[-1])
        self._dtype = DenseDesign(np.empty((1, 1), dtype)).array.dtype
        self.always_finite = self._dtype.kind != "f"

    @abstractmethod
    def _chunk(self, i: int, j: int) -> Any:
        """The one whose rows and columns begin at the i-th and j-th edges."""

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run a function where its arguments are. A subclass may put it off until `_collect`."""
        checkpoint()
        return function(*arguments)

    def _collect(self, results: list[Any]) -> Sequence[Any]:
        return results

    def _fold(self, combine: Callable[[Any, Any], Any], results: list[Any]) -> Any:
        while len(results) > 1:
            pairs = [results[k : k + 2] for k in range(0, len(results), 2)]
            results = [self._call(combine, *pair) if pair[1:] else pair[0] for pair in pairs]
        return results[0]

    def _bands(self, array: Array) -> list[tuple[int, Any]]:
        """Each band of rows, with its part of an array that has one entry a row."""
        bands = overlaps(self._row_edges, slice(None))
        return [(i, self._call(np.ascontiguousarray, array[..., rows])) for i, rows, _ in bands]

    def moments(self, weights: Array, targets: Array) -> Array:
        bands, stripes = self._bands(np.array([weights, targets])), []
        for j, _, _ in overlaps(self._column_edges, slice(None)):
            parts = [self._call(_moments, self._chunk(i, j), both) for i, both in bands]
            stripes.append(self._fold(_merge_moments, parts))
        return np.concatenate([sums for sums, *_ in self._collect(stripes)], axis=2)

    def products(self, vectors: Array, columns: Selection, center: Array) -> Array:
        bands, stripes = self._bands(vectors), []
        for j, places, local in overlaps(self._column_edges, columns):
            within = slice(int(local[0]), int(local[-1]) + 1)
            chunks = [(self._chunk(i, j), part) for i, part in bands]
            parts = [self._call(_products, *pair, within, center[places]) for pair in chunks]
            stripes.append(self._fold(np.add, parts))
        return np.hstack(self._collect(stripes))

    def multiply(self, rows: Selection, columns: Selection, center: Array, coefs: Any) -> Array:
        stripes, bands = list(overlaps(self._column_edges, columns)), []
        if not stripes:
            return np.zeros((len(indices_of(rows, self.shape[0])), coefs.shape[1]))
        for i, _, chosen in overlaps(self._row_edges, rows):
            parts = [
                self._call(_multiply, self._chunk(i, j), chosen, local, center[at], coefs[at])
                for j, at, local in stripes
            ]
            bands.append(self._fold(np.add, parts))
        return np.vstack(self._collect(bands))

    def observed(self, weights: Array) -> Array:
        def of_slab(slab: Array, _: slice) -> Array:
            return DenseDesign(slab).observed(weights)

        return self.reduce_slabs(1, of_slab, lambda *parts: np.hstack(parts))

    def take(self, columns: Array) -> Array:
        out, order = np.empty((len(columns), self.shape[0]), self._dtype), np.argsort(columns)
        places, parts = [], []
        for j, at, local in overlaps(self._column_edges, columns[order]):
            for i, rows, _ in overlaps(self._row_edges, slice(None)):
                places.append((order[at], rows))
                parts.append(self._call(_take, self._chunk(i, j), local))
        for place, values in zip(places, self._collect(parts), strict=True):
            out[place] = values
        return out


def _moments(chunk: Array, both: Array) -> tuple[Array, Array, Array]:
    return DenseDesign(chunk).moments(*both), both.sum(axis=2)[..., None], both[0].max(axis=1)


def _merge_moments(*parts: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
    """Move both parts' sums to the origin of the heavier row, and add them."""
    (first, _, first_peak), (second, _, second_peak) = parts
    merged = np.zeros_like(first)
    merged[:, 0] = np.where((first_peak >= second_peak)[:, None], first[:, 0], second[:, 0])
    with np.errstate(all="ignore"):  # bad values are reported from the result
        for sums, (weight, target), _ in parts:
            shift = sums[:, 0] - merged[:, 0]
            merged[:, 1] += sums[:, 1] + weight * shift
            merged[:, 2] += sums[:, 2] + shift * (2 * sums[:, 1] + weight * shift)
            merged[:, 3] += sums[:, 3] + target * shift
    return merged, parts[0][1] + parts[1][1], np.maximum(first_peak, second_peak)


def _products(chunk: Array, vectors: Array, columns: slice, center: Array) -> Array:
    return DenseDesign(chunk).products(vectors, columns, center)


def _multiply(chunk: Array, rows: Array, columns: Array, center: Array, coefs: Array) -> Array:
    return DenseDesign(chunk).multiply(rows, columns, center, coefs)


def _take(chunk: Array, columns: Array) -> Array:
    return DenseDesign(chunk).take(columns) if is_readable(chunk) else chunk[:, columns].T


class LocalChunks(ChunkedDesign):
    """An array that the kernels cannot read where it lies: strided, byte-swapped or float16.

    It is converted a tile at a time, so it is never copied whole.
    """

    def __init__(self, array: Array, gaps: Gaps | None = None) -> None:
        self._array, self._gaps = array, gaps
        self._parts = split(array.shape[1], 1 + array.size // TILE_ENTRIES)
        widths = [part.stop - part.start for part in self._parts]
        super().__init__(([len(array)], widths), float if gaps else array.dtype)
        self.least_slabs = self.entries // (8 * TILE_ENTRIES)

    def _chunk(self, i: int, j: int) -> Array:
        return self._values(slice(None), self._parts[j])

    def slab(self, axis: int, part: slice) -> Array:
        return readable(self._values(*(slice(None), part) if axis else (part, slice(None))))

    def filled(self, gaps: Gaps) -> Design:
        return LocalChunks(self._array, gaps)

    def _values(self, rows: slice, columns: slice) -> Array:
        values = self._array[rows, columns]
        return self._gaps.of(columns).fill(values.astype(float)) if self._gaps else values
