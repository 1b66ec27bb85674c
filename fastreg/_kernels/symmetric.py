"""Work on whole Gram matrices, without the GIL that SciPy's wrappers would hold."""

from .._runtime import Array
from .blas import fortran
from .jit import kernel
from .scalars import smaller


def add_gram(tile: Array, rows: slice, total: Array) -> None:
    """Add tile[rows].T @ tile[rows] to the upper triangle of the square `total`."""
    lines, by_rows = (tile, True) if tile.flags.c_contiguous else (tile.T, False)
    if total.size:  # BLAS refuses a stride of zero
        _syrk(lines, by_rows, *rows.indices(len(tile))[:2], total)


@kernel
def _syrk(lines: Array, by_rows: bool, start: int, stop: int, total: Array) -> None:
    side, count, stride = len(total), stop - start, lines.shape[1]
    if by_rows:
        fortran("dsyrk LN", (side, count, 1.0, (lines, start, 0), stride, 1.0, total, side))
    else:
        fortran("dsyrk LT", (side, count, 1.0, (lines, 0, start), stride, 1.0, total, side))


@kernel
def cholesky(matrix: Array) -> bool:
    """Overwrite a symmetric matrix with its upper factor R, unless a pivot is not positive."""
    side = len(matrix)
    for i in range(side):
        for j in range(i):
            matrix[i, j] = 0.0
    return fortran("dpotrf L", (side, matrix, side, 0)) == 0.0


@kernel
def add_multiple(times: float, matrix: Array, total: Array) -> None:
    for i in range(len(matrix)):
        fortran("daxpy", (matrix.shape[1], times, (matrix, i, 0), 1, (total, i, 0), 1))


@kernel
def mirror(upper: Array, times: float, shift: Array, out: Array) -> None:
    """The leading square of out = times * this upper triangle, mirrored, - shift shift'."""
    side = len(out)
    for top in range(0, side, 8):  # eight rows fill a cache line of each column
        for j in range(top, side):
            for i in range(top, smaller(top + 8, j + 1)):
                out[i, j] = out[j, i] = times * upper[i, j] - shift[i] * shift[j]
