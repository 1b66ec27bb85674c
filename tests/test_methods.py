"""Methods that are chosen by their estimated work, each on a problem that it should take."""

import numpy as np
import pytest
import scipy.sparse
from oracle import Oracle, assert_optimal
from problems import gaussian, options, text
from sklearn.linear_model import ElasticNet, Ridge

import fastreg
from fastreg._designs import DenseDesign, Design

INNER = "fastreg._solvers.inner"


@pytest.mark.parametrize("option", ["plain", "all"])
def test_the_dual_solver_bounds_its_error_on_many_rows(option, monkeypatch):
    X, y = gaussian(300, 2500)
    settings = options(option, *X.shape) | {"l1_ratio": 0.02}
    monkeypatch.delattr(f"{INNER}.descent.DescentSolver.solve")
    path = fastreg.path(X, y, n_lams=25, lam_min_ratio=1e-3, **settings)
    fit, oracle = path[-1], Oracle(X, y, precise=False, **settings)
    tight = fastreg.fit(X, y, fit.lam, tol=1e-14, **settings)
    assert path.converged and len(fit.support) > 500
    assert oracle.excess(fit, oracle.improved(tight)) <= fit.gap + 1e-13


def test_the_dual_solver_agrees_with_scikit_learn():
    X, y = gaussian(40, 900)
    fit = fastreg.fit(X, y, 0.5, l1_ratio=0.03)
    theirs = ElasticNet(0.5, l1_ratio=0.03, tol=1e-13, max_iter=100_000).fit(X, y)
    assert len(fit.support) > 3 * len(X)
    np.testing.assert_allclose(fit.coef, theirs.coef_, atol=1e-9)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "share, unused", [(0.5, "gaussian.gram.Grams.of"), (1e-4, "gaussian.shortcuts.finish_paths")]
)
def test_one_tall_fit_is_compressed_only_if_it_uses_many_columns(share, unused, order, monkeypatch):
    X, y = gaussian(6000, 100, correlation=0)
    lam = share * fastreg.path(X, y, n_lams=1).lams[0]
    monkeypatch.delattr(f"fastreg._solvers.{unused}")
    assert_optimal(X, y, [fastreg.fit(np.asarray(X, order=order), y, lam)])


def test_a_large_tall_fit_copies_no_columns(monkeypatch):
    X, y = gaussian(6000, 100, correlation=0)
    lam = 0.5 * fastreg.path(X, y, n_lams=1).lams[0]
    monkeypatch.setattr("fastreg._solvers.gaussian.shortcuts.LARGEST_COPY", X.size - 1)
    monkeypatch.delattr("fastreg._solvers.gaussian.shortcuts.start_paths")
    assert_optimal(X, y, [fastreg.fit(X, y, lam)])


