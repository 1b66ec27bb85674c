"""A likelihood with many coefficients and little or no L1: Newton steps by conjugate gradients.

Few columns could be screened, so a working set would hold X once for each class. Here X is read in
place. A step moves the coefficients that are not held at zero, and none of them crosses it. With
the intercepts solved exactly, the gap is at most the sum of g^2 / (2 lam l2) over the objective's
least subgradient g.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from .._kernels.active_set import EXACT_SUPPORT
from .._kernels.gap import GAP_FLOOR
from .._kernels.newton import PRECISION
from .._model import Coefs, Derivatives, Problem, Solution
from .._model.likelihood import LAST_STEP
from .._runtime import Array, checkpoint, require_memory
from .path.driver import follow_paths
from .standard_form import StandardForm

# Iterate to this share of `tol`: the error of the coefficients is the square root of the gap.
MARGIN = 0.01
NEWTON_STEPS, HALVINGS = 100, 50
# The share of the gradient that conjugate gradients may leave, and its iterations for one step.
FORCING, ITERATIONS = 0.1, 400
# The share of the loss's diagonal in the preconditioner. More would spread out the many
# eigenvalues near lam.
DIAGONAL = 0.01
# Once this share of the coefficients violate, a working set saves little.
MANY = 0.3
# The largest `l1_ratio` taken, and the iterations after which an elastic net goes to a path.
SOME_L1, PATIENCE = 0.6, 300


class Model(NamedTuple):
    coefs: Array
    fitted: Array  # the predictors, without the intercepts
    intercepts: Array
    deviance: float


class TruncatedNewton:
    """Coefficients have shape (p, K). The columns are centred, and all are penalised."""

    def __init__(self, problem: Problem, form: StandardForm) -> None:
        self._problem, self._form, self._rows = problem, form, form.task.rows
        self._loss = form.task.loss
        origin, offset, norms, _, l1, l2 = (field[: form.p] for field in form.columns)
        self._X = problem.design.operator(origin + offset, np.where(l2 < np.inf, norms, np.inf))
        self._weights = self._rows.weights[:, None]
        self._usable, l1_ratio = (l2 < np.inf)[:, None], form.task.penalty.l1_ratio
        self._l1 = l1_ratio * np.where(self._usable, l1[:, None], 0.0)
        self._l2 = (1 - l1_ratio) * np.where(self._usable, l2[:, None], 1.0)
        self._most_sweeps = min(problem.max_iter, PATIENCE) if l1_ratio else problem.max_iter
        # NumPy sums over the classes many times faster if each one's values lie together.
        fitted = np.zeros((len(form.root), form.outputs), order="F")
        self._model = self._evaluated(np.zeros((form.p, form.outputs)), fitted, form.intercept)

    def solve(self, lams: Array) -> Solution | None:
        """None if the columns are too ill-conditioned for this method."""
        before, falls = self._model, -np.diff(np.log(lams))
        size = (len(lams) + 12) * before.coefs.size
        require_memory(size, f"A path of {len(lams):,} models", "Use fewer lams.")
        values, models = np.empty((len(lams), *before.coefs.T.shape)), []
        for k, lam in enumerate(lams):
            last = self._model
            if k > 1 and falls[k - 2]:
                self._extrapolate(lam, before, min(falls[k - 1] / falls[k - 2], 2.0))
            if (measures := self._minimise(lam)) is None:
                return None
            values[k], before = self._model.coefs.T, last
            models.append((self._model.intercepts, *measures))
            checkpoint(1)
        (intercepts, *rest), form = map(np.array, zip(*models, strict=True)), self._form
        deviances, gaps, sweeps = (field[:, None] for field in rest)
        coefs, (origin, *_, scales, _, _) = Coefs.from_dense(values), form.columns
        intercepts = form.columns.intercepts(intercepts, coefs)
        return Solution(
            lams, coefs, intercepts, deviances, gaps, sweeps, origin[: form.p], scales[: form.p]
        )

    def _extrapolate(self, lam: float, before: Model, ahead: float) -> None:
        """Go on along the line through the last two solutions, if that gains."""
        pairs = zip(before[:3], self._model[:3], strict=True)
        line = self._evaluated(*(new + ahead * (new - old) for old, new in pairs))
        self._model = min(self._model, line, key=lambda model: self._objective(lam, model))

    def _minimise(self, lam: float) -> tuple[float, float, int] | None:
        """The deviance, the gap and the iterations taken."""
        tol, penalty, self._sweeps = self._problem.tol, lam * self._l2, 0
        floor = GAP_FLOOR * self._loss.null_deviance(self._rows)[0] / 2
        for turn in range(NEWTON_STEPS + 1):
            at, coefs = self._solve_intercepts(), self._model.coefs
            downhill = self._correlate(at.residuals) - penalty * coefs
            held = np.clip(downhill, -lam * self._l1, lam * self._l1)
            downhill -= np.where(coefs, lam * self._l1 * np.sign(coefs), held)
            exact = np.count_nonzero(coefs) <= EXACT_SUPPORT
            objective = self._objective(lam, self._model)
            gap = np.sum(downhill**2 / penalty) / 2 / (max(objective, floor) or 1.0)
            solved = gap <= MARGIN * tol and (not exact or self._is_exact(downhill, at.residuals))
            is_spent = self._sweeps >= self._most_sweeps
            if solved or (is_spent and not self._l1.any()):
                return self._model.deviance, min(gap, 1.0), self._sweeps
            if is_spent or turn == NEWTON_STEPS or not self._step(lam, at, downhill, objective):
                break
        return (self._model.deviance, gap, self._sweeps) if gap <= tol and not exact else None

    def _solve_intercepts(self) -> Derivatives:
        """Returns the derivatives there."""
        coefs, fitted, guess, deviance = self._model
        if not self._loss.has_intercepts:
            return self._loss.derivatives(self._rows, fitted + guess)
        intercepts, at = self._loss.best_intercepts(self._rows, fitted, guess)
        self._model = Model(coefs, fitted, intercepts, deviance)
        if np.abs(intercepts - guess).max() > LAST_STEP:  # else the deviance changes by rounding
            self._model = self._evaluated(coefs, fitted, intercepts)
        return at

    def _is_exact(self, downhill: Array, residuals: Array) -> bool:
        """Whether each gradient is under PRECISION / 100 of |column| |residual|."""
        size = np.sqrt(np.sum(self._weights * residuals**2))
        most = size * self._form.columns.norms[: len(downhill), None]
        return bool((np.abs(downhill) <= 0.01 * PRECISION * most).all())

    def _step(self, lam: float, at: Derivatives, downhill: Array, objective: float) -> bool:
        (coefs, fitted, intercepts, _), shape, penalty = self._model, downhill.shape, lam * self._l2
        inverse = np.linalg.pinv(
            at.of_intercepts * self._loss.has_intercepts, 1e-13, hermitian=True
        )
        # All classes have one scale, so that the coefficients keep summing to zero over them.
        diagonal = self._form.columns.norms[: shape[0], None] ** 2 * at.curvature
        signs = np.sign(np.where(coefs, coefs, downhill))
        scale = ((signs != 0) | (self._l1 == 0)) / np.sqrt(penalty + DIAGONAL * diagonal)

        def moves_of(direction: Array) -> tuple[Array, Array]:
            """The predictors' change, and the intercepts' that best makes up for it."""
            moves = np.asfortranarray(self._X.times(direction))
            return moves, -inverse @ (self._rows.weights @ at.times_hessian(moves))

        def apply(vector: Array) -> Array:
            checkpoint()
            self._sweeps += 1
            moves, shifts = moves_of(direction := scale * vector.reshape(shape))
            curved = self._correlate(at.times_hessian(moves + shifts))
            return (scale * (curved + penalty * direction)).ravel()

        hessian = LinearOperator((downhill.size,) * 2, apply, dtype=float)
        most = min(ITERATIONS, self._most_sweeps - self._sweeps)
        solved = cg(hessian, (scale * downhill).ravel(), rtol=FORCING, maxiter=most)[0]
        for share in 0.5 ** np.arange(HALVINGS):
            step = share * scale * solved.reshape(shape)
            step = np.where(self._l1 * signs * (coefs + step) < 0, -coefs, step)
            moves, shifts = moves_of(step)
            trial = self._evaluated(coefs + step, fitted + moves, intercepts + shifts)
            if self._objective(lam, trial) <= objective * (1 + 1e-14):
                self._model = trial
                return True
        return False

    def _evaluated(self, coefs: Array, fitted: Array, intercepts: Array) -> Model:
        deviance = self._loss.mean_deviances(self._rows, (fitted + intercepts)[:, None]).item()
        return Model(coefs, fitted, intercepts, deviance)

    def _objective(self, lam: float, model: Model) -> float:
        penalty = np.sum(self._l1 * np.abs(model.coefs) + self._l2 / 2 * model.coefs**2)
        return model.deviance / 2 + lam * float(penalty)

    def _correlate(self, residuals: Array) -> Array:
        return self._X.transposed_times(self._weights * residuals) * self._usable


def has_many_violators(form: StandardForm) -> bool:
    """Whether so many coefficients violate the first lam that no working set would be small."""
    (*_, l1, l2), size, task = form.columns, form.n_coefs, form.task
    if task.grid.lams is None or not l2[:size].all():
        return False
    violators = np.abs(form.gradient[:size]) > task.grid.lams[0] * task.penalty.l1_ratio * l1[:size]
    return bool(violators.sum() > max(EXACT_SUPPORT, MANY * size))


def iterate_or_follow(problem: Problem, form: StandardForm, iterates: bool) -> Solution:
    """By this method if it `iterates` and succeeds, and otherwise as a path."""
    lams = form.task.grid.lams
    solution = TruncatedNewton(problem, form).solve(lams) if iterates and lams is not None else None
    return solution or follow_paths(problem, [form])[0]
