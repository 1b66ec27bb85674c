"""Ridge and least squares against closed forms, exact arithmetic and published answers."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from oracle import Oracle
from problems import gaussian, options, published, text

import fastreg

UNBOUNDED = ["plain", "no_intercept", "penalized_intercept", "standardize", "weights", "factors"]


def closed_form(oracle, lam):
    used = oracle.upper > 0
    Z, w = oracle.Z[:, used].astype(float), np.zeros(len(used))
    stacked = np.vstack([Z, np.diag(np.sqrt(lam * oracle.l2[used]).astype(float))])
    w[used] = np.linalg.lstsq(stacked, np.append(oracle.y, np.zeros(used.sum())).astype(float))[0]
    return w


@pytest.mark.parametrize("option", UNBOUNDED)
@pytest.mark.parametrize("shape", [(25, 60), (60, 12)])
def test_closed_form(shape, option, store):
    X, y = gaussian(*shape)
    settings = options(option, *shape) | {"l1_ratio": 0.0}
    oracle, lams = Oracle(X, y, **settings), [30.0, 1e-3, 0.5]
    path = fastreg.path(store(X), y, lams, **settings)
    for lam, model in zip(lams, path, strict=True):
        for fit in (model, fastreg.fit(store(X), y, lam, **settings)):
            np.testing.assert_allclose(oracle.coefs(fit), closed_form(oracle, lam), atol=1e-9)
            oracle.check_intercept(fit)
            assert fit.gap < 1e-14


@pytest.mark.parametrize("shape", [(25, 60), (60, 12)])
def test_grid_and_degrees_of_freedom(shape):
    X, y = gaussian(*shape)
    path = fastreg.path(X, y, l1_ratio=0, penalty_factor={0: 0})
    Z, penalty = (X - X.mean(axis=0)) / np.sqrt(len(y)), np.diag(np.arange(shape[1]) > 0)
    traces = [np.trace(Z @ np.linalg.solve(Z.T @ Z + lam * penalty, Z.T)) for lam in path.lams]
    np.testing.assert_allclose(path.dof, traces, rtol=1e-8)
    assert path.dof[0] < 1.2 and path.dof[-1] > 0.99 * min(shape[0] - 1, shape[1])


@pytest.mark.parametrize("lam", [0.0, 1e-14])
@pytest.mark.parametrize("shape", [(20, 50), (50, 8), (30, 200_000)])
def test_minimum_norm(shape, lam):
    X, y = gaussian(*shape)
    X[:, 1], X[3] = 2 * X[:, 0], X[4]
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(fastreg.fit(X, y, lam, l1_ratio=0).coef, expected, atol=1e-9)


def test_lam_zero_is_least_squares_for_any_penalty():
    X, y = gaussian(20, 50)
    least = fastreg.fit(X, y, 0, l1_ratio=0, standardize=True)
    path = fastreg.path(X, y, [0, 0.1], standardize=True)
    np.testing.assert_allclose(path[0].coef, least.coef, atol=1e-12)
    np.testing.assert_allclose(path[1].coef, fastreg.fit(X, y, 0.1, standardize=True).coef)


def exact_ridge(X, y, lam):
    """Gaussian elimination on the normal equations, in rational arithmetic."""
    X, y = (np.vectorize(Fraction, otypes=[object])(values) for values in (X, y))
    n, p = X.shape
    system = np.column_stack([X.T @ X + np.diag([n * Fraction(lam)] * p), X.T @ y])
    for k in range(p):
        system[k] /= system[k, k]
        others = np.arange(p) != k
        system[others] -= np.outer(system[others, k], system[k])
    return system[:, -1].astype(float)


@pytest.mark.parametrize("decades", [2, 3, 5, 12])  # either way; the first two take the plain SVD
@pytest.mark.parametrize("shape", [(8, 14), (30, 8)])
def test_columns_of_any_scale_keep_their_digits(shape, decades):
    X, y = gaussian(*shape)
    scales = np.random.default_rng(0).permutation(np.logspace(-decades, decades, shape[1]))
    X, lams = X * scales, [1e10, 1.0, 1e-10]
    for model in fastreg.path(X, y, lams, l1_ratio=0, fit_intercept=False):
        expected = exact_ridge(X, y, model.lam)
        for fit in (model, fastreg.fit(X, y, model.lam, l1_ratio=0, fit_intercept=False)):
            np.testing.assert_allclose(fit.coef * scales, expected * scales, atol=1e-9)


def test_one_huge_column_among_very_many():
    X, y = gaussian(30, 200_000)
    free = fastreg.fit(X, y, 50.0, l1_ratio=0, penalty_factor={7: 0})
    X[:, 7] *= 1e12
    coef = fastreg.fit(X, y, 50.0, l1_ratio=0).coef.copy()
    coef[7] *= 1e12
    np.testing.assert_allclose(coef, free.coef, atol=1e-12)


@pytest.mark.parametrize("shape", [(60, 12), (15, 40), (20, 900)])
def test_non_negative_least_squares(shape):
    X, y = gaussian(*shape)
    fit = fastreg.fit(X, y, 0, bounds=(0, np.inf))
    Z, centered = X - X.mean(axis=0), y - y.mean()
    coef, distance = scipy.optimize.nnls(Z, centered)
    assert fit.converged and fit.coef.min() >= 0
    assert np.linalg.norm(y - fit.predict(X)) == pytest.approx(distance, abs=1e-8)
    assert np.linalg.norm(fit.coef) <= np.linalg.norm(coef) * (1 + 1e-8)


@pytest.mark.parametrize("shape", [(2100, 9000), (6000, 2100)])
def test_sparse_ridge_too_large_to_factor(shape):
    X, y = text(*shape)
    settings = {"l1_ratio": 0.0, "penalty_factor": {0: 0, 5: np.inf}, "standardize": True}
    factor = np.where(np.arange(shape[1]) == 5, np.inf, np.arange(shape[1]) > 0)
    oracle = Oracle(X, y, precise=False, **settings | {"penalty_factor": factor})
    path = fastreg.path(X, y, n_lams=8, **settings)
    exact = fastreg.fit(X.toarray(), y, path.lams[5], **settings)
    assert path.converged and path.dof is None
    assert -1e-12 <= oracle.excess(path[5], oracle.objective(exact)) <= path.gaps[5] + 1e-12
    oracle.check_intercept(path[5])


def test_sparse_least_squares_too_large_to_factor():
    X = sp.random_array((9000, 2100), density=0.003, rng=0)
    y = np.random.default_rng(0).standard_normal(9000)
    residual = y - fastreg.fit(X, y, 0).predict(X)
    assert np.abs(X.T @ residual).max() < 1e-9


@pytest.mark.parametrize("name", ["longley", "norris", "pontius"])
def test_nist(name):
    data, answers = published(name)
    X, y = data["X"], data["y"]
    for fit in (fastreg.fit(X, y, 0), fastreg.path(X, y, [1, 0], l1_ratio=0)[1]):
        np.testing.assert_allclose(
            [fit.intercept, *fit.coef], answers["certified_coef"], rtol=1e-10
        )


def test_prostate():
    data, answers = published("prostate")
    train = data["train"].astype(bool)
    X = ((data["X"] - data["X"].mean(axis=0)) / data["X"].std(axis=0, ddof=1))[train]
    y = data["y"][train]
    fit = fastreg.fit(X, y - y.mean(), 24.1764 / 67, l1_ratio=0, fit_intercept=False)
    np.testing.assert_allclose([y.mean(), *fit.coef], answers["ridge"], atol=1e-3)


def test_hitters():
    data, answers = published("hitters")
    lam = answers["glmnet_ridge_lambda"] / data["y"].std()
    fit = fastreg.fit(data["X"], data["y"], lam, l1_ratio=0, standardize=True)
    np.testing.assert_allclose([fit.intercept, *fit.coef], answers["glmnet_ridge_coef"], rtol=2e-5)


def test_a_long_path_of_a_constant_y_needs_no_square_matrix():
    X = np.random.default_rng(0).standard_normal((5, 8))
    path = fastreg.path(X, np.full(5, 3.0), l1_ratio=0, n_lams=200_000)
    assert not path.coefs.any() and (path.intercepts == 3).all()


@pytest.mark.parametrize(("lam", "iterates"), [(1e-2, True), (1e-7, False)])
def test_one_sparse_fit_iterates_while_that_is_cheaper_than_factoring(lam, iterates):
    X, y = text(1500, 1700)
    fit, exact = (fastreg.fit(Z, y, lam, l1_ratio=0) for Z in (X, X.toarray()))
    assert (fit.n_iter > 1) == iterates
    np.testing.assert_allclose(fit.coef, exact.coef, atol=1e-7)


def test_sparse_leave_one_out_is_decomposed_however_large(monkeypatch):
    monkeypatch.setattr("fastreg._solvers.gaussian.ridge.CHEAP_SIDE", 10)
    monkeypatch.delattr("fastreg._model.rows.Folds.training")
    X, y = text(300, 2000)
    sparse, dense = (fastreg.cv(Z, y, l1_ratio=0, folds="loo") for Z in (X, X.toarray()))
    np.testing.assert_allclose(sparse.mean_error, dense.mean_error, rtol=1e-7)


@pytest.mark.parametrize("scale", [1e4, 1e5, 1e6, 1e7])
@pytest.mark.parametrize("kind", [np.asarray, sp.csc_array])
def test_wide_ridge_keeps_its_digits_beside_one_large_column(scale, kind):
    X, y = gaussian(60, 900)
    X[:, 0] *= scale
    oracle, units = Oracle(X, y, l1_ratio=0), X.std(axis=0)
    path = fastreg.path(kind(X), y, [1, 0.1], l1_ratio=0)
    for fit in (fastreg.fit(kind(X), y, 0.1, l1_ratio=0), path[1]):
        np.testing.assert_allclose(fit.coef * units, closed_form(oracle, 0.1) * units, atol=1e-8)


def test_only_ridge_has_degrees_of_freedom():
    assert fastreg.path(*gaussian(20, 3), [0]).dof is None


@pytest.mark.parametrize("option", ["plain", "standardize", "weights"])
def test_dummies_at_a_tiny_lam(option, store, monkeypatch):
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(levels)[rng.integers(levels, size=300)] for levels in (3, 8, 5)])
    y, settings = X @ rng.standard_normal(16) + rng.standard_normal(300), options(option, *X.shape)
    monkeypatch.delattr("fastreg._solvers.gaussian.ridge_tall.Spectrum")  # no SVD is needed
    fit, oracle = (
        fastreg.fit(store(X), y, 1e-9, l1_ratio=0, **settings),
        Oracle(X, y, l1_ratio=0, **settings),
    )
    np.testing.assert_allclose(oracle.coefs(fit), closed_form(oracle, 1e-9), atol=1e-6)
    weights = settings.get("sample_weight")
    errors = [
        np.average((y - f) ** 2, weights=weights)
        for f in (fit.predict(X), np.average(y, weights=weights))
    ]
    assert fit.gap < 1e-14 and fit.train_r2 == pytest.approx(1 - errors[0] / errors[1])
