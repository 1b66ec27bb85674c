"""Ridge on sparse X by conjugate gradients: one Krylov space serves every lam."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsmr, svds

from ..._kernels.gap import GAP_FLOOR
from ..._model import SquaredError
from ..._runtime import Array, checkpoint
from .spectrum import Models
from .wide_columns import WideColumns

# Iterate to this share of `tol`: the error of the coefficients is the square root of the gap.
MARGIN = 1e-3
# The condition number up to which conjugate gradients keeps the digits that the gap needs.
GRADED = 1e9
# Up to this many columns are set apart, if their squares are this many times all the others'.
MOST_OUTLIERS, OUTLYING = 100, 1e4
# A column's penalty is negligible once lam is this share of its square.
NEGLIGIBLE = 1e-9


def shifted_cg(
    apply: Callable, b: Array, shifts: Array, allowed: Callable, max_iter: int
) -> tuple[Array, Array]:
    """Solve (M + shift I) x = b for falling shifts, and count each one's iterations.

    Conjugate gradients runs on the last system. The others' residuals are multiples `ratio` of its
    residual, so they need no products of their own. A system stops when its squared residual is
    within `allowed(shift, b.x)`; the larger shifts stop first.
    """
    x, directions = np.zeros((len(shifts), len(b))), np.tile(b, (len(shifts), 1))
    ratio, earlier, gained = np.ones(len(shifts)), np.ones(len(shifts)), np.zeros(len(shifts))
    residual, square, last_step, last_turn = b.copy(), b @ b, 1.0, 0.0
    counts, first = np.zeros(len(shifts), np.int64), 0
    for _ in range(max_iter):
        done = ratio[first:] ** 2 * square <= allowed(shifts[first:], gained[first:])
        if done.all():
            break
        first += int(done.argmin())
        checkpoint()
        image = apply(directions[-1]) + shifts[-1] * directions[-1]
        step = square / (directions[-1] @ image)
        now, before, extra = ratio[first:].copy(), earlier[first:], shifts[first:] - shifts[-1]
        change = 1 / (1 + extra * step + step * last_turn / last_step * (1 - now / before))
        x[first:] += (step * change)[:, None] * directions[first:]
        gained[first:] += step * change * now**2 * square
        residual -= step * image
        last_step, last_turn = step, (residual @ residual) / square
        square *= last_turn
        earlier[first:], ratio[first:] = now, now * change
        directions[first:] *= (last_turn * change**2)[:, None]
        directions[first:] += ratio[first:, None] * residual
        counts[first:] += 1
    return x, counts


def scaled_cg(
    apply: Callable, diagonal: Array, b: Array, shifts: Array, allowed: Callable, max_iter: int
) -> tuple[Array, Array]:
    """`shifted_cg`, but a lone system is scaled to a unit diagonal, which shifts do not allow."""
    if len(shifts) > 1:
        return shifted_cg(apply, b, shifts, allowed, max_iter)
    scale = 1 / np.sqrt(diagonal + shifts)
    least = scale.min() ** 2  # scaling shrinks the squared residual by no more than this

    def apply_scaled(x: Array) -> Array:
        return scale * (apply(scale * x) + shifts * scale * x)

    x, counts = shifted_cg(
        apply_scaled, scale * b, 0 * shifts, lambda _, gain: least * allowed(shifts, gain), max_iter
    )
    return scale * x, counts


def least_eigenvalue_bound(squares: Array, n: int) -> float:
    """A bound from above, given the columns' squared norms.

    Without its k largest columns, a matrix has a mean eigenvalue that bounds the whole's smallest.
    """
    rising = np.sort(squares[squares > 0])
    side = min(n, len(rising))
    return float((np.cumsum(rising)[-side:] / np.arange(1, side + 1)).min())


class IterativeRidge(WideColumns):
    """Works with A, the columns off the unpenalised ones and divided by sqrt(l2)."""

    @cached_property
    def _operands(self) -> tuple[Any, Any, Array]:
        # Products are twice as fast along the longer lines: each costs a mispredicted branch.
        stored = self._stored.tocsc() if len(self._squares) > len(self._live) else self._stored
        return stored, stored.T, np.sqrt(self._inverse_l2)

    def _times(self, x: Array) -> Array:
        checkpoint()
        _, matrix, scale = self._operands
        return self._free.remove(matrix @ (x.T * scale).T)

    def _transposed_times(self, r: Array) -> Array:
        transposed, _, scale = self._operands
        return ((transposed @ self._free.remove(r)).T * scale).T

    @property
    def _operator(self) -> LinearOperator:
        """For SciPy's solvers. Its checks would double the time of a small iteration."""
        shape = len(self._live), len(self._squares)
        forward, backward = self._times, self._transposed_times
        return LinearOperator(shape, forward, backward, forward, float, backward)

    def extremes(self) -> tuple[float, float]:
        """Stand-ins for the ends of the spectrum, from the columns' sizes and a few products."""
        A, squares = self._operator, self._squares
        if not squares.any():
            return 0.0, 0.0
        start = np.random.default_rng(0).standard_normal(min(A.shape))
        largest = svds(A, 1, tol=1e-4, v0=start, return_singular_vectors=False)[0] ** 2
        return largest, min(largest, least_eigenvalue_bound(squares, A.shape[0])) / 10

    @cached_property
    def least_lam(self) -> float:
        """Under this, the columns' scales defeat conjugate gradients, even without the outliers."""
        squares = self._squares * ~self._outliers
        if not squares.any():
            return 0.0
        return squares.max() / GRADED - least_eigenvalue_bound(squares, len(self._live))

    @cached_property
    def _outliers(self) -> Array:
        """The few columns that are far larger than all the others, such as a price among words."""
        return self._squares > OUTLYING * np.sort(self._squares)[-MOST_OUTLIERS:][0]

    def solve(self, loss: SquaredError, lams: Array, once: bool) -> Models:
        each = [self._solve_in_bands(y, lams) for y in self._targets(loss)]
        fields = (np.stack(field, axis=1) for field in zip(*each, strict=True))
        return Models(*(field.reshape(-1, *field.shape[2:]) for field in fields))

    def _solve_in_bands(self, y: Array, lams: Array) -> Models:
        """Outliers whose penalty is negligible are fitted as if free, and the gap pays for it."""
        ceilings = 1e3 ** np.ceil(np.log10(np.maximum(lams, 1e-300)) / 3)  # few sets, few solves
        outliers = self._outliers.nonzero()[0]
        freed = (NEGLIGIBLE * self._squares[outliers] > ceilings[:, None]) & (lams[:, None] > 0)
        starts, parts = (freed[1:] != freed[:-1]).any(axis=1).nonzero()[0] + 1, []
        for band in np.split(np.arange(len(lams)), starts):
            columns, system = outliers[freed[band[0]]], self
            if columns.size:
                l2 = self.columns.l2.copy()
                l2[columns] = 0.0
                system = IterativeRidge(self._problem, self._rows, self.columns._replace(l2=l2))
            models = system._solve(y, lams[band])
            neglected = lams[band] * (models.coefs[:, columns] ** 2 @ self.columns.l2[columns]) / 2
            parts.append(models._replace(gaps=models.gaps + neglected))
        return Models(*map(np.concatenate, zip(*parts, strict=True)))

    def _solve(self, y: Array, lams: Array) -> Models:
        b, positive = self._free.remove(y), lams[lams > 0]
        parts = [self._ridge(b, positive)] if positive.size else []
        if lams[-1] == 0:
            parts.append(self._least_squares(b))
        coefs, rss, gaps, n_iter = (np.concatenate(field) for field in zip(*parts, strict=True))
        coefs *= np.sqrt(self._inverse_l2)
        if self._unpenalised.size:
            self._fit_unpenalised(coefs, y - (self._stored.T @ coefs.T).T)
        return Models(coefs, rss, gaps, n_iter)

    def _ridge(self, b: Array, lams: Array) -> Models:
        tol, most = MARGIN * self._problem.tol, self._problem.max_iter
        times, transposed_times = self._times, self._transposed_times
        if len(b) < len(self._squares):
            # Scaling the rows would spread out the many eigenvalues near lam, and slow it down.
            a, counts = shifted_cg(
                lambda r: times(transposed_times(r)),
                b,
                lams,
                lambda lam, gain: tol * lam * gain,
                most,
            )
            x = transposed_times(a.T)
            residuals = b - times(x).T
            gaps = np.sum((residuals - lams[:, None] * a) ** 2, axis=1) / 2
            return Models(x.T, np.sum(residuals**2, axis=1), gaps, counts)

        def allowed(lam: Array, gain: Array) -> Array:
            return tol * lam * np.maximum(b @ b - gain, GAP_FLOOR * (b @ b))

        x, counts = scaled_cg(
            lambda w: transposed_times(times(w)),
            self._squares,
            transposed_times(b),
            lams,
            allowed,
            most,
        )
        residuals = b - times(x.T).T
        errors = transposed_times(residuals.T).T - lams[:, None] * x
        return Models(x, np.sum(residuals**2, axis=1), np.sum(errors**2, axis=1) / 2 / lams, counts)

    def _least_squares(self, b: Array) -> Models:
        """The residual is a dual point only once it is orthogonal to the columns; else use zero."""
        A, most = self._operator, self._problem.max_iter
        x, _, count, *_ = lsmr(A, b, atol=1e-15, btol=1e-15, conlim=0, maxiter=most)
        residual = b - A @ x
        rss, norms = residual @ residual, self.columns.norms * np.sqrt(self._inverse_l2)
        orthogonal = (np.abs(A.H @ residual) <= 1e-11 * norms * np.sqrt(b @ b)).all()
        gap = 0.0 if orthogonal else rss / 2
        return Models(x[None], np.array([rss]), np.array([gap]), np.array([count]))
