"""The objective and its optimality conditions in plain NumPy. It shares no code with fastreg."""

import numpy as np
import scipy.sparse


def penalty_terms(s, l1_ratio, factor, bounds, ones):
    """Each column's L1 and L2 weights and its bounds, given its scale s."""
    f = np.broadcast_to(1.0 if factor is None else factor, len(s))
    lower, upper = (np.broadcast_to(end, len(s)) for end in bounds or (-np.inf, np.inf))
    out = np.isinf(f) | (s == 0)
    f, lower, upper = (np.where(out, 0.0, values) for values in (f, lower, upper))
    if ones:
        s, f, lower, upper = map(
            np.append, (s, f, lower, upper), (1, 1, -np.inf, np.inf), strict=True
        )
    return l1_ratio * f * s, (1 - l1_ratio) * f * s**2, lower, upper


class Oracle:
    """A problem in extended precision. A penalised intercept becomes a last column of ones."""

    def __init__(
        self,
        X,
        y,
        l1_ratio=1.0,
        fit_intercept=True,
        penalize_intercept=False,
        standardize=False,
        sample_weight=None,
        penalty_factor=None,
        bounds=None,
        precise=True,
        **ignored,
    ):
        kind = np.longdouble if precise else float
        X = np.array(X.toarray() if scipy.sparse.issparse(X) else X, kind)
        n, p = X.shape
        v = np.ones(n, kind) if sample_weight is None else np.array(sample_weight, kind)
        X, y, v = X[v > 0], np.array(y, kind)[v > 0], v[v > 0] / v.sum()
        self.ones = fit_intercept and penalize_intercept
        self.free = fit_intercept and not penalize_intercept
        heaviest = v.argmax()
        Xc, yc = X - X[heaviest], y - y[heaviest]
        Xc, yc = Xc - v @ Xc, yc - v @ yc
        self.x_mean, self.y_mean = v @ X, v @ y
        s = np.sqrt(v @ (Xc if fit_intercept else X) ** 2) if standardize else np.ones(p)
        terms = penalty_terms(s, l1_ratio, penalty_factor, bounds, self.ones)
        self.l1, self.l2, self.lower, self.upper = terms
        if self.ones:
            X = np.column_stack([X, np.ones(len(X))])
        self.Z = np.sqrt(v)[:, None] * (Xc if self.free else X)
        self.y = np.sqrt(v) * (yc if self.free else y)
        self.norms = np.sqrt(np.sum(self.Z**2, axis=0))
        self.empty = self.y @ self.y / 2

    def coefs(self, fit):
        return np.append(fit.coef, [fit.intercept] * self.ones).astype(self.Z.dtype)

    def value(self, w, lam):
        r = self.y - self.Z @ w
        return r @ r / 2 + lam * (self.l1 @ np.abs(w) + self.l2 @ w**2 / 2)

    def objective(self, fit):
        return float(self.value(self.coefs(fit), fit.lam))

    def _slopes(self, w, lam):
        """How steeply the objective falls along each coordinate."""
        slope = self.Z.T @ (self.y - self.Z @ w) - lam * self.l2 * w
        up = np.where(w < self.upper, slope - lam * self.l1 * np.where(w >= 0, 1, -1), 0)
        down = np.where(w > self.lower, -slope - lam * self.l1 * np.where(w <= 0, 1, -1), 0)
        return np.maximum(up, down)

    def violation(self, fit, rounding=1e-13):
        """The worst optimality error beyond rounding, relative to the penalty's slope."""
        w, lam = self.coefs(fit), fit.lam
        assert np.all((self.lower <= w) & (w <= self.upper))
        noise = rounding * self.norms * (np.sqrt(2 * self.empty) + self.norms @ np.abs(w))
        excess = np.maximum(self._slopes(w, lam) - noise, 0)
        scale = np.maximum(lam * (self.l1 + self.l2 * np.abs(w)), 1e4 * noise)
        return float(np.max(excess / np.where(scale > 0, scale, 1)))

    def improved(self, fit):
        """The objective after a few exact coordinate steps from this fit, the steepest first."""
        w, lam = self.coefs(fit), fit.lam
        r = self.y - self.Z @ w
        gains = self._slopes(w, lam) / np.where(self.norms > 0, self.norms, np.inf)
        for j in [j for j in np.argsort(-gains)[:10] if self.norms[j] > 0] * 2:
            pull = self.Z[:, j] @ r + self.norms[j] ** 2 * w[j]
            new = np.sign(pull) * max(abs(pull) - lam * self.l1[j], 0)
            new = min(
                max(new / (self.norms[j] ** 2 + lam * self.l2[j]), self.lower[j]), self.upper[j]
            )
            r -= (new - w[j]) * self.Z[:, j]
            w[j] = new
        return float(self.value(w, lam))

    def excess(self, fit, optimum):
        """What `gap` must bound."""
        objective = self.objective(fit)
        return (objective - optimum) / (max(objective, 1e-10 * float(self.empty)) or 1.0)

    def check_intercept(self, fit):
        if self.free:
            size = abs(self.y_mean) + np.abs(self.x_mean) @ np.abs(fit.coef) + np.sqrt(self.empty)
            assert abs(fit.intercept - self.y_mean + self.x_mean @ fit.coef) <= 1e-9 * size
        elif not self.ones:
            assert fit.intercept == 0


def assert_optimal(X, y, fits, limit=2e-9, **options):
    oracle = Oracle(X, y, precise=X.shape[0] * X.shape[1] < 20_000, **options)
    for fit in fits:
        assert fit.converged
        assert oracle.violation(fit) <= limit, fit
        oracle.check_intercept(fit)
