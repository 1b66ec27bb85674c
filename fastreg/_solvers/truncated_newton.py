"""Ridge of a likelihood with many coefficients or rows: Newton steps by conjugate gradients.

No column can be screened, so a working set would hold X once for each class. Here X is read in
place. With the intercepts solved exactly, the residual is a dual point. The gap is then the sum of
g^2 / (2 lam l2) over the objective's gradient g.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from .._kernels.active_set import EXACT_SUPPORT
from .._kernels.gap import GAP_FLOOR
from .._kernels.newton import PRECISION
from .._model import Coefs, Derivatives, Problem, Solution
from .._runtime import Array, checkpoint, require_memory
from .standard_form import StandardForm

# Iterate to this share of `tol`: the error of the coefficients is the square root of the gap.
MARGIN = 0.01
NEWTON_STEPS, HALVINGS = 100, 50
# The share of the gradient that conjugate gradients may leave, and its iterations for one step.
FORCING, ITERATIONS = 0.1, 400
# The share of the loss's diagonal in the preconditioner. More would spread out the many
# eigenvalues near lam.
DIAGONAL = 0.01


class TruncatedNewton:
    """Coefficients have shape (p, K). The columns are centred, and all are penalised."""

    def __init__(self, problem: Problem, form: StandardForm) -> None:
        self._problem, self._form, self._rows = problem, form, form.task.rows
        self._loss = form.task.loss
        origin, offset, norms, _, _, l2 = (field[: form.p] for field in form.columns)
        self._X = problem.design.operator(origin + offset, np.where(l2 < np.inf, norms, np.inf))
        self._weights = self._rows.weights[:, None]
        self._usable, self._l2 = (l2 < np.inf)[:, None], np.where(l2 < np.inf, l2, 1.0)[:, None]
        self._coefs = np.zeros((form.p, form.outputs))
        self._fitted = np.zeros((len(form.root), form.outputs))
        self._intercepts = form.intercept

    def solve(self, lams: Array) -> Solution | None:
        """None if the columns are too ill-conditioned for this method."""
        size = (len(lams) + 10) * self._coefs.size
        require_memory(size, f"A ridge path of {len(lams):,} models", "Use fewer lams.")
        values, models = np.empty((len(lams), *self._coefs.T.shape)), []
        for k, lam in enumerate(lams):
            if (model := self._minimise(lam)) is None:
                return None
            values[k] = self._coefs.T
            models.append((self._intercepts, *model))
            checkpoint(1)
        (intercepts, *rest), form = map(np.array, zip(*models, strict=True)), self._form
        deviances, gaps, sweeps = (field[:, None] for field in rest)
        coefs, (origin, *_, scales, _, _) = Coefs.from_dense(values), form.columns
        intercepts = form.columns.intercepts(intercepts, coefs)
        return Solution(
            lams, coefs, intercepts, deviances, gaps, sweeps, origin[: form.p], scales[: form.p]
        )

    def _minimise(self, lam: float) -> tuple[float, float, int] | None:
        """The deviance, the gap and the iterations taken."""
        loss, tol, penalty, self._sweeps = self._loss, self._problem.tol, lam * self._l2, 0
        floor = GAP_FLOOR * loss.null_deviance(self._rows)[0] / 2
        exact = np.count_nonzero(self._usable) * self._form.outputs <= EXACT_SUPPORT
        for _ in range(NEWTON_STEPS):
            if loss.has_intercepts:
                self._intercepts = loss.best_intercepts(self._rows, self._fitted, self._intercepts)
            at = loss.derivatives(self._rows, predictors := self._fitted + self._intercepts)
            downhill = self._correlate(residuals := at.residuals) - penalty * self._coefs
            objective, deviance = self._objective(penalty, self._coefs, predictors)
            gap = np.sum(downhill**2 / penalty) / 2 / (max(objective, floor) or 1.0)
            solved = gap <= MARGIN * tol and (not exact or self._is_exact(downhill, residuals))
            if solved or self._sweeps >= self._problem.max_iter:
                return deviance, min(gap, 1.0), self._sweeps
            if not self._step(penalty, at, downhill, objective):
                break
        return (deviance, gap, self._sweeps) if gap <= tol and not exact else None

    def _is_exact(self, downhill: Array, residuals: Array) -> bool:
        """Beside a hundredth of the most that the residual could give each column."""
        size = np.sqrt(np.sum(self._weights * residuals**2))
        most = size * self._form.columns.norms[: len(downhill), None]
        return bool((np.abs(downhill) <= 0.01 * PRECISION * most).all())

    def _step(self, penalty: Array, at: Derivatives, downhill: Array, objective: float) -> bool:
        loss, shape, of_intercepts = (
            self._loss,
            downhill.shape,
            at.of_intercepts(self._rows.weights),
        )
        inverse = np.linalg.pinv(of_intercepts * loss.has_intercepts, 1e-13, hermitian=True)
        # All classes have one scale, so that the coefficients keep summing to zero over them.
        diagonal = self._form.columns.norms[: shape[0], None] ** 2 * at.curvature
        scale = 1 / np.sqrt(penalty + DIAGONAL * diagonal)

        def moves_of(direction: Array) -> tuple[Array, Array]:
            """The predictors' change, and the intercepts' that best makes up for it."""
            moves = self._X.times(direction)
            return moves, -inverse @ (self._rows.weights @ at.times_hessian(moves))

        def apply(vector: Array) -> Array:
            checkpoint()
            self._sweeps += 1
            moves, shifts = moves_of(direction := scale * vector.reshape(shape))
            curved = self._correlate(at.times_hessian(moves + shifts))
            return (scale * (curved + penalty * direction)).ravel()

        hessian = LinearOperator((downhill.size,) * 2, apply, dtype=float)
        most = min(ITERATIONS, self._problem.max_iter - self._sweeps)
        solved = cg(hessian, (scale * downhill).ravel(), rtol=FORCING, maxiter=most)[0]
        moves, shifts = moves_of(direction := scale * solved.reshape(shape))
        for share in 0.5 ** np.arange(HALVINGS):
            coefs, fitted = self._coefs + share * direction, self._fitted + share * moves
            intercepts = self._intercepts + share * shifts
            if self._objective(penalty, coefs, fitted + intercepts)[0] <= objective * (1 + 1e-14):
                self._coefs, self._fitted, self._intercepts = coefs, fitted, intercepts
                return True
        return False

    def _objective(self, penalty: Array, coefs: Array, predictors: Array) -> tuple[float, float]:
        """With the deviance."""
        deviance = self._loss.mean_deviances(self._rows, predictors[:, None]).item()
        return (deviance + float(np.sum(penalty * coefs**2))) / 2, deviance

    def _correlate(self, residuals: Array) -> Array:
        return self._X.transposed_times(self._weights * residuals) * self._usable
