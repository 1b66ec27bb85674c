"""Designs side by side. Each is read in its own way, and the whole counts as dense."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from .._runtime import Array, Selection
from .base import TILE_ENTRIES, Design, Gaps, Operator, indices_of, overlaps
from .dense import DenseDesign, LazySlab, Tile


class StackedDesign(Design):
    def __init__(self, parts: Sequence[Design]) -> None:
        self.parts, self.edges = parts, np.cumsum([0, *(part.shape[1] for part in parts)])
        self.shape = parts[0].shape[0], int(self.edges[-1])
        self.ranges = [slice(*pair) for pair in itertools.pairwise(self.edges.tolist())]
        self.always_finite = all(part.always_finite for part in parts)
        copied = sum(part.shape[1] for part in parts if not isinstance(part, DenseDesign))
        self.least_slabs = copied * self.shape[0] // (2 * TILE_ENTRIES)

    def split(self, columns: Selection) -> Iterator[tuple[int, Any, Any]]:
        """Each part that has some of these columns, their places among them, and in the part."""
        if isinstance(columns, slice):
            first, last, _ = columns.indices(self.shape[1])
            for k, own in enumerate(self.ranges):
                if (low := max(first, own.start)) < (high := min(last, own.stop)):
                    local = slice(low - own.start, high - own.start)
                    yield k, slice(low - first, high - first), local
            return
        owners = self.edges.searchsorted(columns, "right") - 1
        for k in np.bincount(owners).nonzero()[0].tolist():
            places = (owners == k).nonzero()[0]
            yield k, places, columns[places] - self.edges[k]

    def _each(self) -> Iterator[tuple[Design, slice]]:
        return zip(self.parts, self.ranges, strict=True)

    def center_near(self, means: Array) -> Array:
        return np.concatenate([part.center_near(means[own]) for part, own in self._each()])

    def moments(self, weights: Array, targets: Array) -> Array:
        return np.concatenate([part.moments(weights, targets) for part in self.parts], axis=2)

    def observed(self, weights: Array) -> Array:
        return np.hstack([part.observed(weights) for part in self.parts])

    def filled(self, gaps: Gaps) -> Design:
        return StackedDesign([part.filled(gaps.of(own)) for part, own in self._each()])

    def products(self, vectors: Array, columns: Selection, center: Array) -> Array:
        out = np.empty((len(vectors), len(center)))
        for k, places, own in self.split(columns):
            out[:, places] = self.parts[k].products(vectors, own, center[places])
        return out

    def multiply(self, rows: Selection, columns: Selection, center: Array, coefs: Any) -> Array:
        out = np.zeros((len(indices_of(rows, self.shape[0])), coefs.shape[1]))
        for k, places, own in self.split(columns):
            out += self.parts[k].multiply(rows, own, center[places], coefs[places])
        return out

    def operator(self, means: Array, deviations: Array) -> Operator:
        each = [(part.operator(means[own], deviations[own]), own) for part, own in self._each()]
        return Operator(
            lambda coefs: np.sum([part.multiply(coefs[own]) for part, own in each], axis=0),
            lambda vectors: np.hstack([part.products(vectors) for part, _ in each]),
            np.concatenate([part.shift for part, _ in each]),
        )

    def take(self, columns: Array) -> Array:
        out = np.empty((len(columns), self.shape[0]))
        for k, places, own in self.split(columns):
            out[places] = self.parts[k].take(own)
        return out

    def gather_into(self, out: Array, chosen: Array, ids: Array, *statistics: Array) -> None:
        for k, places, own in self.split(chosen):
            for run in np.split(np.arange(len(places)), (np.diff(places) > 1).nonzero()[0] + 1):
                here = slice(places[run[0]], places[run[-1]] + 1)
                self.parts[k].gather_into(out[here], own[run], ids[here], *statistics)

    def slab(self, axis: int, part: slice) -> Any:
        if axis:
            slabs = [self.parts[k].slab(1, own) for k, _, own in self.split(part)]
        else:
            slabs = [each.slab(0, part) for each in self.parts]
        return StackedSlab([s.toarray() if scipy.sparse.issparse(s) else s for s in slabs])


class StackedSlab(LazySlab):
    def __init__(self, slabs: list[Any]) -> None:
        self._slabs, self._edges = slabs, np.cumsum([0, *(slab.shape[1] for slab in slabs)])
        self.shape = len(slabs[0]), int(self._edges[-1])

    def tile(self, tile: Tile) -> Array:
        pieces = []
        for k, own, columns in overlaps(self._edges, tile.columns):
            centers, scales = tile.centers[:, own].copy(), tile.column_scale[own]
            piece = tile._replace(columns=columns, centers=centers, column_scale=scales)
            pieces.append(piece.of(self._slabs[k]))
        if len(pieces) < 2:
            return pieces[0] if pieces else np.empty((len(tile.rows), 0))
        out = np.empty_like(max(pieces, key=np.size), shape=(len(tile.rows), len(tile.columns)))
        return np.concatenate(pieces, axis=1, out=out)
