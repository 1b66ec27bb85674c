"""Groups and joint outputs through cv, relax, stability, the estimators, reports and files."""

import pickle

import numpy as np
import pandas as pd
import pytest
from problems import ROOT, both_routes, gaussian
from sklearn import linear_model
from test_groups import KINDS, problem
from test_reporting import labels
from test_results import assert_identical
from test_stability import halves  # noqa: F401
from test_survival import close

import fastreg

FRAME = pd.DataFrame(gaussian(60, 8)[0], columns=list("abcdefgh"))
Y = pd.DataFrame(problem("joint", FRAME.to_numpy())[0], columns=["fat", "$ugar$", "water"])
GROUPS = {"a": "_first", "b": "_first", "d": "late", "h": "late", "g": "late"}


def rows_of(y, rows):
    return tuple(column[rows] for column in y) if isinstance(y, tuple) else y[rows]


@both_routes
@pytest.mark.parametrize("shape", [(60, 80), (600, 12)])
@pytest.mark.parametrize("kind", KINDS)
def test_cv_equals_refits(kind, shape, route):
    X, folds = gaussian(*shape)[0], np.arange(shape[0]) % 3
    y, settings = problem(kind, X)
    settings |= {"standardize": True, "relax": 0.5 * (settings["family"] == "gaussian")}
    metric = "concordance" if kind == "cox" else None
    tuned = fastreg.cv(X, y, n_lams=20, folds=folds, metric=metric, **settings)
    for fold, errors in enumerate(tuned.fold_errors):
        train, test = folds != fold, folds == fold
        path = fastreg.path(X[train], rows_of(y, train), tuned.lams, **settings)
        explicit = path.evaluate(X[test], rows_of(y, test), metric)
        close(errors, 1 - explicit if metric else explicit, 1e-6)
        close(tuned.oof_predictions[test], path[tuned.best_index].predict(X[test]), 1e-6)
    close(tuned.best.coef, fastreg.fit(X, y, tuned.best.lam, **settings).coef, 1e-6)
    if not metric:
        close(tuned.train_error, tuned.path.evaluate(X, y))


@pytest.mark.parametrize("folds", [4, "loo"])
def test_joint_ridge_is_tuned_on_the_summed_error(folds):
    settings = {"lams": [30.0, 3.0], "l1_ratio": 0, "folds": folds}
    with pytest.warns(fastreg.GridEdgeWarning):
        each = fastreg.cv_each(FRAME, Y, **settings)
        joint = fastreg.cv(FRAME, Y, joint=True, **settings)
    close(joint.fold_errors, sum(tuned.fold_errors for tuned in each))
    close(joint.train_error, sum(tuned.train_error for tuned in each))


@pytest.mark.parametrize("kind", KINDS)
def test_a_relaxed_model_is_the_refit_on_its_groups(kind):
    X = gaussian(200, 16)[0]
    y, settings = problem(kind, X)
    lam = fastreg.path(X, y, **settings).lams[4]
    fit = fastreg.fit(X, y, lam, relax=1, **settings)
    used = fit.support
    assert 0 < len(used) < 16 and len(used) % 4 == 0
    if kind != "multinomial":  # its refit frees only some classes of a column
        refit = fastreg.fit(X[:, used], y, 0, family=fit.family, joint=fit.joint)
        close(fit.coef[..., used], refit.coef, 1e-6)
        close(fit.train_r2, refit.train_r2)


@pytest.mark.parametrize("kind", ["gaussian", "binomial", "joint"])
def test_stability_counts_groups(kind, halves):  # noqa: F811
    X, groups = gaussian(80, 210)[0], np.repeat(np.arange(70), np.tile([1, 5], 35))
    y, settings = problem(kind, X)
    settings["feature_groups"], times = groups, np.zeros(70)
    result = fastreg.stability(X, y, n_subsamples=6, **settings)
    for rows in halves:
        order = fastreg.path(X[rows], y[rows], standardize=True, **settings).entry_order
        times[list(dict.fromkeys(groups[order]))[:3]] += 1
    assert result.max_nonzero == 3 and result.false_positives == pytest.approx(9 / 0.2 / 70)
    assert result.frequency.tolist() == (times[groups] / 6).tolist()
    assert set(result.selected_groups) == set(np.flatnonzero(times >= 4))
    assert "3 groups" in repr(result) and len(result.plot().patches) == np.count_nonzero(times)


def test_reports_go_by_group():
    path = fastreg.path(FRAME, Y["fat"], feature_groups=GROUPS, standardize=True)
    fit, table = path[-1], path[-1].summary()
    assert fit.selected_groups.tolist() == ["_first", "c", "late", "e", "f"]
    assert "group lasso" in repr(fit) and "5 of 5 groups" in repr(fit)
    norms = table.groupby("group")["standardized"].apply(np.linalg.norm)
    close(table["group_norm"][1:], norms[table["group"][1:]])
    assert table["group_norm"][1:].is_monotonic_decreasing
    ax = path.plot(features=["late", "a"])
    assert labels(ax) == ["late", "_first"] and "norm" in ax.get_ylabel()
    close([line.get_ydata()[-1] for line in ax.lines[-3:-1]], norms[["late", "_first"]])
    bars = [text.get_text() for text in fit.plot().get_yticklabels()]
    assert bars == norms.sort_values(ascending=False).index.tolist()
    as_series = fastreg.fit(
        FRAME, Y["fat"], fit.lam, feature_groups=pd.Series(GROUPS), standardize=True
    )
    close(as_series.coef, fit.coef)