def test_a_first_working_set_that_is_too_small_grows():
    """Beside the two true columns, most only matter once their common part is explained."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 300)) + 30 * rng.standard_normal((3000, 1))
    y = X[:, :2].sum(axis=1) + 100 * (X[:, 2:60] - X[:, 60:118]).sum(axis=1)
    fit = fastreg.fit(X, y, 0.01 * fastreg.path(X, y, n_lams=1).lams[0])
    assert len(fit.support) > 100
    assert_optimal(X, y, [fit])


@pytest.mark.parametrize("links", [1, 30, 80_000])
def test_sparse_columns_join_the_gram_matrix_in_groups_of_any_size(links, monkeypatch):
    X, y = text(300, 900)
    X = scipy.sparse.hstack([X, 1e6 + np.random.default_rng(0).random((300, 2))], "csc")
    monkeypatch.setattr(f"{INNER}.covariance.LINKS", links)
    path = fastreg.path(X, y, n_lams=4, lam_min_ratio=1e-3)
    assert path.n_nonzero[-1] > 100 and path.n_iter.max() < 100  # a wrong matrix would crawl
    assert_optimal(X, y, path)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n", [30, 2500])
def test_products_with_many_vectors(n, order):
    rng = np.random.default_rng(0)
    X, vectors = np.asarray(rng.integers(9, size=(n, 700)), order=order), rng.random((120, n))
    center = rng.random(600)
    products = DenseDesign(X).products(vectors, slice(50, 650), center)
    np.testing.assert_allclose(products, vectors @ (X[:, 50:650] - center))


@pytest.mark.parametrize("shape", [(30, 400), (500, 20)])
def test_ridge_with_many_responses_agrees_with_scikit_learn(shape):
    X, _ = gaussian(*shape)
    Y = np.random.default_rng(1).standard_normal((len(X), 150))
    ours, theirs = fastreg.Ridge(2.0).fit(X, Y), Ridge(2.0).fit(X, Y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-10)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-9)


def test_descent_leaves_sweeps_for_a_direct_method():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2600, 1100))
    X[:, 550:] = X[:, :550] + 0.01 * X[:, 550:]
    y = X[:, ::20] @ rng.standard_normal(55) + 4 * rng.standard_normal(2600)
    lam = 1e-3 * fastreg.path(X, y, n_lams=1).lams[0]
    assert fastreg.fit(X, y, lam, max_iter=30).converged


def test_ridge_cv_over_groups_of_tall_data_holds_no_predictions(monkeypatch):
    (X, y), groups, alphas = gaussian(900, 12), np.arange(900) % 5, [0.1, 30.0]
    monkeypatch.delattr("fastreg._cv.held_out.HeldOut._room_for")
    tuned = fastreg.RidgeCV(alphas, standardize=True).fit(X, y, groups=groups)
    errors = np.empty(len(y))
    for test in (groups == group for group in range(5)):
        refit = fastreg.Ridge(tuned.alpha_, standardize=True).fit(X[~test], y[~test])
        errors[test] = (y[test] - refit.predict(X[test])) ** 2
    assert tuned.best_score_ == pytest.approx(-errors.mean())


@pytest.mark.parametrize("option", ["positive", "bounds", "weights", "no_intercept", "factors"])
def test_ridge_within_bounds_reads_a_large_x_in_place(option, store, monkeypatch):
    X, y = gaussian(36, 600)
    upper = np.where(np.isin(np.arange(600), [1, 300]), np.inf, 0.02)  # those may be unpenalised
    settings = {"l1_ratio": 0, "bounds": (-2 * upper, upper)} | options(option, *X.shape)
    monkeypatch.setattr("fastreg._solvers.gaussian.shortcuts.QUICK_COPY", 0)
    monkeypatch.delattr(Design, "gather")
    path = fastreg.path(store(X), y, [30, 10, 3, 1, 0.5, 0.05], **settings)
    assert_optimal(X, y, path, 1e-7, **settings)


def test_ridge_within_bounds_leaves_an_ill_conditioned_x_to_the_path(monkeypatch):
    X, y = gaussian(36, 600)
    X[:, :9] *= 1e8
    settings = {"l1_ratio": 0, "bounds": (-0.1, 0.1)}
    monkeypatch.setattr("fastreg._solvers.gaussian.shortcuts.QUICK_COPY", 0)
    assert_optimal(X, y, [fastreg.fit(X, y, 0.1, **settings)], 1e-6, **settings)


def test_columns_at_their_bounds_do_not_fill_a_gram_matrix(monkeypatch):
    X, y = gaussian(40, 3000)
    settings, sizes = {"l1_ratio": 0, "bounds": (-1e-4, 1e-4)}, []
    monkeypatch.setattr(f"{INNER}.covariance.require_memory", lambda size, _: sizes.append(size))
    assert_optimal(X, y, [fastreg.fit(X, y, 0.01, **settings)], **settings)
    assert max(sizes) < 2 * 500**2


def test_a_path_with_little_l1_is_the_same_in_two_sections(monkeypatch):
    X, y = gaussian(40, 900)
    monkeypatch.setattr("fastreg._solvers.sections.DENSE_ENTRIES", 0)
    path = fastreg.path(X, y, l1_ratio=0.05)
    assert len(path) == 100 and (np.diff(path.lams) < 0).all()
    assert_optimal(X, y, path, l1_ratio=0.05)


@pytest.mark.parametrize("order", "CF")
def test_teams_of_tasks_give_each_response_its_own_path(order):
    X = np.asarray(gaussian(50, 2500)[0], order=order)
    Y = X[:, :5] + X[:, 5:10] ** 2
    for y, path in zip(Y.T, fastreg.path_each(X, Y, n_lams=10, n_threads=2), strict=True):
        assert_optimal(X, y, path)
