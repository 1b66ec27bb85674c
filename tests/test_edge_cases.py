"""Small inputs with known answers."""

import numpy as np
import pytest
from oracle import Oracle, assert_optimal
from problems import both_routes, gaussian, real

import fastreg

pytestmark = both_routes
penalties = pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])


def lam_max(X, y):
    return np.abs((X - X.mean(axis=0)).T @ (y - y.mean())).max() / len(y)


def test_cold_fit_at_a_tiny_lam(store):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((30, 60)), rng.standard_normal(30)
    fit = fastreg.fit(store(X), y, 1e-6 * lam_max(X, y))
    assert len(fit.support) <= 29
    assert_optimal(X, y, [fit])


def test_identical_columns_share_the_elastic_net(store):
    X, y = gaussian(30, 5)
    X[:, 1] = X[:, 0]
    coef = fastreg.fit(store(X), y, 0.05, l1_ratio=0.99).coef
    assert coef[0] == pytest.approx(coef[1], rel=1e-8) and coef[0] > 0.1


def test_the_lasso_uses_one_of_several_copies(store):
    X, y = gaussian(30, 5)
    X[:, 1], X[:, 3] = 2 * X[:, 0], X[:, 2]
    path = fastreg.path(store(X), y)
    assert not path.coefs[:, 0].any() and path.coefs[-1, 1] != 0
    assert not (path.coefs[:, 2] * path.coefs[:, 3]).any()


@pytest.mark.parametrize("seed", range(5))
def test_rescaled_float32_copies(seed):
    X, y = gaussian(40, 60, seed)
    X = np.hstack([X, X[:, :30] * np.linspace(0.3, 3, 30)]).astype(np.float32)
    assert_optimal(X, y, fastreg.path(X, y, standardize=True, lam_min_ratio=1e-5), standardize=True)


@pytest.mark.parametrize("seed", range(5))
def test_ties_down_to_a_tiny_lam(seed, store):
    rng = np.random.default_rng(seed)
    X, y = rng.random((12, 200)) < 0.3, rng.integers(0, 2, 12)
    assert_optimal(X, y, fastreg.path(store(X), y, lam_min_ratio=1e-10, n_lams=40))


def test_grids_stop_growing():
    X, _ = gaussian(60, 20)
    noiseless = fastreg.cv(X, X[:, 0] - X[:, 1])
    noise = fastreg.cv(X, np.random.default_rng(3).standard_normal(60), l1_ratio=0)
    assert noiseless.mean_error.min() < 1e-6 and len(noiseless.lams) <= 150
    assert noise.at_edge and 100 < len(noise.lams) < 200


@penalties
@pytest.mark.parametrize("value", [0.0, 0.1])
@pytest.mark.parametrize("shape", [(20, 30), (2000, 12)])
@pytest.mark.filterwarnings("error")
def test_constant_y(shape, value, l1_ratio, store):
    X, y = store(gaussian(*shape)[0]), np.full(shape[0], value)
    tuned = fastreg.cv(X, y, l1_ratio=l1_ratio, folds=3, sample_weight=np.arange(len(y)) + 1)
    for path in (fastreg.path(X, y, l1_ratio=l1_ratio), tuned.path):
        assert path.converged and not path.coefs.any() and (path.intercepts == value).all()
        assert np.isfinite(path.lams).all() and path.lams.min() > 0


@penalties
@pytest.mark.parametrize("shape", [(20, 30), (2000, 12)])
def test_constant_column(shape, l1_ratio, store):
    X, y = gaussian(*shape)
    X[:, 0] = 0.1
    weights = np.random.default_rng(0).random(len(y))
    path = fastreg.path(store(X), y, l1_ratio=l1_ratio, standardize=True, sample_weight=weights)
    assert not path.coefs[:, 0].any() and path.coefs[-1].any()


def test_grid_starts_at_the_largest_feasible_gradient(store):
    X, y = gaussian(30, 10, correlation=0)
    X[:, 0] = -10 * y
    gradient = (X - X.mean(axis=0)).T @ y / 30
    path = fastreg.path(store(X), y, bounds=(0, np.inf))
    assert (
        path.lams[0] == pytest.approx(gradient.max()) and path.n_nonzero[1] > path.n_nonzero[0] == 0
    )
    assert not fastreg.path(store(X[:, :1]), y, bounds=(0, np.inf)).coefs.any()


def test_grid_starts_from_the_unpenalised_residual(store):
    X, y = gaussian(30, 800)
    free = np.column_stack([np.ones(30), X[:, :2]])
    path = fastreg.path(store(X), y, penalty_factor={0: 0, 1: 0})
    assert path.lams[0] == pytest.approx(lam_max(X, y - free @ np.linalg.lstsq(free, y)[0]))
    assert path.coefs[:, :2].all() and list(path.n_nonzero[:1]) == [2]


