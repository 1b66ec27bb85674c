"""From arrays of any kind to a design."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
lazy import dask.array

from .._designs import (
    TILE_ENTRIES,
    DenseDesign,
    Design,
    LocalChunks,
    SparseDesign,
    StackedDesign,
    is_readable,
    readable,
)
from .._runtime import Array, require_memory
from .checks import real_array, require_real
from .frames import index_of
from .plink import Genotypes
lazy from .._designs.dask import DaskDesign

# Converting an X this small is quicker than reading it in place, and needs no kernels of its own.
SMALL_ENTRIES = 300_000
# Dense columns are made sparse beside so many times as many sparse ones, unless that copy would
# be large: of more columns and entries than these, and of more entries than the sparse ones have.
MOSTLY_SPARSE, FEW_DENSE, FEW_ENTRIES = 3, 300, 3e7


def read_matrix(X: Any) -> Any:
    """X as a real array, a canonical sparse one, a Dask array that checks itself, or genotypes."""
    if index_of(X) is not None:
        raise ValueError(
            "X must be 2-D, but is a Series. "
            "Use X.to_frame().T for one row, or X.to_frame() for one column."
        )
    is_stored = scipy.sparse.issparse(X) or _is_dask(X) or isinstance(X, Genotypes)
    X = X if is_stored else real_array("X", X)
    if _is_dask(X) and np.isnan(X.shape).any():
        raise ValueError("X has chunks of unknown size. Call X.compute_chunk_sizes() first.")
    _require_matrix(X.shape)
    if _is_dask(X):
        require_real("X", X.dtype)
        return X.map_blocks(_as_declared, meta=np.empty((0, 0), X.dtype), dtype=X.dtype)
    return _canonical(X) if scipy.sparse.issparse(X) else X


def design_of(matrices: Sequence[Any]) -> Design:
    """For matrices that `read_matrix` gave, side by side."""
    if len(matrices) == 1:
        return _design_of_one(matrices[0])
    dense = [matrix for matrix in matrices if isinstance(matrix, np.ndarray)]
    sparse = list(filter(scipy.sparse.issparse, matrices))
    n, p = matrices[0].shape[0], sum(matrix.shape[1] for matrix in matrices)
    width = sum(matrix.shape[1] for matrix in dense)
    if len(dense) + len(sparse) == len(matrices):
        few = width <= FEW_DENSE or n * width <= FEW_ENTRIES + sum(m.nnz for m in sparse)
        if few and p - width >= MOSTLY_SPARSE * width:
            blocks = [
                scipy.sparse.csc_array(readable(m) if isinstance(m, np.ndarray) else m)
                for m in matrices
            ]
            return SparseDesign(scipy.sparse.hstack(blocks, "csc", float))
        if n * p <= SMALL_ENTRIES:
            blocks = [m.toarray() if scipy.sparse.issparse(m) else m for m in matrices]
            return _design_of_one(np.hstack(blocks, dtype=float))
    remote = list(filter(_is_dask, matrices))
    if remote and len(remote) + len(dense) + len(sparse) == len(matrices) and width <= FEW_DENSE:
        blocks = [m if _is_dask(m) else _in_chunks(m, remote[0].chunks[0]) for m in matrices]
        return DaskDesign(dask.array.hstack(blocks))  # it makes Gram matrices on the workers
    return StackedDesign(list(map(_design_of_one, matrices)))


def _in_chunks(matrix: Any, rows: tuple[int, ...]) -> Any:
    return read_matrix(dask.array.from_array(matrix, (rows, FEW_DENSE), name=False, asarray=False))


def _is_dask(X: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(X, sys.modules["dask.array"].Array)


def _design_of_one(matrix: Any) -> Design:
    if scipy.sparse.issparse(matrix):
        return SparseDesign(matrix)
    if isinstance(matrix, Genotypes):
        return matrix._design()
    if _is_dask(matrix):
        return DaskDesign(matrix)
    if matrix.size <= SMALL_ENTRIES:
        return DenseDesign(np.asfortranarray(matrix, float))
    in_place = is_readable(matrix) or matrix.size <= TILE_ENTRIES
    return DenseDesign(matrix) if in_place else LocalChunks(matrix)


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
