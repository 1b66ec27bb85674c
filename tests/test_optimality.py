"""Every solver reaches the optimum, judged by code that it shares nothing with."""

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import Oracle, assert_optimal
from problems import OPTIONS, gaussian, options, published, real, text
from sklearn.linear_model import ElasticNet

import fastreg


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4, 0.0])
@pytest.mark.parametrize("shape", [(40, 1500), (900, 30)])
def test_paths_are_optimal(shape, l1_ratio, option, store):
    X, y = gaussian(*shape)
    settings = options(option, *shape) | {"l1_ratio": l1_ratio}
    path = fastreg.path(store(X), y, n_lams=12, **settings)
    assert len(path) == 12
    assert_optimal(X, y, path, limit=2e-9 if l1_ratio else 1e-6, **settings)


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("name", ["riboflavin", "golub", "colon", "cookie", "wheat"])
def test_real_data(name, option):
    data = real(name)
    X, y = data["X"], data["y"].astype(float)
    settings = options(option, *X.shape, scale=0.2 * y.std() / X.std())
    for l1_ratio in (1.0, 0.5):
        path = fastreg.path(X, y, l1_ratio=l1_ratio, **settings)
        small = [fit for fit in list(path)[::9] if len(fit.support) <= 450]
        assert path.converged
        assert_optimal(X, y, small, l1_ratio=l1_ratio, **settings)


def test_agrees_with_scikit_learn():
    X, y = gaussian(50, 120)
    theirs = ElasticNet(0.1, l1_ratio=0.7, tol=1e-14, max_iter=10**6).fit(X, y)
    ours = fastreg.fit(X, y, 0.1, l1_ratio=0.7)
    np.testing.assert_allclose(ours.coef, theirs.coef_, atol=1e-9)
    assert ours.train_r2 == pytest.approx(theirs.score(X, y))


def test_orthogonal_columns_are_soft_thresholded():
    rng = np.random.default_rng(0)
    X, y = np.linalg.qr(rng.standard_normal((30, 8)))[0] * np.sqrt(30), rng.standard_normal(30)
    pull = X.T @ y / 30
    expected = np.sign(pull) * np.maximum(np.abs(pull) - 0.05, 0) / 1.05
    fit = fastreg.fit(X, y, 0.1, l1_ratio=0.5, fit_intercept=False)
    np.testing.assert_allclose(fit.coef, expected, atol=1e-14)


@pytest.mark.parametrize("option", ["plain", "no_intercept", "factors", "all_penalized_intercept"])
@pytest.mark.parametrize(("l1_ratio", "tol"), [(1.0, 1e-4), (1.0, 1e-9), (0.3, 1e-4)])
def test_large_sparse_support_equals_its_dense_copy(option, l1_ratio, tol):
    X, y = text(1100, 3000)
    settings = options(option, *X.shape, scale=5) | {"standardize": True, "n_lams": 20}
    settings |= {"l1_ratio": l1_ratio, "tol": tol}
    sparse, dense = (fastreg.path(Z, y, **settings) for Z in (X, X.toarray()))
    oracle = Oracle(X, y, precise=False, **settings)
    assert sparse.n_nonzero[-1] > 550
    for ours, exact in zip(sparse, dense, strict=True):
        assert (
            -exact.gap - 1e-12 <= oracle.excess(ours, oracle.objective(exact)) <= ours.gap + 1e-12
        )


