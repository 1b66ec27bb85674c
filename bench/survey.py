"""The survey's problems: ordinary ones of every kind, drawn from a seed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.signal
import scipy.sparse

CALLS = ("fit, large lam", "fit, small lam", "path", "cv", "estimator", "CV estimator")
FOLDS = 5
# The most stored entries of X, and of them times the paths to solve: some seconds for a peer.
MOST_ENTRIES, MOST_WORK = 2e7, 6e7


@dataclass
class Problem:
    seed: tuple
    n: int
    p: int
    storage: str
    density: float
    correlation: str
    scales: str
    true_share: float
    l1_ratio: float
    option: str
    responses: int
    call: str

    def __str__(self):
        storage = self.storage + (f" {self.density:.1%}" if self.storage == "sparse" else "")
        truth = "many true" if self.true_share else "few true"
        responses = f"{self.responses} responses" if self.responses > 1 else ""
        parts = self.call, f"{self.n}x{self.p}", storage, self.correlation, self.scales, truth
        return ", ".join(filter(None, [*parts, f"l1 {self.l1_ratio:g}", self.option, responses]))

    def is_ordinary(self):
        entries = self.n * self.p * self.density + self.n + self.p
        tuned, long = self.call in ("cv", "CV estimator"), self.call == "path"
        paths = self.responses ** (1 if self.l1_ratio or long else 0.5) * (1 + FOLDS * tuned)
        cost = entries * (1 if self.density == 1 else 10) * (3 if tuned or long else 1)
        too_empty = self.density * min(self.n, self.p) < 1
        # scikit-learn's estimators have no factors, and only `RidgeCV` takes several responses.
        lacking = self.call.endswith("estimator") and self.option == "factors"
        if self.call == "CV estimator":
            lacking |= self.responses > 1 if self.l1_ratio else self.option == "positive"
        results = self.p * self.responses * (100 if tuned or long else 1)
        small = entries <= MOST_ENTRIES and max(cost * paths, results) <= MOST_WORK
        return small and not too_empty and not lacking

    def _rng(self, part):
        return np.random.default_rng([*self.seed, part])

    @cached_property
    def X(self):
        rng, (n, p) = self._rng(1), (self.n, self.p)
        if self.storage == "one-hot":
            edges = np.linspace(0, p, round(self.density * p) + 1).astype(int)
            levels = edges[:-1] + (np.diff(edges) * rng.random((n, len(edges) - 1)) ** 2).astype(
                int
            )
            rows = np.arange(n).repeat(levels.shape[1])
            X = scipy.sparse.csc_matrix((np.ones(levels.size), (rows, levels.ravel())), (n, p))
        elif self.storage == "sparse":
            count = int(self.density * n * p)
            places = rng.integers(n, size=count), (p * rng.random(count) ** 2).astype(int)
            X = scipy.sparse.csc_matrix((rng.lognormal(0, 0.5, count), places), (n, p))
        else:
            X = _correlated(rng, n, p, self.correlation)
        if self.scales == "raw":
            scales = rng.lognormal(0, 1.5, p)
            if self.storage == "dense":
                return (X + 3 * rng.standard_normal(p)) * scales
            X = (X @ scipy.sparse.diags(scales)).tocsc()
        return X

    @cached_property
    def weights(self):
        return self._rng(2).uniform(0.2, 2, self.n) if self.option == "weights" else None

    @cached_property
    def factors(self):
        """Their mean is 1, to which glmnet would scale them."""
        factors = self._rng(3).uniform(0.3, 2, self.p)
        return factors / factors.mean() if self.option == "factors" else None

    def _signals(self, rng, outputs):
        """Random mixtures of the same true columns, whatever their scales."""
        count = max(int(self.true_share * self.p), min(10, self.p))
        columns = self.X[:, rng.choice(self.p, count, replace=False)]
        sizes = np.asarray(abs(columns).mean(axis=0)).reshape(-1, 1) + 0.01
        return columns @ (rng.standard_normal((count, outputs)) / sizes)

    @cached_property
    def Y(self):
        """Of unit variance, because glmnet scales the L2 term by it."""
        rng = self._rng(4)
        Y = self._signals(rng, self.responses)
        Y = Y + (Y.std(axis=0) / 2 + 0.01) * rng.standard_normal(Y.shape)
        Y -= np.average(Y, axis=0, weights=self.weights)
        return Y / np.sqrt(np.average(Y**2, axis=0, weights=self.weights))

    @property
    def first_response(self):
        return self.Y[:, 0]

    @cached_property
    def options(self):
        bounds = (0, np.inf) if self.option == "positive" else None
        given = {"sample_weight": self.weights, "penalty_factor": self.factors, "bounds": bounds}
        return {"l1_ratio": self.l1_ratio} | given

    @cached_property
    def lams(self):
        """glmnet's own grid, where ridge counts as an `l1_ratio` of 0.001, or one value."""
        import fastreg  # the peers' process lacks it, and gets this value ready

        options = self.options | {"l1_ratio": self.l1_ratio or 1e-3}
        top = fastreg.path(self.X, self.first_response, n_lams=1, **options).lams[0]
        grid = top * np.geomspace(1, 1e-2 if self.n < self.p else 1e-4, 100)
        if self.call in ("path", "cv", "CV estimator"):
            return grid
        shares = {"fit, large lam": 0.3, "fit, small lam": 0.02, "estimator": 0.1}
        return grid[:1] * shares[self.call] * (1 if self.l1_ratio else 1e-2)


