"""Jobs that lie beside the usual ones, each against the same estimator of scikit-learn."""

from functools import partial

import cases
import numpy as np
import pytest
import scipy.sparse
from sklearn import linear_model

import fastreg


def independent(n, p, responses=1, first_scale=1.0):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    Y = X[:, :50] @ rng.standard_normal((50, responses)) + rng.standard_normal((n, responses))
    X[:, 0] *= first_scale
    return X, Y.squeeze()


def one_hot(n):
    rng, rows = np.random.default_rng(0), np.arange(n)
    levels = (rng.integers(count, size=n) for count in (200, 100, 40, 12, 8))
    X = scipy.sparse.hstack([scipy.sparse.csr_matrix((np.ones(n), (rows, k))) for k in levels])
    return X.tocsr(), X @ rng.standard_normal(X.shape[1]) + rng.standard_normal(n)


THREE = {"alphas": [0.1, 1, 10]}
# name: the data, the estimator and its settings
JOBS = {
    "Ridge(1e-3), one-hot 100000x360": (partial(one_hot, 100_000), "Ridge", {"alpha": 1e-3}),
    "Ridge, text 2000x30000": (partial(cases.text, 2000, 30_000), "Ridge", {}),
    "RidgeCV, text 2001x10000": (partial(cases.text, 2001, 10_000), "RidgeCV", THREE),
    "Ridge, 1000x10000, one column times 1e5": (
        partial(independent, 1000, 10_000, first_scale=1e5),
        "Ridge",
        {},
    ),
    "Ridge, 2000x200, 1000 responses": (partial(independent, 2000, 200, 1000), "Ridge", {}),
    "Ridge, 300x3000, 1000 responses": (partial(independent, 300, 3000, 1000), "Ridge", {}),
    "RidgeCV, 2000x200, 1000 responses": (partial(independent, 2000, 200, 1000), "RidgeCV", THREE),
    "RidgeCV, 300x3000, 1000 responses": (partial(independent, 300, 3000, 1000), "RidgeCV", THREE),
    "Ridge(positive), 500x10000": (partial(independent, 500, 10_000), "Ridge", {"positive": True}),
    "Ridge(positive), 10000x500": (partial(independent, 10_000, 500), "Ridge", {"positive": True}),
    "ElasticNet(l1_ratio=0.01), 1500x5000": (
        partial(independent, 1500, 5000),
        "ElasticNet",
        {"l1_ratio": 0.01},
    ),
    "Lasso(0.001), 6000x2500": (partial(independent, 6000, 2500), "Lasso", {"alpha": 0.001}),
}


@pytest.mark.parametrize("job", JOBS)
def test_awkward_job(race, job):
    make, name, settings = JOBS[job]
    (X, y), modules = make(), {"fastreg": fastreg, "scikit-learn": linear_model}
    contenders = {k: partial(getattr(m, name)(**settings).fit, X, y) for k, m in modules.items()}
    race("Awkward estimator jobs", job, contenders)
