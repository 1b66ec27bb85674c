"""Changes of the input whose effect on the answer is known, through every interface."""

import copy

import numpy as np
import pytest
import scipy.sparse as sp
from problems import ALL_STORAGES, counts, gaussian, options

import fastreg

LAMS = np.array([1.0, 0.3, 0.1])


def by_fit(X, y, lams, folds, **settings):
    return [fastreg.fit(X, y, lams[-1], **settings)], []


def by_path(X, y, lams, folds, **settings):
    return list(fastreg.path(X, y, lams, **settings)), []


def by_cv(X, y, lams, folds, **settings):
    tuned = fastreg.cv(X, y, lams, folds=folds, **settings)
    return list(tuned.path), np.sqrt(tuned.fold_errors)


def by_estimator(X, y, lams, folds, sample_weight=None, n_threads=None, **settings):
    return [fastreg.ElasticNet(lams[-1], **settings).fit(X, y, sample_weight)._models[0]], []


@pytest.fixture(params=[by_fit, by_path, by_cv, by_estimator])
def interface(request):
    return request.param


@pytest.fixture(params=[1.0, 0.5, 0.0], ids=["lasso", "net", "ridge"])
def solve(request, interface):
    """Returns the coefficients, intercepts and root held-out errors."""

    def run(X, y, lams=LAMS, folds=None, **settings):
        folds = np.arange(len(y)) % 3 if folds is None else folds
        fits, errors = interface(X, y, lams, folds, **{"l1_ratio": request.param} | settings)
        return (
            np.array([f.coef for f in fits]),
            np.array([f.intercept for f in fits]),
            np.array(errors),
        )

    run.l1_ratio = request.param
    return run


pytestmark = pytest.mark.filterwarnings("ignore::fastreg.GridEdgeWarning")
shapes = pytest.mark.parametrize("shape", [(24, 700), (1200, 20)], ids=["wide", "tall"])


def assert_same(first, second):
    for ours, expected in zip(first, second, strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-8)


def dense(X):
    return X.toarray() if sp.issparse(X) else np.asarray(X)


@pytest.mark.parametrize("storage", ALL_STORAGES)
def test_storage_changes_nothing_and_is_not_written_to(solve, storage):
    X, y = counts(30, 45)
    stored, kept_y = ALL_STORAGES[storage](X), y.copy()
    before = copy.deepcopy(stored)
    settings = {"standardize": True, "sample_weight": np.arange(30) % 4 + 1}
    assert_same(solve(stored, y, **settings), solve(X, y, **settings))
    assert np.array_equal(dense(stored), dense(before)) and np.array_equal(y, kept_y)
    if storage == "csc_messy":
        assert np.array_equal(stored.indices, before.indices)


@pytest.mark.parametrize("convert", [lambda X: X.astype(">f4"), lambda X: X[::-1, ::-1]])
@pytest.mark.parametrize("shape", [(60, 20_000), (30_000, 40)])
def test_large_arrays_that_are_converted_in_tiles(solve, shape, convert):
    X, y = counts(*shape)
    X = convert(X)
    assert_same(solve(X, y, LAMS / 10), solve(np.array(X, float), y, LAMS / 10))


@shapes
@pytest.mark.parametrize("shift", [1e8, 1e14])
def test_shifts_move_only_the_intercept(solve, store, shape, shift):
    X, y = gaussian(*shape)
    X, y = X + shift, y + shift / 100
    shifted, centered = solve(store(X), y), solve(X - shift, y - shift / 100)
    np.testing.assert_allclose(shifted[0], centered[0], atol=1e-8)
    np.testing.assert_allclose(shifted[2], centered[2], atol=1e-7)


@shapes
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_scaling_y_scales_the_answer(interface, store, shape, scale):
    X, y = gaussian(*shape)
    folds = np.arange(len(y)) % 3
    plain = interface(X, y, LAMS, folds, l1_ratio=1.0, bounds=(-0.3, 0.5))[0]
    bounds = (-0.3 * scale, 0.5 * scale)
    scaled = interface(store(X), scale * y, scale * LAMS, folds, l1_ratio=1.0, bounds=bounds)[0]
    assert_same([fit.coef / scale for fit in scaled], [fit.coef for fit in plain])


@shapes
def test_standardize_ignores_units(solve, store, shape):
    X, y = gaussian(*shape)
    units = 10.0 ** np.random.default_rng(0).uniform(-12, 12, shape[1])
    coefs, *rest = solve(store(X * units), y, standardize=True)
    assert_same([coefs * units, *rest], solve(X, y, standardize=True))


@shapes
def test_weights_are_copies(solve, store, shape):
    X, y = gaussian(*shape)
    times, folds = np.arange(len(y)) % 4, np.arange(len(y)) % 3
    X[times == 0] *= 1e9
    weighted = solve(store(X), y, sample_weight=1e7 * times, standardize=True)
    X, y, folds = (np.repeat(values, times, axis=0) for values in (X, y, folds))
    assert_same(weighted, solve(X, y, folds=folds, standardize=True))


@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
def test_weights_are_copies_for_the_grid(l1_ratio, store):
    X, y = gaussian(24, 30)
    times, settings = np.arange(24) % 4, {"l1_ratio": l1_ratio, "lam_min_ratio": 0.01}
    copies = fastreg.path(np.repeat(X, times, axis=0), np.repeat(y, times), **settings)
    weighted = fastreg.path(store(X), y, sample_weight=times, **settings)
    np.testing.assert_allclose(weighted.lams, copies.lams, rtol=1e-10)


@shapes
def test_permuting_columns_permutes_the_answer(solve, store, shape):
    X, y = gaussian(*shape)
    order = np.random.default_rng(0).permutation(shape[1])
    coefs, *rest = solve(X, y)
    assert_same(solve(store(X[:, order]), y), [coefs[:, order], *rest])


@shapes
def test_an_infinite_factor_drops_the_column(solve, store, shape):
    X, y = gaussian(*shape)
    kept = np.arange(shape[1]) % 3 > 0
    coefs, *rest = solve(store(X), y, penalty_factor=np.where(kept, 1, np.inf))
    assert not coefs[:, ~kept].any()
    assert_same([coefs[:, kept], *rest], solve(X[:, kept], y))


@pytest.mark.parametrize("shape", [(100, 30_000), (30_000, 100)])
def test_threads_change_nothing(solve, shape):
    X, y = gaussian(*shape)
    assert_same(solve(X, y, n_threads=1), solve(X, y, n_threads=3))


@shapes
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
def test_fit_path_and_warm_starts_agree(shape, l1_ratio, store):
    X, y = gaussian(*shape)
    settings = options("all", *shape) | {"l1_ratio": l1_ratio}
    path = fastreg.path(store(X), y, n_lams=10, **settings)
    before, stranger = path.coefs.copy(), fastreg.fit(X, y[::-1], path.lams[6])
    for start in (None, path, path[2], path[7], stranger):
        fit = fastreg.fit(store(X), y, path.lams[6], warm_start=start, **settings)
        np.testing.assert_allclose(fit.coef, path[6].coef, atol=1e-8)
    assert np.array_equal(path.coefs, before)