@pytest.mark.parametrize("option", ["plain", "all"])
@pytest.mark.parametrize("l1_ratio", [0.02, 1e-6])
def test_support_many_times_n(l1_ratio, option):
    X, y = gaussian(50, 6000)
    settings = options(option, *X.shape) | {"l1_ratio": l1_ratio}
    path = fastreg.path(X, y, n_lams=30, **settings)
    assert path.n_nonzero[-1] > 500
    assert_optimal(X, y, path, limit=1e-6, **settings)


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_gap_bounds_the_error_of_an_unfinished_fit(l1_ratio, option):
    X, y = gaussian(40, 900, correlation=3)
    settings = options(option, *X.shape) | {"l1_ratio": l1_ratio}
    exact = fastreg.fit(X, y, 0.01, **settings)
    start = fastreg.fit(X, y[::-1], 0.01, **settings)
    with pytest.warns(fastreg.ConvergenceWarning, match="max_iter"):
        rough = fastreg.fit(X, y, 0.01, max_iter=1, warm_start=start, **settings)
    oracle = Oracle(X, y, **settings)
    assert not rough.converged
    assert 0 < oracle.excess(rough, oracle.objective(exact)) <= rough.gap


def test_prostate_lasso():
    data, answers = published("prostate")
    X = (data["X"] - data["X"].mean(axis=0)) / data["X"].std(axis=0, ddof=1)
    train = data["train"].astype(bool)
    fit = fastreg.fit(X[train], data["y"][train], 0.2092, standardize=True)
    np.testing.assert_allclose([fit.intercept, *fit.coef], answers["lasso"], atol=6e-4)


def test_diabetes_entry_order():
    data, answers = published("diabetes")
    path = fastreg.path(data["X"], data["y"], n_lams=1000)
    assert list(path.entry_order + 1) == answers["entry_order_1based"]


def test_a_sparse_path_in_sections_equals_the_whole():
    X, y = text(4000, 20_000, per_row=40)
    whole, parts = (fastreg.path(X, y, standardize=True, n_threads=count) for count in (1, 3))
    assert np.array_equal(whole.lams, parts.lams) and whole.n_nonzero[-1] > 2000
    np.testing.assert_allclose(parts.train_r2, whole.train_r2, atol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"l1_ratio": 0.5},
        {"fit_intercept": False},
        {"penalty_factor": [0, 0] + [1] * 12_000},
        {"penalty_factor": [0, 0] + [1] * 12_000, "bounds": (-20, np.inf)},
    ],
)
def test_year_and_its_square_beside_a_support_too_large_to_factor(settings):
    rng = np.random.default_rng(0)
    words = sp.random_array((5000, 12_000), density=0.002, random_state=rng)
    year = rng.integers(1990, 2021, 5000) * 1.0
    X = sp.hstack([sp.csc_array(np.column_stack([year, year**2])), words], "csc")
    y = words @ rng.standard_normal(12_000) + rng.standard_normal(5000) + (year - 2000) ** 2 / 100
    rough, tight = (
        fastreg.path(X, y, np.geomspace(1e-2, 1e-4, 10), max_iter=4000, tol=tol, **settings)[-1]
        for tol in (1e-4, 1e-5)
    )
    assert rough.converged and len(rough.support) > 4000

    def objective(fit):
        share, factors = fit.l1_ratio, np.array(settings.get("penalty_factor", 1))
        penalty = np.sum(factors * (share * np.abs(fit.coef) + (1 - share) / 2 * fit.coef**2))
        return np.mean((y - X @ fit.coef - fit.intercept) ** 2) / 2 + fit.lam * penalty

    assert -tight.gap <= 1 - objective(tight) / objective(rough) <= rough.gap


@pytest.mark.parametrize("option", ["plain", "all"])
def test_a_strong_l2_term_is_reached_without_a_gram_matrix(option, monkeypatch):
    X, y = gaussian(600, 2500, correlation=0)
    settings = options(option, *X.shape) | {"l1_ratio": 0.01, "standardize": True}
    exact = fastreg.path(X, y, np.geomspace(100, 1, 30), tol=1e-10, **settings)[-1]
    if option == "plain":
        monkeypatch.delattr("fastreg._solvers.inner.covariance.CovarianceSolver.solve")
    fit, oracle = fastreg.fit(X, y, 1.0, **settings), Oracle(X, y, precise=False, **settings)
    assert fit.converged and -1e-9 <= oracle.excess(fit, oracle.objective(exact)) <= fit.gap + 1e-12