def test_default_grids():
    X, y = gaussian(30, 50)
    assert fastreg.path(X, y).lams[[0, -1]] == pytest.approx(lam_max(X, y) * np.array([1, 1e-2]))
    narrow = fastreg.path(X, y, penalty_factor=np.where(np.arange(50) < 30, 1, np.inf))
    assert narrow.lams[-1] / narrow.lams[0] == pytest.approx(1e-4)
    ends = [fastreg.path(X, y, l1_ratio=share).lams[-1] for share in (0.01, 1e-6)]
    assert ends[0] == pytest.approx(ends[1])


@pytest.mark.parametrize("shape", [(30, 700), (3000, 20)])
def test_float32_with_a_large_mean(shape):
    X, y = gaussian(*shape)
    X = (1000 + X).astype(np.float32)
    np.testing.assert_allclose(
        fastreg.path(X, y).coefs, fastreg.path(X.astype(float), y).coefs, atol=1e-9
    )


@penalties
@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (2, 1), (2, 4), (9, 1)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_smallest_shapes(shape, l1_ratio, fit_intercept, store):
    X, y = gaussian(*shape)
    settings = {"l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    fits = [
        *fastreg.path(store(X), y, n_lams=4, **settings),
        fastreg.fit(store(X), y, 0, **settings),
    ]
    assert_optimal(X, y, fits, **settings)


@penalties
def test_a_wild_grid_in_the_callers_order(l1_ratio):
    data, lams = real("hitters"), np.logspace(-6, 6, 13)
    path = fastreg.path(data["X"], data["y"], lams, l1_ratio=l1_ratio)
    assert np.array_equal(path.lams, lams)
    assert_optimal(data["X"], data["y"], path, l1_ratio=l1_ratio)


@pytest.mark.parametrize("settings", [{}, {"penalize_intercept": True}, {"penalty_factor": {3: 0}}])
@pytest.mark.parametrize("limit", [0, 1, 12])
def test_max_nonzero(limit, settings, store):
    X, y = gaussian(30, 800)
    whole = fastreg.path(X, y, **settings)
    short = fastreg.path(store(X), y, max_nonzero=limit, **settings)
    assert len(short) == np.argmax(whole.n_nonzero > limit)
    np.testing.assert_allclose(short.coefs, whole.coefs[: len(short)], atol=1e-9)


def test_repeated_lams_are_all_reported():
    X, y = gaussian(30, 50)
    path = fastreg.path(X, y, [0.1, 0.5, 0.1])
    assert list(path.lams) == [0.1, 0.5, 0.1] and np.array_equal(path.coefs[0], path.coefs[2])


@pytest.mark.parametrize("noise", [0.0, 1e-6, 1.0])
def test_tall_data_with_nearly_dependent_columns(noise):
    X, _ = gaussian(4000, 12)
    rng = np.random.default_rng(0)
    X[:, 1], X[:, 3] = X[:, 0] + 1e-8 * rng.standard_normal(4000), X[:, 2]
    y = X[:, :4].sum(axis=1) + noise * rng.standard_normal(4000)
    path, oracle = fastreg.path(X, y, lam_min_ratio=1e-9, n_lams=20), Oracle(X, y)
    assert max(map(oracle.violation, path)) < 1e-8


@penalties
@pytest.mark.parametrize("shape", [(10, 1), (3, 10)])
def test_x_of_zeros(shape, l1_ratio, store):
    y = np.arange(shape[0])
    path = fastreg.path(store(np.zeros(shape)), y, l1_ratio=l1_ratio)
    assert not path.coefs.any() and np.allclose(path.intercepts, y.mean())


def test_coefficients_made_tiny_by_the_l2_term_are_kept():
    X, y = gaussian(5, 15)
    assert_optimal(X * 1e-8, y, fastreg.path(X * 1e-8, y, l1_ratio=1e-6, n_lams=8), l1_ratio=1e-6)


def test_unpenalised_columns_that_differ_in_their_tenth_digit():
    X, y = gaussian(20, 3)
    apart = np.column_stack([X[:, 0], np.sin(np.arange(20)), X[:, 2]])
    X[:, 1] = X[:, 0] + 1e-10 * apart[:, 1]
    near, plain = (fastreg.fit(Z, y, 0.1, penalty_factor=[0, 0, 1]) for Z in (X, apart))
    np.testing.assert_allclose(near.predict(X), plain.predict(apart), atol=1e-4)
