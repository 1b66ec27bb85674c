"""Classes and counts as a user meets them: labels, predictions, metrics, folds and results."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from likelihood_oracle import draw
from problems import ROOT, gaussian
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold

import fastreg

X = gaussian(60, 25)[0]
FAMILIES = ["binomial", "multinomial", "poisson"]
Y = {family: draw(family, X) for family in FAMILIES} | {"gaussian": gaussian(60, 25)[1]}
WEIGHTS, FOLDS = np.arange(60) % 4 / 2, np.arange(60) // 4 % 3
each_family = pytest.mark.parametrize("family", FAMILIES)


def close(one, other):
    np.testing.assert_allclose(one, other, rtol=1e-6, atol=1e-8)


def reference(metric, family, y, predicted, weights):
    """The metric by scikit-learn or NumPy. Scores come as themselves."""
    table = np.column_stack([1 - predicted, predicted]) if family == "binomial" else predicted
    observed = np.eye(3)[y] if family == "multinomial" else y
    if metric == "deviance" and family == "poisson":
        return metrics.mean_poisson_deviance(y, predicted, sample_weight=weights)
    if metric == "deviance" and family != "gaussian":
        return -2 * np.average(np.log(table[np.arange(len(y)), y]), weights=weights)
    if metric == "error_rate":
        return 1 - metrics.accuracy_score(y, table.argmax(axis=1), sample_weight=weights)
    if metric == "auc":
        return metrics.roc_auc_score(y, predicted, sample_weight=weights)
    if metric == "correlation":
        (a, both), (_, b) = np.cov(y, predicted, aweights=weights)
        return both / np.sqrt(a * b) if np.ptp(predicted) else 0
    errors = np.abs(observed - predicted) ** (1 if metric == "mae" else 2)
    return np.average(errors.reshape(len(y), -1).sum(axis=1), weights=weights)


@pytest.mark.parametrize("variant", ["lasso", "ridge and offset", "tall"])
@pytest.mark.parametrize(
    ("family", "metric"),
    [
        *[(family, metric) for family in Y for metric in ("deviance", "mse", "mae")],
        *[(family, "correlation") for family in ("gaussian", "binomial", "poisson")],
        *[("binomial", "auc"), ("binomial", "error_rate"), ("multinomial", "error_rate")],
    ],
)
def test_cv_equals_refits(family, metric, variant, store):
    Z, y = X[:, :4] if variant == "tall" else np.hstack([X, np.sin(X), np.cos(X)]), Y[family]
    settings = {"family": family, "standardize": True, "l1_ratio": 1 - ("ridge" in variant)}
    offset = (
        np.sin(X[:, :3] if family == "multinomial" else X[:, 0]) if "offset" in variant else None
    )
    given = {"sample_weight": WEIGHTS, "offset": offset}
    tuned = fastreg.cv(store(Z), y, n_lams=5, folds=FOLDS, metric=metric, **settings, **given)
    is_score = metric in ("auc", "correlation")

    def check(errors, path, rows):
        own = {key: None if value is None else value[rows] for key, value in given.items()}
        predictions = path.predict(Z[rows], offset=own["offset"]).swapaxes(0, 1)
        expected = np.array(
            [reference(metric, family, y[rows], p, WEIGHTS[rows]) for p in predictions]
        )
        close(errors, 1 - expected if is_score else expected)
        close(path.evaluate(Z[rows], y[rows], metric, **own), expected)
        return predictions[tuned.best_index][WEIGHTS[rows] > 0]

    check(tuned.train_error, tuned.path, slice(None))
    for errors, test in zip(tuned.fold_errors, np.arange(3)[:, None] == FOLDS, strict=True):
        own = {key: None if value is None else value[~test] for key, value in given.items()}
        path = fastreg.path(Z[~test], y[~test], tuned.lams, **settings, **own)
        close(tuned.oof_predictions[test & (WEIGHTS > 0)], check(errors, path, test))
    assert tuned.evaluate(Z, y, metric, **given) == pytest.approx(
        abs(is_score - tuned.train_error[tuned.best_index])
    )


@each_family
def test_leave_one_out_and_a_function_as_the_metric(family):
    def absolute(y, predicted):
        return np.abs(y - (predicted @ np.arange(3) if predicted.ndim > 1 else predicted))

    y = Y[family]
    tuned = fastreg.cv(X, y, [0.05], family=family, folds="loo", metric=absolute)
    refit = fastreg.fit(X[1:], y[1:], 0.05, family=family)
    close(tuned.fold_errors[0], absolute(y[:1], refit.predict(X[:1])))


@each_family
def test_each_form_equals_single_calls(family):
    table = pd.DataFrame({"a": Y[family], "b": draw(family, X, seed=1, classes=4)}, dtype=float)
    if family != "poisson":
        table["b"] = table["b"].map("level {}".format)
    table.loc[:4, "b"] = None
    settings = {"family": family, "n_lams": 4, "lam_min_ratio": 0.1}
    paths = fastreg.path_each(X, table, nan_policy="omit", **settings)
    tuned = fastreg.cv_each(X, table, nan_policy="omit", folds=FOLDS, **settings)
    fits = fastreg.fit_each(X, table, 0.05, nan_policy="omit", family=family)
    for k, (name, rows) in enumerate([("a", slice(None)), ("b", slice(5, None))]):
        Z, y = X[rows], table[name].to_numpy()[rows]
        close(paths[k].coefs, fastreg.path(Z, y, **settings).coefs)
        close(tuned[k].mean_error, fastreg.cv(Z, y, folds=FOLDS[rows], **settings).mean_error)
        close(fits[k].coef, fastreg.fit(Z, y, 0.05, family=family).coef)


NAMES = np.array(["low", "mid", "high"])


@pytest.mark.parametrize(
    ("convert", "classes"),
    [
        (lambda y: NAMES[y], ["high", "low", "mid"]),
        (lambda y: NAMES[y].tolist(), ["high", "low", "mid"]),
        (lambda y: pd.Series(NAMES[y], dtype="string"), ["high", "low", "mid"]),
        (lambda y: pd.DataFrame({"y": pd.Categorical(NAMES[y], [*NAMES, "no"])}), sorted(NAMES)),
        (lambda y: pd.Categorical(NAMES[y], [*NAMES, "unused"], ordered=True), NAMES),
        (lambda y: pl.Series(NAMES[y], dtype=pl.Enum(NAMES)), NAMES),
        (lambda y: pl.DataFrame({"y": pl.Series(NAMES[y], dtype=pl.Categorical)}), sorted(NAMES)),
        (lambda y: 2**60 - y[:, None], 2**60 - np.arange(3)[::-1]),
        (lambda y: y.astype("datetime64[D]"), np.arange(3).astype("datetime64[D]")),
    ],
)
def test_labels_of_any_type(convert, classes):
    plain = fastreg.fit(X, Y["multinomial"], 0.02, family="multinomial")
    fit = pickle.loads(
        pickle.dumps(fastreg.fit(X, convert(Y["multinomial"]), 0.02, family="multinomial"))
    )
    assert list(fit.classes) == list(classes)
    expected = np.asarray(convert(plain.predict(X, kind="class"))).ravel()
    assert (fit.predict(X, kind="class") == expected).all()
    close(fit.evaluate(X, convert(Y["multinomial"])), plain.evaluate(X, Y["multinomial"]))


@pytest.mark.parametrize("pair", [(False, True), (-1, 1), (1, 2), ("no", "yes"), (0.0, 1.0)])
def test_two_labels(pair):
    y = np.array(pair)[Y["binomial"]]
    path, plain = (
        fastreg.path(X, labels, family="binomial", n_lams=4) for labels in (y, Y["binomial"])
    )
    assert path.classes.tolist() == list(pair)
    close(path.predict(X, kind="link"), X @ plain.coefs.T + plain.intercepts)
    assert (path.predict(X, kind="class") == np.array(pair)[(plain.predict(X) > 0.5) * 1]).all()
    assert f"positive class: {path.classes[1]}" in repr(path) and "positive" in repr(path[1])


def test_a_label_without_weight_is_no_class():
    y = np.where(WEIGHTS > 0, Y["binomial"], 7)
    assert fastreg.fit(X, y, 0.1, family="binomial", sample_weight=WEIGHTS).classes.tolist() == [
        0,
        1,
    ]


def test_the_shapes_of_a_multinomial():
    tuned = fastreg.cv(X, NAMES[Y["multinomial"]], family="multinomial", n_lams=5, folds=3)
    path, models = tuned.path, len(tuned.lams)
    assert path.coefs.shape == (models, 3, 25) and tuned.oof_predictions.shape == (60, 3)
    assert np.array_equal(path.coefs_sparse.toarray(), path.coefs.reshape(models, 75))
    close(path.predict(X, kind="link"), np.einsum("ij,lkj->ilk", X, path.coefs) + path.intercepts)
    close(path.predict(X).sum(axis=2), 1)
    assert tuned.best.to_frame().columns.tolist() == sorted(NAMES)
    last = path.to_frame().tail(3)
    assert last["class"].tolist() == sorted(NAMES)
    close(last[path.entry_order], path.coefs[-1][:, path.entry_order])


@pytest.mark.parametrize("groups", [None, np.arange(60) // 2])
def test_a_count_of_folds_is_stratified(groups):
    y, seen = np.repeat([0, 1, 2], [10, 20, 30]), []

    def record(y, predicted):
        seen.append(y)
        return np.zeros(len(y))

    fastreg.cv(X, y, [1], family="multinomial", folds=5, groups=groups, metric=record)
    assert any((np.sort(labels.reshape(5, 12)) == y[::5]).all() for labels in seen)


def test_rare_classes():
    y = np.where(np.arange(60) < 2, "rare", NAMES[Y["binomial"]])
    assert fastreg.cv(X, y, family="multinomial", n_lams=4).path.converged
    assert fastreg.path(X[1:], y[1:], family="multinomial", n_lams=4).converged
    with pytest.raises(ValueError, match="training part has no row of class 'rare'"):
        fastreg.cv(X[1:], y[1:], family="multinomial")


def test_a_splitter_gets_the_classes():
    y = NAMES[Y["binomial"]]
    ours, pairs = (
        fastreg.cv(X, y, [0.1], family="binomial", folds=folds)
        for folds in (StratifiedKFold(3), list(StratifiedKFold(3).split(X, y)))
    )
    close(ours.fold_errors, pairs.fold_errors)


@pytest.mark.filterwarnings("ignore::fastreg.GridEdgeWarning")
def test_scores_show_as_themselves():
    tuned = fastreg.cv(X, Y["binomial"], [9, 0.05, 1e-4], family="binomial", metric="auc", folds=3)
    score = 1 - tuned.mean_error[tuned.best_index]
    assert tuned.mean_error[0] == pytest.approx(0.5) and f"{score:.4g}" in repr(tuned)
    close(tuned.plot().lines[0].get_ydata(), tuned.to_frame()["auc"])


@pytest.mark.parametrize("family", FAMILIES[:2])
def test_labels_stay_text(family):
    y = np.array(["_a", "z $x^$\n", "c"])[Y[family]]
    path = fastreg.path(X, y, family=family, n_lams=9)
    ax = path.plot()
    ax.figure.savefig(io.BytesIO())
    shown = ax.get_ylabel() + "".join(text.get_text() for text in ax.get_legend().get_texts())
    assert "z $x^$\\n" in shown and "z $x^$\\n" in repr(path[-1])


@pytest.mark.parametrize(
    ("y", "settings", "message"),
    [
        (NAMES[Y["binomial"]], {}, "family='binomial' or 'multinomial'"),
        (pd.Series(Y["binomial"], dtype="category"), {}, "family='binomial'"),
        (Y["binomial"], {"family": "logistic"}, "family must be one of"),
        (Y["multinomial"], {"family": "binomial"}, "3 classes.*family='multinomial'"),
        (np.ones(60), {"family": "binomial"}, "no row of class 0 .* no finite optimum"),
        (["a"] * 60, {"family": "multinomial"}, "only one class .*'a'.* no finite optimum"),
        (np.zeros(60), {"family": "poisson"}, "no count above 0"),
        (np.arange(60) - 1, {"family": "poisson"}, "counts from 0 up, but has -1 at row 0"),
        (["a", "b", np.nan] * 20, {"family": "binomial"}, "a label in every row.* at row 2"),
        (np.ma.masked_equal(Y["multinomial"], 2), {"family": "binomial"}, "a label in every row"),
        (["a", 1] * 30, {"family": "binomial"}, "cannot be sorted"),
        (np.eye(3)[Y["multinomial"]], {"family": "multinomial"}, "one label for each row"),
        (["a", "b"], {"family": "binomial"}, "2 entries, but X has 60 rows"),
        (Y["poisson"], {"family": "poisson", "offset": np.ones(59)}, "offset has 59 entries"),
        (Y["poisson"], {"offset": np.full(60, -np.inf)}, "offset must be finite.* row 0"),
        (Y["multinomial"], {"family": "multinomial", "offset": X[:, 0]}, "3 values for each row"),
        (pd.Series(Y["poisson"]), {"offset": pd.Series(X[:, 0])[::-1]}, "row labels of offset"),
        (Y["binomial"], {"family": "binomial", "metric": "auc", "folds": "loo"}, "both classes"),
        (Y["poisson"], {"metric": "correlation", "folds": "loo"}, "needs y to vary"),
        (Y["poisson"], {"family": "poisson", "metric": "auc"}, "for the poisson family"),
    ],
)
def test_bad_input_names_its_cause(y, settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastreg.cv(X, y, n_lams=3, **settings)


def test_bad_requests_of_a_model():
    fit = fastreg.fit(X, Y["poisson"], 0.1, family="poisson", offset=X[:, 0])
    with pytest.raises(ValueError, match="fitted with an offset"):
        fit.predict(X)
    with pytest.raises(ValueError, match="fitted with an offset"):
        fit.evaluate(X, Y["poisson"])
    with pytest.raises(ValueError, match="kind must be one of 'response', 'link' for"):
        fit.predict(X, offset=0, kind="class")
    with pytest.raises(ValueError, match="has 'high', but the classes are 'low', 'mid'"):
        fastreg.fit(X, NAMES[Y["binomial"]], 0.1, family="binomial").evaluate(
            X, NAMES[Y["multinomial"]]
        )


def tune(family):
    y = Y[family] if family == "poisson" else NAMES[Y[family]].tolist()
    offset = X[:, 0] / 9 if family == "poisson" else None
    return fastreg.cv(X, y, n_lams=4, folds=FOLDS, family=family, l1_ratio=[0, 1], offset=offset)


@each_family
def test_results_are_saved_whole_and_old_files_open(family, tmp_path):
    """The files in `fixtures` are never regenerated."""
    tuned = tune(family)
    tuned.save(tmp_path / "new.npz")
    for file in (tmp_path / "new.npz", ROOT / "tests" / "fixtures" / f"v3_{family}.npz"):
        for ratio, opened in fastreg.load(file).by_l1_ratio.items():
            result, best = tuned.by_l1_ratio[ratio], pickle.loads(pickle.dumps(opened.best))
            close(opened.path.coefs, result.path.coefs)
            close(opened.oof_predictions, result.oof_predictions)
            close(best.predict(X, offset=0), result.predict(X, offset=0))
            assert best.family == family and best.has_offset == (family == "poisson")
            assert np.array_equal(best.classes, result.classes)


@pytest.mark.parametrize("edit", [{"family": "poisson"}, {"family": "cox"}, {"classes": None}])
def test_a_file_whose_family_does_not_fit_is_refused(edit):
    restore, (arrays,) = tune("multinomial").path.__reduce__()
    header = json.loads(arrays["header"].tobytes())
    header["result"]["fields"] |= edit
    with pytest.raises(ValueError, match="damaged"):
        restore(arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


def test_the_grid_stops_growing_at_a_perfect_fit():
    """On separable rows the absolute error creeps down for a hundred decades."""
    wide = np.hstack([X, np.sin(X), np.cos(X)])
    settings = {"family": "multinomial", "metric": "mae", "sample_weight": WEIGHTS}
    tuned = fastreg.cv(wide, Y["multinomial"], n_lams=5, folds=FOLDS, standardize=True, **settings)
    assert 1e-8 < 1 - tuned.path.train_r2[-1] < 1e-6


def test_offsets_named_after_the_classes_are_read_by_name():
    y, frame = NAMES[Y["multinomial"]], pd.DataFrame(X[:, :3], columns=NAMES)
    array = frame[sorted(NAMES)].to_numpy()
    named, plain = (fastreg.fit(X, y, 0.05, family="multinomial", offset=o) for o in (frame, array))
    close(named.predict(X, offset=frame), plain.predict(X, offset=array))


def test_an_error_names_the_response():
    with pytest.raises(ValueError, match="Y's column 1 has no row of class 1"):
        fastreg.path_each(X, np.outer(Y["binomial"], [1, 0]), family="binomial")