def _correlated(rng, n, p, kind):
    X = rng.standard_normal((p, n))
    if kind == "banded":
        X = scipy.signal.lfilter([0.6], [1, -0.8], X, axis=0)
    elif kind != "independent":
        blocks = np.arange(p) // 20 if kind == "block" else np.zeros(p, int)
        X = (X + rng.standard_normal((blocks[-1] + 1, n))[blocks]) / np.sqrt(2)
    return np.asarray(X.T, order=rng.choice(["C", "F"]))


def draw(seed, index):
    rng = np.random.default_rng([seed, index])

    def one_of(*values):
        return values[rng.integers(len(values))]

    storage = one_of("dense", "dense", "dense", "sparse", "one-hot")
    call, l1_ratio = one_of(*CALLS), one_of(0.0, 0.01, 0.1, 0.5, 1.0, 1.0)
    while True:
        n, p = (int(20 * 10 ** rng.uniform(0, 4)) for _ in "np")
        factors = min(int(rng.integers(2, 20)), p // 3)
        problem = Problem(
            (seed, index),
            n,
            p,
            storage,
            {"dense": 1, "sparse": 10 ** rng.uniform(-3, -1), "one-hot": factors / p}[storage],
            one_of("independent", "banded", "block", "common") if storage == "dense" else "",
            one_of("", "raw") if storage != "one-hot" else "",
            one_of(0, 0.3),
            l1_ratio,
            one_of("", "", "", "weights", "positive", "factors"),
            one_of(1, 1, 1, 1, int(10 ** rng.uniform(0.4, 3))),
            call,
        )
        if problem.is_ordinary():
            return problem


def estimator(module, problem, tighter=1):
    """Fit the module's estimator. Like every peer, it returns the first response's models."""
    ridge, tuned, lams = not problem.l1_ratio, problem.call == "CV estimator", problem.lams
    settings = {"positive": True} if problem.option == "positive" else {}
    if ridge:
        lams = lams * (problem.n if problem.weights is None else problem.weights.sum())
    else:
        settings |= {"l1_ratio": problem.l1_ratio, "max_iter": 100_000}
    settings |= {"alphas": lams} if tuned else {"alpha": lams[0], "tol": 1e-4 * tighter}
    model = getattr(module, ("Ridge" if ridge else "ElasticNet") + "CV" * tuned)(**settings)
    model.fit(problem.X, problem.Y.squeeze(), problem.weights)
    return None if tuned else np.atleast_2d(model.coef_)[:1]
