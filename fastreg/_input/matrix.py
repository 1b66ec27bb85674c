"""From whatever the user holds X in to a design."""

import math
import sys
from typing import Any

import numpy as np
import scipy.sparse

from .._designs import TILE_ENTRIES, DenseDesign, Design, LocalChunks, SparseDesign, is_readable
from .._runtime import Array, require_memory
from .checks import real_array, require_real
from .frames import index_of, is_frame, read_frame
lazy from .._designs.dask import DaskDesign

Names = Array | None

# Converting an X this small is quicker than reading it in place, and needs no kernels of its own.
SMALL_ENTRIES = 300_000


def as_design(X: Any, ones: bool = False, select: Names = None) -> tuple[Design, Names]:
    """X's design, with a last column of ones if asked, and its column names if it is a frame.

    `select` names the columns to take from a frame, in order.
    """
    names = None
    if is_frame(X):
        X, names = read_frame(X, select)
    elif index_of(X) is not None:
        raise ValueError(
            "X must be 2-D, but is a Series. "
            "Use X.to_frame().T for one row, or X.to_frame() for one column."
        )
    if scipy.sparse.issparse(X):
        _require_matrix(X.shape)
        matrix = _canonical(X)
        if ones:
            matrix = scipy.sparse.hstack([matrix, np.ones((X.shape[0], 1))], "csc")
        return SparseDesign(matrix), names
    if "dask.array" in sys.modules and isinstance(X, sys.modules["dask.array"].Array):
        if np.isnan(X.shape).any():
            raise ValueError("X has chunks of unknown size. Call X.compute_chunk_sizes() first.")
        _require_matrix(X.shape)
        require_real("X", X.dtype)
        checked = X.map_blocks(_as_declared, meta=np.empty((0, 0), X.dtype), dtype=X.dtype)
        return DaskDesign(checked, ones), names
    array = real_array("X", X)
    _require_matrix(array.shape)
    if ones:
        return LocalChunks([array, np.ones((len(array), 1), array.dtype)]), names
    if array.size <= SMALL_ENTRIES:
        return DenseDesign(np.asfortranarray(array, float)), names
    if is_readable(array) or array.size <= TILE_ENTRIES:
        return DenseDesign(array), names
    return LocalChunks([array]), names


def _require_matrix(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be 2-D, with one row an observation, but has shape {shape}. "
            "Use X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    if 0 in shape:
        raise ValueError(f"X is empty: its shape is {shape}. Pass at least one row and one column.")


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


def _canonical(X: Any) -> scipy.sparse.csc_array:
    """Float64 CSC without duplicate entries. It shares those of X's arrays that fit already."""
    require_real("X", X.dtype)
    if X.shape[0] >= 1 << 32:
        raise ValueError(f"A sparse X may have up to 4,294,967,295 rows, not {X.shape[0]:,}.")
    try:
        # SciPy converts without checking either, so validate a fresh view of the same arrays.
        if X.format in ("csc", "csr", "bsr"):
            kind = getattr(scipy.sparse, f"{X.format}_array")
            view = kind((X.data, X.indices, X.indptr), shape=X.shape)
            view.check_format(full_check=True)
            if (view.indptr[1:] < view.indptr[:-1]).any():  # not checked when nnz is 0
                raise ValueError("indptr must not decrease")
        else:
            coo = X.tocoo()
            view = scipy.sparse.coo_array((coo.data, coo.coords), shape=X.shape)
    except ValueError as error:
        raise ValueError(f"X has malformed sparse indices ({error}). Build it again.") from error
    matrix = view.tocsc()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    parts = matrix.data.astype(float, copy=False), matrix.indices, matrix.indptr
    return scipy.sparse.csc_array(parts, shape=X.shape)
