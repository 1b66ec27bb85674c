"""The estimators for classes and counts, and the one-standard-error rule."""

import numpy as np
import pandas as pd
import pytest
from likelihood_oracle import draw
from problems import gaussian
from sklearn import linear_model
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, StratifiedGroupKFold, cross_val_score

import fastreg

X, NUMBERS = gaussian(90, 7)
WEIGHTS = np.arange(90) % 3 + 0.5
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def labels(count):
    return np.array(["c", "a", "b"])[draw("multinomial", X, classes=count)]


def assert_same(ours, theirs, *names, atol=2e-6):
    for name in names:
        got, expected = getattr(ours, name), getattr(theirs, name)
        got, expected = (got(X), expected(X)) if callable(got) else (got, expected)
        if isinstance(expected, dict):
            assert got.keys() == expected.keys()
            got, expected = list(got.values()), list(expected.values())
        assert np.shape(got) == np.shape(expected), name
        np.testing.assert_allclose(got, expected, atol=atol, err_msg=name)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"C": np.inf},
        {"fit_intercept": False, "class_weight": {"a": 3}},
        {"C": 0.2, "l1_ratio": 0.5, "solver": "saga", "class_weight": "balanced"},
        {"alpha": 3, "l1_ratio": 1, "solver": "saga"},
        {"alpha": 0},
    ],
)
def test_logistic_regression_agrees(classes, settings):
    y, tight = labels(classes), {"solver": "newton-cg", "tol": 1e-11, "max_iter": 100_000}
    ours = fastreg.LogisticRegression(**settings).fit(X, y, WEIGHTS)
    theirs = linear_model.LogisticRegression(**tight | settings).fit(X, y, WEIGHTS)
    assert_same(ours, theirs, "coef_", "intercept_", "decision_function", "predict_proba")
    assert (ours.predict(X) == theirs.predict(X)).all() and (ours.classes_ == theirs.classes_).all()
    assert ours.score(X, y, WEIGHTS) == theirs.score(X, y, WEIGHTS)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"scoring": "neg_log_loss", "use_legacy_attributes": True, "l1_ratios": [0]},
        {"scoring": "neg_log_loss", "Cs": "deprecated", "alphas": [2, 30, 0], "refit": False},
        {"scoring": "neg_log_loss", "refit": False, "fit_intercept": False},
        {"l1_ratios": [0.9, 0.1], "solver": "saga", "class_weight": "balanced", "Cs": [0.3, 2]},
    ],
)
def test_logistic_regression_cv_agrees(classes, settings):
    y, tight = labels(classes), {"solver": "newton-cg", "tol": 1e-10, "max_iter": 100_000}
    settings = {"Cs": [0.05, 0.2, 1.0], "cv": 3} | settings
    ours = fastreg.LogisticRegressionCV(**settings).fit(X, y, WEIGHTS)
    theirs = linear_model.LogisticRegressionCV(**tight | settings).fit(X, y, WEIGHTS)
    assert_same(
        ours,
        theirs,
        "scores_",
        "alpha_",
        "alphas_",
        "C_",
        "Cs_",
        "coefs_paths_",
        "coef_",
        "intercept_",
    )
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


def test_logistic_regression_cv_takes_frames_groups_and_functions():
    frame, y, groups = pd.DataFrame(X).add_prefix("x"), labels(2), np.arange(90) // 5

    def scoring(model, X, y):
        return roc_auc_score(y, model.predict_proba(X)[:, 1])

    tuned = fastreg.LogisticRegressionCV(Cs=[0.1], scoring=scoring).fit(frame, y, groups=groups)
    plain, folds = fastreg.LogisticRegression(C=0.1), StratifiedGroupKFold()
    expected = cross_val_score(plain, frame, y, groups=groups, cv=folds, scoring="roc_auc")
    np.testing.assert_allclose(tuned.scores_[:, 0, 0], expected)


def test_the_grid_of_c_grows_while_the_best_is_at_its_end():
    tuned = fastreg.LogisticRegressionCV(scoring="neg_log_loss").fit(X / 1e4, labels(2))
    assert tuned.alphas_.min() < tuned.alpha_ < 1e-4
    assert tuned.scores_.shape == (5, 1, len(tuned.Cs_))


