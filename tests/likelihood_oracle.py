"""The likelihoods and their optimality conditions in plain NumPy, with no code of fastreg's."""

import numpy as np
import scipy.sparse
from oracle import penalty_terms


def draw_signal(X, rng, count, strength):
    """Predictors that depend on the first few columns."""
    first = X[:, :5].toarray() if scipy.sparse.issparse(X) else np.asarray(X[:, :5], float)
    first = (first - first.mean(axis=0)) / np.where(np.ptp(first, axis=0), first.std(axis=0), 1)
    return strength * first @ rng.standard_normal((first.shape[1], count)) / 2


def draw(family, X, seed=0, classes=3, strength=1.0):
    rng = np.random.default_rng(seed)
    u = draw_signal(X, rng, classes, strength)
    if family == "poisson":
        return rng.poisson(np.exp(0.5 + np.minimum(u[:, 0] / 2, 8)))
    u = u[:, : classes if family == "multinomial" else 2]
    return np.argmax(u + rng.gumbel(size=u.shape), axis=1)


class LikelihoodOracle:
    """Coefficients are (p, K). A penalised intercept becomes a last column of ones."""

    def __init__(
        self,
        X,
        y,
        family,
        l1_ratio=1.0,
        fit_intercept=True,
        penalize_intercept=False,
        standardize=False,
        sample_weight=None,
        offset=None,
        penalty_factor=None,
        bounds=None,
        **ignored,
    ):
        sparse = scipy.sparse.issparse(X) and X.shape[0] * X.shape[1] > 1e6
        X = scipy.sparse.csr_array(X, dtype=float) if sparse else _dense(X)
        (n, p), self.family = X.shape, family
        v = np.ones(n) if sample_weight is None else np.array(sample_weight, float)
        offset = np.zeros(n) if offset is None else np.asarray(offset)
        X, y, self.v = X[v > 0], np.asarray(y)[v > 0], v[v > 0] / v.sum()
        self.offset = offset.reshape(n, -1)[v > 0]
        y = y.reshape(len(y), -1)
        self.Y = (y == np.unique(y) if family == "multinomial" else y) * 1.0
        self.ones = fit_intercept and penalize_intercept
        self.free = fit_intercept and not penalize_intercept
        spread = X if sparse else X - X[self.v.argmax()]
        variance = np.maximum(self.v @ spread**2 - (self.v @ spread) ** 2, 0)
        s = np.sqrt(variance if fit_intercept else self.v @ X**2) if standardize else np.ones(p)
        terms = penalty_terms(s, l1_ratio, penalty_factor, bounds, self.ones)
        self.l1, self.l2, self.lower, self.upper = (term[:, None] for term in terms)
        if self.ones:
            X = np.column_stack([X, np.ones(len(X))])
        self.mean = self.v @ X * (self.free and not sparse)
        self.X = X if sparse else X - self.mean
        self.norms = np.sqrt(self.v @ self.X**2)[:, None]

    def unpack(self, fit):
        W, b = np.atleast_2d(fit.coef).T, np.atleast_1d(fit.intercept)
        assert self.free or self.ones or not b.any()
        return (np.vstack([W, b]), 0 * b) if self.ones else (W, b + self.mean @ W)

    def residuals_and_losses(self, W, b):
        eta, Y = self.X @ W + b + self.offset, self.Y
        if self.family == "gaussian":
            return Y - eta, np.sum((Y - eta) ** 2, axis=1) / 2
        if self.family == "poisson":
            losses = Y * (np.log(np.where(Y > 0, Y, 1)) - eta) - (Y - np.exp(eta))
            return Y - np.exp(eta), losses[:, 0]
        if self.family == "binomial":
            eta, Y = np.hstack([0 * eta, eta]), np.hstack([1 - Y, Y])
        eta = eta - eta.max(axis=1, keepdims=True)
        logs = eta - np.logaddexp.reduce(eta, axis=1, keepdims=True)
        residuals = -Y * np.expm1(logs) - (1 - Y) * np.exp(logs)
        losses = np.sum(Y * (np.log(np.where(Y > 0, Y, 1)) - logs), axis=1)
        return residuals[:, -W.shape[1] :], losses

    def value(self, W, b, lam):
        return self.v @ self.residuals_and_losses(W, b)[1] + lam * self.penalty(W)

    def penalty(self, W):
        return np.sum(self.l1 * np.abs(W) + self.l2 * W**2 / 2)

    def descents(self, W, slope, lam):
        """How steeply the objective falls along each coefficient, from the smooth part's slope."""
        up = np.where(self.upper > W, slope - lam * self.l1 * np.where(W >= 0, 1, -1), 0)
        down = np.where(self.lower < W, -slope - lam * self.l1 * np.where(W <= 0, 1, -1), 0)
        return np.maximum(up, down)

    def objective(self, fit):
        return self.value(*self.unpack(fit), fit.lam)

    def violation(self, fit, rounding=1e-13):
        """The worst optimality error beyond rounding, relative to the penalty's slope.

        For what has no penalty, it is relative to the largest gradient that the residual allows.
        """
        (W, b), lam = self.unpack(fit), fit.lam
        assert np.all((self.lower <= W) & (self.upper >= W))
        residuals = self.residuals_and_losses(W, b)[0]
        slope = self.X.T @ (self.v[:, None] * residuals) - lam * self.l2 * W
        size = np.sqrt(np.sum(self.v @ residuals**2))
        terms = 1 + np.max((self.norms + np.abs(self.mean)[:, None]).T @ np.abs(W) + np.abs(b))
        means = np.sqrt(self.v @ self.Y[:, 0] ** 2) * (
            self.family in ("gaussian", "poisson", "cox") or np.any(self.Y % 1)
        )
        noise = rounding * terms * (size + means)
        excess = np.maximum(self.descents(W, slope, lam) - noise * self.norms, 0)
        scale = lam * (self.l1 + self.l2 * np.abs(W))
        scale = np.where(lam * self.l1 > 0, scale, np.maximum(scale, 0.01 * size * self.norms))
        of_intercept = max(np.abs(self.v @ residuals).max() * self.free - noise, 0) / (size or 1)
        return max(np.max(excess / np.where(scale > 0, scale, 1)), of_intercept)


def _dense(X):
    return np.array(X.toarray() if scipy.sparse.issparse(X) else X, float)


def assert_optimal(X, y, fits, limit=2e-9, **options):
    oracle = LikelihoodOracle(X, y, **options)
    for fit in fits:
        assert fit.converged, fit
        assert oracle.violation(fit) <= limit, (fit, oracle.violation(fit))
