"""A Dask array. The kernels run where its chunks are, on the user's scheduler."""

from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array
import numpy as np

from .._runtime import checkpoint
from .base import Design, Gaps, Merge, OfSlab
from .chunked import ChunkedDesign
from .dense import readable


class DaskDesign(ChunkedDesign):
    def __init__(self, array: dask.array.Array) -> None:
        self._array, self._chunks = array, array.to_delayed()
        super().__init__(array.chunks, array.dtype)

    def _chunk(self, i: int, j: int) -> Any:
        return self._chunks[i, j]

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return dask.delayed(function, pure=False)(*arguments)

    def _collect(self, results: list[Any]) -> Sequence[Any]:
        checkpoint()
        return dask.compute(*results)

    def filled(self, gaps: Gaps) -> Design:
        array = self._array.astype(float)
        fills = dask.array.from_array(gaps.fills, (array.chunks[1],))
        return DaskDesign(dask.array.where(abs(array) <= gaps.limit, array, fills))

    def slab(self, axis: int, part: slice) -> Any:
        return readable((self._array[:, part] if axis else self._array[part]).compute())

    def reduce_slabs[Result](
        self, axis: int, function: OfSlab[Result], combine: Merge[Result]
    ) -> Result:
        # A Gram matrix needs whole rows or whole columns together: the workers exchange them.
        array = self._array
        if array.numblocks[1 - axis] > 1:
            array = array.rechunk({axis: "auto", 1 - axis: -1})
        edges = np.cumsum([0, *array.chunks[axis]]).tolist()
        shared = dask.delayed([function], traverse=False)  # its arrays travel once
        parts = [
            self._call(_apply, shared, slab, slice(start, stop))
            for slab, start, stop in zip(array.to_delayed().ravel(), edges, edges[1:], strict=False)
            if start < stop
        ]
        return self._collect([self._fold(combine, parts)])[0]


def _apply[Result](function: list[OfSlab[Result]], slab: Any, part: slice) -> Result:
    return function[0](readable(slab), part)