@pytest.mark.parametrize("settings", [{}, {"alpha": 0}, {"alpha": 0.1, "fit_intercept": False}])
def test_poisson_regressor_agrees(settings):
    y, tight = draw("poisson", X), {"solver": "newton-cholesky", "tol": 1e-12}
    ours = fastreg.PoissonRegressor(**settings).fit(X, y, WEIGHTS)
    theirs = linear_model.PoissonRegressor(**settings, **tight).fit(X, y, WEIGHTS)
    assert_same(ours, theirs, "coef_", "intercept_", "predict", atol=1e-8)
    assert ours.score(X, y, WEIGHTS) == pytest.approx(theirs.score(X, y, WEIGHTS))


def strongest_within_one_error(strengths, by_fold):
    means = by_fold.mean(axis=0)
    spread = by_fold[:, means.argmin()].std(ddof=1) / np.sqrt(len(by_fold))
    chosen = strengths[means <= means.min() + spread].max()
    assert chosen > strengths[means.argmin()]
    return chosen


def test_one_standard_error_for_the_lasso_and_for_classes():
    lasso = fastreg.LassoCV(rule="1se").fit(X, NUMBERS)
    assert lasso.alpha_ == strongest_within_one_error(lasso.alphas_, lasso.mse_path_.T)
    assert_same(lasso, fastreg.Lasso(lasso.alpha_).fit(X, NUMBERS), "coef_")
    tuned = fastreg.LogisticRegressionCV(alphas=40, scoring="neg_log_loss", rule="1se").fit(
        X, labels(3)
    )
    assert tuned.alpha_ == strongest_within_one_error(tuned.alphas_, -tuned.scores_[:, 0])
    assert_same(tuned, fastreg.LogisticRegression(alpha=tuned.alpha_).fit(X, labels(3)), "coef_")


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("cv", [None, 5])
def test_one_standard_error_for_ridge(cv, scoring):
    alphas, rows = np.geomspace(0.5, 300, 9), np.arange(90)
    tuned = fastreg.RidgeCV(alphas, cv=cv, scoring=scoring, rule="1se").fit(X, NUMBERS)
    by = {"cv": KFold(cv or 90), "scoring": scoring or ("r2" if cv else "neg_mean_squared_error")}
    errors = -np.array([cross_val_score(fastreg.Ridge(a), X, NUMBERS, **by) for a in alphas]).T
    if scoring and not cv:
        errors = np.array([errors[rows % 10 == part].mean(axis=0) for part in range(10)])
    assert tuned.alpha_ == strongest_within_one_error(alphas, errors)


def test_alpha_and_its_inverse_are_refused_together():
    with pytest.raises(ValueError, match="either alpha or C"):
        fastreg.LogisticRegression(alpha=2, C=2).fit(X, labels(2))


def test_an_unknown_rule_is_refused():
    with pytest.raises(ValueError, match="rule must be"):
        fastreg.LassoCV(rule="best").fit(X, NUMBERS)


@pytest.mark.parametrize("scoring", ["f1", "neg_brier_score", "neg_log_loss"])
def test_scorers_know_the_classes_that_a_fold_lacks(scoring):
    settings = {"Cs": [0.3, 1.0], "cv": KFold(30), "scoring": scoring, "tol": 1e-10}
    ours, theirs = (
        module.LogisticRegressionCV(solver="newton-cg", **settings).fit(X, labels(2))
        for module in (fastreg, linear_model)
    )
    assert_same(ours, theirs, "scores_")


@pytest.mark.parametrize("count", [0, 2])
def test_constant_counts_score_zero(count):
    assert fastreg.PoissonRegressor().fit(X, draw("poisson", X)).score(X, np.full(90, count)) == 0


@pytest.mark.parametrize("scoring", [None, "accuracy"])
def test_score_refuses_rows_in_another_order(scoring):
    frame, y = pd.DataFrame(X), pd.Series(labels(2))
    tuned = fastreg.LogisticRegressionCV(alphas=[1.0], scoring=scoring).fit(frame, y)
    with pytest.raises(ValueError, match="row labels of y differ"):
        tuned.score(frame, y[::-1])
