"""Ridge through the p x p system."""

import numpy as np
from scipy.linalg import lapack

from .._lazy import lazy
from .._problem import Problem, Rows
from .._runtime import factoring
from .._types import Array
from .spectrum import Models, Spectrum
from .tall import MAX_CONDITION, Compressed


def trusted_cholesky(system: Array, norm: float) -> Array | None:
    """Overwrite a symmetric matrix with its factor; None if solving with it would lose digits."""
    with factoring(len(system)):
        factor, failed = lapack.dpotrf(system.T, overwrite_a=True, clean=False)
    return None if failed or lapack.dpocon(factor, norm)[0] < 1 / MAX_CONDITION else factor


class TallRidge:
    def __init__(self, problem: Problem, rows: Rows, data: Compressed) -> None:
        self._problem, self._rows, self._data = problem, rows, data
        self.origin, self.offset, self.penalty = data.origin, data.offset, data.penalty
        self._l2 = self.penalty.l2[data.columns]
        self._factors: dict[float, Array | None] = {}

    @lazy
    def _spectrum(self) -> Spectrum:
        return Spectrum(self._data.triangle[0], self._l2, len(self._l2))

    @property
    def unpenalised_rank(self) -> int:
        return self._spectrum.free.basis.shape[1]

    def eigenvalues(self, lam: float = 0.0) -> Array:
        return self._spectrum.eigenvalues

    def solve(self, y: Array, lams: Array, single: bool) -> Models:
        place = self._data.scatters.place(y)
        models = self._by_cholesky(place, lams[0]) if single and self._l2.size else None
        if models is None:
            models = self._spectrum.solve(self._data.triangle[1][:, place], lams)
        coefs = np.zeros((len(lams), len(self.origin)))
        coefs[:, self._data.columns] = models.coefs
        return models._replace(coefs=coefs)

    def basis(self, rows: Array) -> tuple[Array, Array]:
        """These rows of the eigenvectors, and of an orthonormal basis of what is unpenalised."""
        columns, root = self._data.columns, self._rows.root[rows, None]
        coefs, rank = self._spectrum.basis_coefs(), len(self._spectrum.eigenvalues)
        both = self._problem.design.multiply(rows, columns, self.origin[columns], coefs)
        both -= self.offset[columns] @ coefs
        both *= root
        return both[:, :rank], np.hstack([both[:, rank:], root[:, : self._problem.centered]])

    def projection(self, y: Array) -> tuple[Array, Array]:
        """The weighted y in the two bases of `basis`."""
        place, spectrum = self._data.scatters.place(y), self._spectrum
        compressed = self._data.triangle[1][:, place]
        free = np.append(compressed @ spectrum.free.basis, np.zeros(int(self._problem.centered)))
        return compressed @ spectrum.vectors, free

    def _by_cholesky(self, place: int, lam: float) -> Models | None:
        data = self._data
        gram, at = data.column_gram(), len(data.scatters.columns) + place
        scale = 1 / np.sqrt(gram.diagonal() + lam * self._l2)
        if lam not in self._factors:
            system = gram * np.outer(scale, scale)
            np.fill_diagonal(system, 1.0)
            self._factors = {lam: trusted_cholesky(system, np.abs(system).sum(axis=0).max())}
        if (factor := self._factors[lam]) is None:
            return None
        cross = data.gram[data.places, at]
        coefs = scale * lapack.dpotrs(factor, scale * cross)[0]
        gradient = cross - np.einsum("ij,j->i", gram, coefs)
        error = scale * (gradient - lam * self._l2 * coefs)
        gap = error @ lapack.dpotrs(factor, error)[0] / 2
        rss = max(data.gram[at, at] - coefs @ (cross + gradient), 0.0)
        return Models(coefs[None], np.array([rss]), np.array([gap]))
