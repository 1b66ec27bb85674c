"""A script changes only its import."""

import pickle

import numpy as np
import pandas as pd
import pytest
from problems import gaussian
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg

NAMES = ["Lasso", "ElasticNet", "Ridge", "LassoCV", "ElasticNetCV", "RidgeCV"]
TIGHT = {"tol": 1e-13, "max_iter": 10**6}
ALPHAS = [0.03, 3.0, 0.3, 30.0]


@parametrize_with_checks([getattr(fastreg, name)() for name in NAMES])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
def test_every_parameter_is_accepted(name):
    ours, theirs = (getattr(module, name)().get_params() for module in (fastreg, linear_model))
    theirs.pop("n_alphas", None)  # deprecated there
    assert ours.keys() - theirs.keys() == {"standardize", "penalty_factor", "bounds"}
    assert theirs.keys() <= ours.keys()


def compare(name, parameters, X, y, attributes=(), weights=None):
    ours = getattr(fastreg, name)(**parameters).fit(X, y, sample_weight=weights)
    tight = {} if name == "RidgeCV" else TIGHT
    theirs = getattr(linear_model, name)(**parameters, **tight).fit(X, y, sample_weight=weights)
    pairs = {
        key: (getattr(ours, key), getattr(theirs, key))
        for key in ("coef_", "intercept_", *attributes)
    }
    for key, (got, expected) in (pairs | {"predict": (ours.predict(X), theirs.predict(X))}).items():
        assert np.shape(got) == np.shape(expected), key
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6, err_msg=key)


def data(shape, outputs, weighted):
    X, y = gaussian(*shape)
    Y = {0: y, 1: y[:, None], 2: np.column_stack([y, X[:, 3] + np.sin(np.arange(len(y)))])}[outputs]
    return X, Y, np.arange(len(y)) % 3 + 0.5 if weighted else None


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("outputs", [0, 1, 2])
@pytest.mark.parametrize("extra", [{}, {"fit_intercept": False}, {"positive": True}])
@pytest.mark.parametrize("name", ["Lasso", "ElasticNet", "Ridge"])
def test_same_model(name, extra, outputs, weighted):
    X, y, weights = data((30, 12), outputs, weighted)
    compare(name, {"alpha": 0.2, **extra}, X, y, weights=weights)


def test_one_ridge_alpha_for_each_output():
    compare("Ridge", {"alpha": np.array([0.1, 50.0])}, *data((30, 50), 2, False)[:2])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("LassoCV", {}),
        ("LassoCV", {"alphas": ALPHAS, "cv": 3, "positive": True}),
        ("ElasticNetCV", {"l1_ratio": [0.2, 0.9]}),
        ("ElasticNetCV", {"l1_ratio": [0.2, 0.9], "alphas": ALPHAS}),
    ],
)
def test_same_tuning(name, parameters, weighted):
    X, y, weights = data((42, 20), 0, weighted)
    attributes = ["alpha_", "alphas_", "mse_path_"] + ["l1_ratio_"] * (name == "ElasticNetCV")
    compare(name, parameters, X, y, attributes, weights)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("outputs", [0, 1, 2])
@pytest.mark.parametrize("shape", [(30, 50), (60, 8)])
@pytest.mark.parametrize(
    "parameters",
    [
        {"store_cv_results": True},
        {"store_cv_results": True, "scoring": "neg_mean_absolute_error"},
        {"store_cv_results": True, "alpha_per_target": True},
        {"cv": 4},
        {"cv": 4, "scoring": "neg_mean_squared_error"},
    ],
)
def test_same_ridge_tuning(parameters, shape, outputs, weighted):
    X, y, weights = data(shape, outputs, weighted)
    attributes = ["alpha_", "best_score_"] + ["cv_results_"] * ("cv" not in parameters)
    compare("RidgeCV", {"alphas": ALPHAS, **parameters}, X, y, attributes, weights)


def test_automatic_grids_reach_the_best_alpha():
    X, y = gaussian(40, 3000)
    assert fastreg.RidgeCV().fit(X, y).best_score_ >= linear_model.RidgeCV().fit(X, y).best_score_
    grown = fastreg.LassoCV(eps=0.5, alphas=5).fit(*gaussian(60, 10))
    assert len(grown.alphas_) == len(grown.mse_path_) > 5 and grown.alpha_ < grown.alphas_[4]


def test_pipeline_grid_search_and_pickle():
    X, y = gaussian(50, 20)
    grid = {"lasso__alpha": [0.01, 0.1, 1.0]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), model), grid).fit(X, y)
        for model in (fastreg.Lasso(warm_start=True), linear_model.Lasso(**TIGHT))
    )
    assert b"fastreg._" not in pickle.dumps(ours)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X))


def test_extra_parameters_take_column_names():
    X, y = gaussian(30, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    settings = {"standardize": True, "penalty_factor": {"b": 0}, "bounds": ({"c": -0.1}, None)}
    model = fastreg.Lasso(0.1, **settings).fit(frame, y)
    assert np.array_equal(model.coef_, fastreg.fit(frame, y, 0.1, **settings).coef)
    assert model.coef_[2] == -0.1
