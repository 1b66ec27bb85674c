"""Cross-validation equals explicit refits, and chooses as documented."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from problems import counts, gaussian, options, real
from sklearn import model_selection

import fastreg

pytestmark = pytest.mark.filterwarnings("ignore::fastreg.GridEdgeWarning")


def assert_equals_refits(tuned, X, y, pairs, loss=np.square, repeats=1, **settings):
    weights = np.asarray(settings.pop("sample_weight", np.ones(len(y))), float)
    pairs = [(train, test[weights[test] > 0]) for train, test in pairs if weights[test].any()]
    best = list(tuned.lams).index(tuned.best.lam)
    losses, selected, sums, times = [], [], np.zeros(len(y)), np.zeros(len(y))
    for train, test in pairs:
        path = fastreg.path(
            X[train], y[train], tuned.lams, sample_weight=weights[train], **settings
        )
        predictions = X[test] @ path.coefs.T + path.intercepts
        losses.append(loss(y[test, None] - predictions))
        selected.append(path.coefs[best] != 0)
        sums[test] += predictions[:, best]
        times[test] += 1
    tests = [test for _, test in pairs]
    errors = np.array([np.average(v, 0, weights[t]) for v, t in zip(losses, tests, strict=True)])
    units, unit_weights, count = errors, [weights[t].sum() for t in tests], len(pairs) / repeats
    if len(pairs) == 1 or times.sum() < 3 * len(pairs):
        units, unit_weights, count = np.vstack(losses), weights[np.hstack(tests)], np.sum(times > 0)
    mean = np.average(units, 0, unit_weights)
    spread = np.sqrt(np.average((units - mean) ** 2, 0, unit_weights) / (count - 1))
    full = fastreg.path(X, y, tuned.lams, sample_weight=weights, **settings)
    for ours, expected in [
        (tuned.fold_errors, errors),
        (tuned.mean_error, mean),
        (tuned.std_error, spread),
        (tuned.train_error, np.average(loss(y[:, None] - full.predict(X)), 0, weights)),
        (tuned.oof_predictions, sums / np.where(times, times, np.nan)),
        (tuned.selection_frequency, np.mean(selected, axis=0)),
        (tuned.path.coefs, full.coefs),
    ]:
        floor = 1e-8 * max(np.nanmax(np.abs(expected)), 1)
        np.testing.assert_allclose(ours, expected, rtol=1e-7, atol=floor)
    assert mean[best] == pytest.approx(mean.min())
    assert tuned.best_1se.lam == tuned.lams[mean <= mean[best] + spread[best]].max()


def pairs_of(labels):
    return [((labels != k).nonzero()[0], (labels == k).nonzero()[0]) for k in np.unique(labels)]


@pytest.mark.parametrize(
    "option", ["plain", "no_intercept", "penalized_intercept", "weights", "factors", "all"]
)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("shape", [(30, 50), (1500, 15)])
def test_k_fold(shape, l1_ratio, option, store):
    X, y = gaussian(*shape)
    labels, settings = np.arange(len(y)) % 4, options(option, *shape) | {"l1_ratio": l1_ratio}
    tuned = fastreg.cv(store(X), y, n_lams=8, folds=labels, **settings)
    assert_equals_refits(tuned, X, y, pairs_of(labels), **settings)


@pytest.mark.parametrize("option", ["plain", "no_intercept", "weights", "factors", "standardize"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
@pytest.mark.parametrize("shape", [(16, 30), (40, 6)])
@pytest.mark.parametrize("n_threads", [1, 3])
def test_leave_one_out(shape, l1_ratio, option, n_threads):
    X, y = gaussian(*shape)
    X[:, 1], X[:, 4] = np.arange(len(y)) == 5, np.arange(len(y)) == 0  # each rests on one row
    settings = options(option, *shape) | {"l1_ratio": l1_ratio, "n_threads": n_threads}
    tuned = fastreg.cv(X, y, n_lams=8, folds="loo", **settings)
    assert_equals_refits(tuned, X, y, pairs_of(np.arange(len(y))), **settings)


@pytest.mark.parametrize("folds", [np.arange(16), np.arange(16) % 4])
@pytest.mark.parametrize("duplicate", [False, True])
def test_ridge_at_vanishing_lam(folds, duplicate):
    X, y = gaussian(16, 40)
    X[1] = X[0] if duplicate else X[1]
    tuned = fastreg.cv(X, y, [1.0, 1e-14, 0.0], folds=folds, l1_ratio=0)
    assert_equals_refits(tuned, X, y, pairs_of(folds), l1_ratio=0)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
@pytest.mark.parametrize("shape", [(36, 700), (1500, 15)])
@pytest.mark.parametrize("kind", ["time", "repeated", "group", "validation", "bootstrap"])
def test_splitters_and_pairs(kind, shape, l1_ratio):
    X, y = gaussian(*shape)
    rows, groups = np.arange(len(y)), None
    folds = {
        "time": model_selection.TimeSeriesSplit(3),
        "repeated": model_selection.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
        "group": model_selection.GroupKFold(3),
        "validation": (rows[:24], rows[24:]),
        "bootstrap": [(rows[:18] // 2, rows[18:]), (18 + rows[:18] // 2, rows[:18])],
    }[kind]
    if kind == "group":
        groups = rows // 4
    tuned = fastreg.cv(X, y, n_lams=8, folds=folds, groups=groups, l1_ratio=l1_ratio, metric="mae")
    pairs = list(folds.split(X, y, groups)) if hasattr(folds, "split") else folds
    pairs = [pairs] if kind == "validation" else pairs
    repeats = 2 if kind == "repeated" else 1
    assert_equals_refits(tuned, X, y, pairs, np.abs, repeats, l1_ratio=l1_ratio)


def test_a_loss_of_ones_own():
    X, y = gaussian(30, 50)
    labels = np.array(list("abc") * 10)
    tuned = fastreg.cv(X, y, folds=labels, metric=lambda true, got: np.maximum(true - got, 0) ** 2)
    assert_equals_refits(tuned, X, y, pairs_of(labels), lambda error: np.maximum(error, 0) ** 2)


def test_groups_stay_together_and_the_seed_shuffles():
    X, y = gaussian(20, 200)
    X, y, groups = np.repeat(X, 3, axis=0), np.repeat(y, 3), np.repeat(np.arange(20), 3)
    honest, leaky = (fastreg.cv(X, y, [0.01], folds=5, groups=g) for g in (groups, None))
    assert honest.mean_error[0] > 5 * leaky.mean_error[0]
    same, other = (fastreg.cv(X, y, [0.01], folds=5, groups=groups, random_state=s) for s in (0, 1))
    assert same.mean_error == honest.mean_error != other.mean_error


def test_several_l1_ratios():
    X, y = gaussian(40, 700)
    tuned = fastreg.cv(X, y, l1_ratio=[0, 0.5, 1], folds=4)
    for share, result in tuned.by_l1_ratio.items():
        alone = fastreg.cv(X, y, l1_ratio=share, folds=4)
        np.testing.assert_allclose(result.mean_error, alone.mean_error, rtol=1e-8)
    assert tuned.mean_error.min() == min(r.mean_error.min() for r in tuned.by_l1_ratio.values())


@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
def test_coarse_then_fine(l1_ratio):
    X, y = gaussian(40, 60)
    labels, settings = np.arange(40) % 4, {"l1_ratio": l1_ratio}
    coarse, fine = (
        fastreg.cv(X, y, np.logspace(-6, 6, 13), folds=labels, refine=r, **settings) for r in (0, 1)
    )
    assert np.all(np.diff(coarse.lams) > 0) and np.all(np.diff(fine.lams) < 0)
    assert fine.mean_error.min() < coarse.mean_error.min()
    assert_equals_refits(fine, X, y, pairs_of(labels), **settings)


@pytest.mark.parametrize("name", ["gasoline", "cookie"])
def test_the_grid_grows_on_spectra(name):
    data = real(name)
    X, y, labels = data["X"], data["y"], np.arange(len(data["y"])) % 5
    tuned = fastreg.cv(X, y, folds=labels)
    assert len(tuned.lams) > 100 and not tuned.at_edge
    assert_equals_refits(tuned, X, y, pairs_of(labels))


@pytest.mark.filterwarnings("error")
def test_a_fixed_grid_warns_only_where_the_error_still_falls():
    X, y = gaussian(60, 10)
    with pytest.warns(fastreg.GridEdgeWarning, match="smallest"):
        assert fastreg.cv(X, y, lam_min_ratio=0.5).at_edge
    with pytest.warns(fastreg.GridEdgeWarning, match="largest"):
        fastreg.cv(*gaussian(30, 200), [1e-2, 1e-3, 1e-4])
    assert fastreg.cv(X, np.random.default_rng(3).standard_normal(60), [9.0, 0.01]).at_edge


def test_max_nonzero_ends_the_grid_for_all_folds():
    X, y = gaussian(40, 700)
    tuned = fastreg.cv(X, y, max_nonzero=6, folds=np.arange(40)[:, None] % 4)
    assert np.array_equal(tuned.lams, fastreg.path(X, y, max_nonzero=6).lams)
    assert_equals_refits(tuned, X, y, pairs_of(np.arange(40) % 4))


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
@pytest.mark.parametrize("shape", [(30, 700), (1500, 15)])
def test_each_response_gets_its_own_answer(shape, l1_ratio, missing, store):
    X, y = counts(*shape)
    noise = np.random.default_rng(1).standard_normal(len(y))
    Y, labels = np.column_stack([y, X[:, 5] + noise, y - X[:, 6]]), np.arange(len(y)) % 3
    if missing:
        Y[::5, 1] = np.nan
    settings = {"l1_ratio": l1_ratio, "nan_policy": "omit" if missing else "raise"}
    fits = fastreg.fit_each(store(X), Y, 0.1, **settings)
    paths = fastreg.path_each(store(X), Y, n_lams=6, **settings)
    tuned = fastreg.cv_each(store(X), Y, n_lams=6, folds=labels, **settings)
    for k, column in enumerate(Y.T):
        rows = ~np.isnan(column)
        data, share = (X[rows], column[rows]), {"l1_ratio": l1_ratio}
        alone = fastreg.cv(*data, n_lams=6, folds=labels[rows], **share)
        np.testing.assert_allclose(fits[k].coef, fastreg.fit(*data, 0.1, **share).coef, atol=1e-8)
        np.testing.assert_allclose(
            paths[k].coefs, fastreg.path(*data, n_lams=6, **share).coefs, atol=1e-8
        )
        np.testing.assert_allclose(tuned[k].fold_errors, alone.fold_errors, rtol=1e-7)
        assert np.array_equal(np.isnan(tuned[k].oof_predictions), ~rows)


@pytest.mark.parametrize("folds", [4, 30])
@pytest.mark.parametrize("p", [28, 30, 80])
@pytest.mark.parametrize("seed", range(6))
def test_ridge_formula_with_very_uneven_weights(seed, p, folds):
    rng = np.random.default_rng(seed)
    X, weights = rng.standard_normal((30, p)), 10 ** rng.uniform(-9, 0, 30)
    y, labels = X[:, 0] + rng.standard_normal(30), np.arange(30) % folds
    settings = {"l1_ratio": 0, "sample_weight": weights}
    tuned = fastreg.cv(X, y, n_lams=12, folds=labels, **settings)
    assert_equals_refits(tuned, X, y, pairs_of(labels), **settings)


@pytest.mark.parametrize("option", ["plain", "no_intercept", "all_penalized_intercept"])
def test_tall_sparse_data(option):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1200, 40)) * (rng.random((1200, 40)) < 0.06)
    X[:, 3] = 1e4 + rng.standard_normal(1200)
    y, labels = X[:, 4:12].sum(axis=1) + rng.standard_normal(1200), np.arange(1200) % 3
    settings = options(option, *X.shape)
    tuned = fastreg.cv(sp.csc_array(X), y, n_lams=15, lam_min_ratio=1e-3, folds=labels, **settings)
    assert_equals_refits(tuned, X, y, pairs_of(labels), **settings)


@pytest.mark.parametrize("option", ["folds", "groups"])
@pytest.mark.parametrize(
    "labels", [["a", "b", np.nan] * 10, ["1", 1, 2] * 10, np.ma.masked_equal([0, 1, 2] * 10, 2)]
)
def test_missing_or_mixed_labels_make_no_fold(option, labels):
    with pytest.raises(ValueError, match=f"{option} has missing or mixed labels"):
        fastreg.cv(*gaussian(30, 4), **{"folds": 2, option: labels})


def test_a_column_named_split_is_no_splitter():
    (X, y), labels = gaussian(30, 4), [0, 1, 2] * 10
    tuned = fastreg.cv(X, y, folds=pd.DataFrame({"split": labels}))
    np.testing.assert_array_equal(tuned.fold_errors, fastreg.cv(X, y, folds=labels).fold_errors)