def test_joint_responses_keep_their_names():
    offset = Y * 0.1
    path = fastreg.path(FRAME, Y, joint=True, offset=offset[Y.columns[::-1]])
    fit = path[20]
    assert path.coefs.shape == (100, 3, 8) and path.predict(FRAME, offset=offset).shape == (
        60,
        100,
        3,
    )
    close(fit.coef, fastreg.fit(FRAME, Y - offset, fit.lam, joint=True).coef)
    assert fit.responses.tolist() == fit.to_frame().columns.tolist() == Y.columns.tolist()
    assert set(fit.summary()["response"]) == set(path.to_frame()["response"]) == set(Y.columns)
    assert "3 responses: fat, $ugar$, water" in repr(fit) and set(labels(path.plot())) == set(FRAME)
    error = np.sum((fit.predict(FRAME, offset=offset) - Y.to_numpy()) ** 2) / 60
    close(fit.evaluate(FRAME, Y[Y.columns[::-1]], offset=offset), error)
    with pytest.raises(ValueError, match="y has 2 responses, but the model has 3"):
        fit.evaluate(FRAME, Y.iloc[:, :2], offset=offset)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"feature_groups": [0, 1]}, "has 2 entries, but X has 8 columns"),
        ({"feature_groups": np.zeros((8, 2))}, r"has shape \(8, 2\)"),
        ({"feature_groups": {"z": 1}}, "'z', which is not a column"),
        ({"feature_groups": "abcdefgh"}, "a label for each column"),
        ({"feature_groups": [0, None, *range(6)]}, "no label for column 'b'"),
        ({"feature_groups": [0, (1, 2), *range(6)]}, "cannot be sorted"),
        ({"feature_groups": [[0, 1, 2], [3]]}, "holds lists of columns"),
        ({"feature_groups": {"early": [0, 1]}}, "holds lists of columns"),
        (
            {"feature_groups": GROUPS, "penalty_factor": {"g": 2}},
            "both . and . in the group 'late'",
        ),
        ({"feature_groups": GROUPS, "bounds": (0, None)}, "'a' has a bound, and is in the group"),
        ({"joint": "yes"}, "True or False"),
        ({"y": Y}, "3 columns.* joint=True, or fit_each"),
        ({"y": Y, "joint": True, "bounds": (0, None)}, "takes no bounds"),
        ({"y": Y, "joint": True, "metric": "correlation"}, "needs one response"),
        ({"y": Y.abs(), "joint": True, "family": "poisson"}, "joint=True is for the gaussian"),
    ],
)
def test_errors_name_the_cause(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastreg.cv(FRAME, **{"y": Y["fat"]} | settings)


def test_each_takes_groups_but_is_never_joint():
    fits = fastreg.fit_each(FRAME, Y, 0.1, feature_groups=GROUPS)
    close(fits["water"].coef, fastreg.fit(FRAME, Y["water"], 0.1, feature_groups=GROUPS).coef)
    with pytest.raises(ValueError, match="Call fit, path or cv"):
        fastreg.fit_each(FRAME, Y, 0.1, joint=True)


@pytest.mark.parametrize("weights", [None, np.arange(60) % 3 + 0.5])
@pytest.mark.parametrize("responses", [1, 3])
@pytest.mark.parametrize("name", ["Lasso", "ElasticNet", "LassoCV", "ElasticNetCV"])
def test_multi_task_estimators_agree_with_scikit_learn(name, responses, weights):
    y, names = Y.to_numpy()[:, :responses], ["coef_", "intercept_"]
    settings = {"alpha": 0.1}
    if name.endswith("CV"):
        settings, names = {"alphas": 12, "eps": 1e-4}, [*names, "alpha_", "alphas_", "mse_path_"]
    ours, theirs = (
        getattr(module, f"MultiTask{name}")(tol=1e-13, max_iter=10**6, **settings).fit(
            FRAME, y, sample_weight=weights
        )
        for module in (fastreg, linear_model)
    )
    for key in names:
        assert np.shape(getattr(ours, key)) == np.shape(getattr(theirs, key)), key
        close(getattr(ours, key), getattr(theirs, key), 1e-5)
    assert ours.predict(FRAME).shape == y.shape


def grouped_results():
    settings = {"feature_groups": GROUPS, "joint": True}
    yield "groups", fastreg.cv(FRAME, Y, n_lams=4, folds=np.arange(60) % 3, **settings)
    yield "stability", fastreg.stability(FRAME, Y, n_subsamples=4, max_nonzero=2, **settings)


def test_groups_are_saved_whole_and_old_files_open(tmp_path):
    """The files in `fixtures` are never regenerated."""
    for name, result in grouped_results():
        result.save(tmp_path / "new.npz")
        assert_identical(fastreg.load(tmp_path / "new.npz"), result)
        old = pickle.loads(
            pickle.dumps(fastreg.load(ROOT / "tests" / "fixtures" / f"v5_{name}.npz"))
        )
        if name == "groups":
            old, result = old.best, result.best
            close(old.predict(FRAME), result.predict(FRAME))
            assert old.joint and old.responses.tolist() == Y.columns.tolist()
        assert old.selected_groups.tolist() == result.selected_groups.tolist() != []


@pytest.mark.parametrize("mapping", [{0: 1, 5: 1}, {0: "x", 5: "x"}])
def test_a_models_own_groups_give_that_model_again(mapping):
    X, y = FRAME.to_numpy(), Y["fat"].to_numpy()
    fit = fastreg.fit(X, y, 0.01, feature_groups=mapping)
    assert len(set(fit.feature_groups)) == 7
    close(fastreg.fit(X, y, 0.01, feature_groups=fit.feature_groups).coef, fit.coef)


def test_responses_that_match_in_part_are_not_paired_by_position():
    fit = fastreg.fit(FRAME, Y, 0.01, joint=True)
    with pytest.raises(ValueError, match="in another place than the model"):
        fit.evaluate(FRAME, Y.iloc[:, ::-1].rename(columns={"fat": "Fat"}))
