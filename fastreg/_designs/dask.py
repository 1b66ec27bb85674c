"""A Dask array. The kernels run where its chunks are, on the user's scheduler."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array
import numpy as np

from .._checks import real_array
from .._memory import require_memory
from .._runtime import checkpoint
from .._types import Array
from .base import Result
from .chunked import ChunkedDesign
from .dense import readable


class DaskDesign(ChunkedDesign):
    remote = True

    def __init__(self, array: dask.array.Array, ones: bool) -> None:
        array = array.map_blocks(
            _as_declared, meta=np.empty((0, 0), array.dtype), dtype=array.dtype
        )
        if ones:
            column = dask.array.ones(
                (len(array), 1), dtype=array.dtype, chunks=(array.chunks[0], 1)
            )
            array = dask.array.hstack([array, column])
        self._array = array
        super().__init__(array.to_delayed(), array.chunks[0], array.chunks[1], array.dtype)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return dask.delayed(function, pure=False)(*arguments)

    def _collect(self, results: list[Any]) -> Sequence[Any]:
        checkpoint()
        return dask.compute(*results)

    def slab(self, axis: int, part: slice) -> Any:
        return readable((self._array[:, part] if axis else self._array[part]).compute())

    def reduce_slabs(
        self,
        axis: int,
        function: Callable[[Any, slice], Result],
        combine: Callable[[Result, Result], Result],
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


def _as_declared(chunk: Any, block_info: Any = None) -> Array:
    """The chunk as the NumPy array that X promises. Neither Dask nor the kernels check that."""
    declared = block_info[None]
    name = f"X's chunk {tuple(map(int, declared['chunk-location']))}"
    shape, dtype = tuple(map(int, declared["chunk-shape"])), declared["dtype"]
    if hasattr(chunk, "todense"):  # SciPy's sparse arrays, and those of the `sparse` package
        require_memory(math.prod(shape), f"{name}, made dense,", "Use smaller chunks.")
        chunk = chunk.todense()
    chunk = real_array(name, chunk)
    if chunk.shape != shape:
        raise ValueError(
            f"{name} has shape {chunk.shape}, but X declares {shape}. "
            "Give the true sizes where X is built, or call X.compute_chunk_sizes()."
        )
    if not np.can_cast(chunk.dtype, dtype):
        raise TypeError(
            f"{name} holds {chunk.dtype} values, but X declares {dtype}. "
            f"Give the true dtype where X is built, or pass X.astype('{chunk.dtype}')."
        )
    return chunk.astype(dtype, copy=False)


def _apply(function: list[Callable[[Any, slice], Result]], slab: Any, part: slice) -> Result:
    return function[0](readable(slab), part)
