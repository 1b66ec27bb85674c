"""Columns in their own units: scales far apart, large means and near copies."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from oracle import Oracle
from problems import gaussian, text
from sklearn import linear_model
from test_ridge import exact_ridge

import fastreg

penalties = pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@penalties
@pytest.mark.parametrize("kind", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("shape", [(200, 3), (40, 100), (1200, 20)])
@pytest.mark.parametrize("change", ["large noise", "large signal", "small signal", "all", "tiny"])
@pytest.mark.filterwarnings("ignore::fastreg.GridEdgeWarning")
def test_the_automatic_grid_reaches_every_scale(rng, change, shape, kind, l1_ratio):
    X = rng.standard_normal(shape)
    y = X[:, :3].sum(axis=1) + 0.3 * rng.standard_normal(len(X))
    X = {
        "large noise": np.column_stack([X, 1e12 * rng.standard_normal(len(X))]),
        "large signal": X * np.where(np.arange(shape[1]), 1, 1e12),
        "small signal": X * np.where(np.arange(shape[1]), 1, 1e-12),
        "all": X * 10 ** rng.uniform(-6, 6, shape[1]),
        "tiny": X * 1e-12,
    }[change]
    tuned = fastreg.cv(kind(X), y, n_lams=25, folds=4, l1_ratio=l1_ratio)
    spanning = np.geomspace(tuned.lams[0], min(X.std(axis=0).min(), 1) ** 2 / 1e4, 150)
    everywhere = fastreg.cv(X, y, spanning, folds=4, l1_ratio=l1_ratio)
    assert tuned.mean_error.min() <= 1.1 * everywhere.mean_error.min()


@pytest.mark.parametrize("metric", ["mse", "mae"])
def test_a_lasso_crosses_the_plateau_between_two_scales(rng, metric):
    X = rng.standard_normal((200, 3))
    y = X @ [300, 1, 1] + 0.3 * rng.standard_normal(200)
    tuned = fastreg.cv(X * [1e6, 1, 1], y, metric=metric)
    assert tuned.mean_error.min() < {"mse": 0.12, "mae": 0.28}[metric]
    assert fastreg.LassoCV().fit(X * [1e6, 1, 1], y).coef_[1:] == pytest.approx(1, abs=0.1)


def test_ordinary_spreads_do_not_lengthen_the_grid():
    assert len(fastreg.cv(*gaussian(60, 2000)).lams) == 100


def test_wide_ridge_beside_a_timestamp(rng):
    F = rng.normal(size=(200, 5))
    X = 0.3 * F @ rng.normal(size=(5, 500)) + 0.5 * rng.normal(size=(200, 500))
    y = F.sum(axis=1) + 0.3 * rng.normal(size=200)
    X[:, 0] = 1.6e9 + rng.uniform(0, 1.6e8, 200)
    assert fastreg.RidgeCV().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.96


@pytest.mark.parametrize("scale", [1.0, 1e7])
def test_sparse_ridge_on_levels_beside_a_price(rng, scale):
    levels, price = rng.integers(2100, size=25_000), rng.normal(2e5, 5e4, 25_000)
    y = rng.normal(size=2100)[levels] + price / 1e5 + 0.3 * rng.normal(size=25_000)
    dummies = sp.csr_array((np.ones(25_000), (np.arange(25_000), levels)))
    X = sp.hstack([dummies, scale * price[:, None]], "csr")
    tuned = fastreg.cv(X[:20_000], y[:20_000], l1_ratio=0, folds=3)
    assert np.mean((y[20_000:] - tuned.predict(X[20_000:])) ** 2) < 0.09 * y.var()


def test_summaries_point_out_unequal_scales():
    X, y = gaussian(50, 3)
    for scale, standardize, expected in [(1e6, False, True), (1e6, True, False), (9, False, False)]:
        tuned = fastreg.cv(X * [scale, 1, 1], y, standardize=standardize)
        for result in (tuned, tuned.path, tuned.best):
            assert ("consider standardize=True" in repr(result)) == expected


def test_responses_whose_grids_grow_apart(rng):
    X = rng.normal(size=(200, 40))
    Y = np.column_stack([X[:, 0] + rng.normal(size=200), X[:, 1]])
    settings = {"l1_ratio": 0, "refine": True}
    for tuned, y in zip(fastreg.cv_each(sp.csc_array(X), Y, **settings), Y.T, strict=True):
        assert tuned.best.lam == pytest.approx(fastreg.cv(X, y, **settings).best.lam)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("factor", [1e3, 1e8, 1e16])
def test_a_huge_warm_start_leaves_no_rounding(factor, l1_ratio, store):
    X, y = gaussian(50, 100)
    start = fastreg.fit(X, factor * y, factor / 10)
    warm = fastreg.fit(store(X), y, 0.1, l1_ratio=l1_ratio, warm_start=start)
    np.testing.assert_allclose(warm.coef, fastreg.fit(X, y, 0.1, l1_ratio=l1_ratio).coef, atol=1e-9)


def test_the_gap_of_a_large_support_covers_near_copies(rng):
    A = rng.normal(size=(1000, 700))
    X, y = np.hstack([A, A * (1 + 2.5e-5)]), A @ rng.normal(size=700) + rng.normal(size=1000)
    start = fastreg.fit(X, y, 0.02, penalty_factor=[1] * 700 + [np.inf] * 700)
    warm, oracle = fastreg.fit(X, y, 0.02, warm_start=start), Oracle(X, y, precise=False)
    optimum = oracle.value(np.roll(start.coef, 700) / (1 + 2.5e-5), 0.02)
    assert len(warm.support) > 500 and oracle.excess(warm, optimum) <= warm.gap + 1e-12


@pytest.mark.parametrize("n", [30, 1500])
@pytest.mark.parametrize("apart", [1e-3, 1e-5, 1e-6, 1e-7, 1e-8])
@pytest.mark.filterwarnings("ignore::fastreg.ConvergenceWarning")
def test_ridges_gap_covers_directions_near_rounding(rng, apart, n):
    differences = rng.normal(size=(n, 3))
    X, y = 1e7 + rng.normal(size=(n, 1)) + apart * differences, differences @ [1, -1, 0]
    settings = {"l1_ratio": 0, "fit_intercept": False}
    exact = np.vectorize(Fraction, otypes=[object])

    def objective(coef):
        residual = exact(y) - exact(X) @ exact(coef)
        return residual @ residual / n + Fraction(1e-12) * (exact(coef) @ exact(coef))

    optimum = objective(exact_ridge(X, y, 1e-12))
    for fit in (fastreg.fit(X, y, 1e-12, **settings), fastreg.path(X, y, [1e-12], **settings)[0]):
        assert 1 - optimum / objective(fit.coef) <= fit.gap + 1e-12
        assert fit.converged or apart < 1e-3


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("n", [200, 10_000])
@pytest.mark.parametrize("signal", [1.0, 0.03])
def test_large_means_without_an_intercept(rng, signal, n, l1_ratio, store):
    X = 1.7e12 + 3 * rng.normal(size=(n, 3))
    y = signal * (X[:, 0] - X[:, 1]) + rng.normal(size=n)
    settings = {"l1_ratio": l1_ratio, "fit_intercept": False}
    fit, oracle = fastreg.fit(store(X), y, 1e-3, **settings), Oracle(X, y, **settings)
    known = oracle.value(np.array([signal, -signal, 0], np.longdouble), 1e-3)
    assert fit.converged and oracle.excess(fit, known) <= fit.gap


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("shape", [(200, 3), (20_000, 3), (60, 900)])
def test_two_timestamps_milliseconds_apart(rng, shape, l1_ratio, store):
    X, delay = rng.normal(size=shape), rng.normal(0, 20, shape[0]).round()
    X[:, 0] = 1.7e12 + rng.uniform(0, 3e10, len(X)).round()
    X[:, 1], y = X[:, 0] + delay, delay / 20 + 0.3 * rng.normal(size=len(X))
    oracle = Oracle(X, y, l1_ratio=l1_ratio)
    known = oracle.value(np.eye(2, shape[1], dtype=np.longdouble).T @ [-0.05, 0.05], 0.1)
    path = fastreg.path(store(X), y, [1e9, 10, 0.1], l1_ratio=l1_ratio)
    for fit in (fastreg.fit(store(X), y, 0.1, l1_ratio=l1_ratio), path[2]):
        assert fit.gap < 1e-8 and oracle.objective(fit) <= known
        assert fit.coef[:2] == pytest.approx([-0.05, 0.05], rel=0.1)


def test_a_warning_gives_the_real_cause(rng):
    X = 1e7 + rng.normal(size=(30, 1)) + 1e-7 * rng.normal(size=(30, 3))
    with pytest.warns(fastreg.ConvergenceWarning, match="nearly dependent") as caught:
        fastreg.fit(X, rng.normal(size=30), 1e-14, l1_ratio=0, fit_intercept=False)
    assert "max_iter" not in str(caught[0].message)


@pytest.mark.parametrize("several", [False, True])
def test_threads_change_only_rounding_on_a_large_sparse_support(several):
    X, y = text(1000, 3000, per_row=200)
    Y = np.column_stack([y, y[::-1], -y][: 1 + 2 * several])
    settings = {"l1_ratio": 0.5, "lam_min_ratio": 1e-3, "n_lams": 40}
    one, two = (fastreg.path_each(X, Y, n_threads=count, **settings) for count in (1, 2))
    assert one[0].n_nonzero[-1] > 500
    for first, second in zip(one, two, strict=True):
        np.testing.assert_allclose(first.coefs, second.coefs, atol=1e-7)


@pytest.mark.parametrize(("shape", "weighted"), [((100_000, 1), False), ((40_000, 10), True)])
def test_leave_one_out_refits_no_ordinary_row(rng, shape, weighted, monkeypatch):
    monkeypatch.delattr("fastreg._model.rows.Folds.training")
    X, y = gaussian(*shape)
    weights = rng.uniform(0.5, 2, len(y)) if weighted else None
    ours, theirs = (m.RidgeCV([0.1, 1, 10]).fit(X, y, weights) for m in (fastreg, linear_model))
    assert ours.best_score_ == pytest.approx(theirs.best_score_, rel=1e-9)
    tuned = fastreg.cv(X, y, l1_ratio=0, folds="loo", sample_weight=weights, n_lams=5)
    refit = fastreg.fit(
        X[1:], y[1:], tuned.best.lam, l1_ratio=0, sample_weight=weights[1:] if weighted else None
    )
    assert tuned.oof_predictions[0] == pytest.approx(refit.predict(X[:1])[0], rel=1e-9)


def test_other_metrics_hold_few_predictions_at_once():
    X, y = gaussian(600_000, 5)
    tracemalloc.start()
    tuned = fastreg.cv(X, y, metric="mae", folds=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(y) * len(tuned.lams)


def test_large_kernels_avoid_the_eigensolver_whose_workspace_overflows(monkeypatch):
    X, y = gaussian(20, 50)
    expected, eigh, drivers = fastreg.path(X, y, l1_ratio=0), scipy.linalg.eigh, []
    monkeypatch.setattr("fastreg._solvers.gaussian.ridge_wide.LARGEST_EVD", 19)
    monkeypatch.setattr(scipy.linalg, "eigh", lambda *a, **k: drivers.append(k) or eigh(*a, **k))
    np.testing.assert_allclose(fastreg.path(X, y, l1_ratio=0).coefs, expected.coefs, atol=1e-10)
    assert [keywords["driver"] for keywords in drivers] == ["evr"]


def timestamps(n, p, span):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    y, start = X[:, :3].sum(axis=1), 1.7e12 + rng.uniform(0, span, n)
    X[:, 0], X[:, 1] = start, start + 20 * X[:, 0]
    return X, y


@pytest.mark.parametrize(
    ("lam", "settings"),
    [(1e-3, {}), (1e-7, {"l1_ratio": 0.5}), (1e-6, {"l1_ratio": 0, "bounds": (-2, 2)})],
)
@pytest.mark.filterwarnings("ignore::fastreg.ConvergenceWarning")
def test_timestamps_without_an_intercept_compete_with_small_columns(lam, settings):
    (X, y), settings = timestamps(30, 60, 1e8), settings | {"fit_intercept": False}
    oracle, fit = Oracle(X, y, **settings), fastreg.fit(X, y, lam, **settings)
    # With the difference as a column, at its two coefficients' penalty, the problem is easy.
    apart = np.column_stack([X[:, 0], X[:, 1] - X[:, 0], X[:, 2:]])
    w = fastreg.fit(apart, y, lam, penalty_factor={1: 2}, **settings).coef.astype(np.longdouble)
    w[0] -= w[1]
    optimum = oracle.value(w, lam)
    assert oracle.excess(fit, optimum) <= min(fit.gap + 1e-6, 1e-2)


@pytest.mark.parametrize("settings", [{"l1_ratio": 0.01}, {"l1_ratio": 0, "bounds": (-2, 2)}])
@pytest.mark.filterwarnings("ignore::fastreg.ConvergenceWarning")
def test_a_model_that_cannot_be_certified_is_still_the_best_one_found(settings, monkeypatch):
    monkeypatch.setattr("fastreg._solvers.inner.orthogonal.STEP_WORK", 1e8)
    assert fastreg.fit(*timestamps(40, 600, 3e10), 0.1, **settings).train_r2 > 0.99


def test_a_large_column_beside_a_support_many_times_n():
    X, y = gaussian(40, 900)
    X[:, 0] *= 1e10
    fit = fastreg.fit(X, y, 0.1, l1_ratio=0.001)
    assert len(fit.support) > 500 and Oracle(X, y, l1_ratio=0.001).violation(fit) < 1e-3


def test_gradients_that_are_all_rounding_fit_in_the_working_set(rng):
    X = rng.normal(size=(50, 3000))
    path = fastreg.path(X, 1e40 * X[:, 0], n_lams=2, penalty_factor={0: 0})
    assert path.coefs[:, 0] == pytest.approx(1e40)


def test_every_way_of_tuning_crosses_the_plateau(rng):
    X = rng.normal(size=(100, 3))
    X, y = X * [1e6, 1, 1], X.sum(axis=1) + 0.3 * rng.normal(size=100)
    assert fastreg.ElasticNetCV(l1_ratio=0).fit(X, y).score(X, y) > 0.95
    assert fastreg.cv(X, y, metric=lambda true, got: (true - got) ** 2 - 10).best.train_r2 > 0.95
