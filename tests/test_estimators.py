"""A script changes only its import."""

import pickle
import subprocess
import sys
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import sklearn
from problems import gaussian
from sklearn import linear_model
from sklearn.metrics import make_scorer, mean_squared_error, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    cross_val_predict,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg

NAMES = ["Lasso", "ElasticNet", "Ridge", "LassoCV", "ElasticNetCV", "RidgeCV"]
ALL_NAMES = [*NAMES, "LogisticRegression", "LogisticRegressionCV", "PoissonRegressor"]
ALL_NAMES += [f"MultiTask{name}" for name in NAMES if "Ridge" not in name]
TIGHT = {"tol": 1e-13, "max_iter": 10**6}
ALPHAS = [0.03, 3.0, 0.3, 30.0]


@parametrize_with_checks([getattr(fastreg, name)() for name in ALL_NAMES])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ALL_NAMES)
def test_every_parameter_is_accepted(name):
    ours, theirs = (getattr(module, name)().get_params() for module in (fastreg, linear_model))
    own = {"rule"} if name.endswith("CV") else set()
    own |= set() if "MultiTask" in name else {"bounds"}
    assert ours.keys() - theirs.keys() == {"standardize", "penalty_factor"} | own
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


def held_out_predictions(X, y, cv, groups=None):
    return [cross_val_predict(linear_model.Ridge(a), X, y, groups=groups, cv=cv) for a in ALPHAS]


def assert_chooses_best(model, scores):
    assert model.alpha_ == ALPHAS[np.argmax(scores)]
    assert model.best_score_ == pytest.approx(max(scores))


@pytest.mark.parametrize("scoring", [None, "r2"])
@pytest.mark.parametrize("cv", [LeaveOneOut(), KFold(20)])
def test_folds_of_one_row_are_pooled(cv, scoring):
    X, y = gaussian(30, 5)
    scores = [r2_score(y, predicted) for predicted in held_out_predictions(X, y, cv)]
    assert_chooses_best(fastreg.RidgeCV(ALPHAS, cv=cv, scoring=scoring).fit(X, y), scores)


def test_folds_of_one_response_value_are_pooled():
    X, y = gaussian(30, 5)
    X, y, cv = X[y.argsort()], np.arange(30) // 3, KFold(10)
    scores = [r2_score(y, predicted) for predicted in held_out_predictions(X, y, cv)]
    assert_chooses_best(fastreg.RidgeCV(ALPHAS, cv=cv).fit(X, y), scores)


def test_losses_are_not_pooled():
    settings = {"alphas": ALPHAS, "cv": LeaveOneOut(), "scoring": "neg_root_mean_squared_error"}
    compare("RidgeCV", settings, *gaussian(15, 5), ["best_score_"])


def test_groups_are_kept_whole():
    (X, y), groups = gaussian(30, 5), np.arange(30) % 7
    predictions = held_out_predictions(X, y, LeaveOneGroupOut(), groups)
    model = fastreg.RidgeCV(ALPHAS, store_cv_results=True).fit(X, y, groups=groups)
    assert_chooses_best(model, [-mean_squared_error(y, predicted) for predicted in predictions])
    np.testing.assert_allclose(model.cv_results_.T, (y - np.array(predictions)) ** 2)
    pairs = list(GroupKFold(3).split(X, y, groups))
    for name, field in (("LassoCV", "mse_path_"), ("RidgeCV", "best_score_")):
        ours = getattr(fastreg, name)(alphas=ALPHAS, cv=3).fit(X, y, groups=groups)
        theirs = getattr(linear_model, name)(alphas=ALPHAS, cv=pairs).fit(X, y)
        np.testing.assert_allclose(getattr(ours, field), getattr(theirs, field), rtol=1e-2)


def test_splitters_get_the_real_x():
    X, y = gaussian(30, 3)
    frame, seen = pd.DataFrame(X, columns=list("abc")), []

    class Recording(KFold):
        def split(self, X, y=None, groups=None):
            seen.append(X)
            return super().split(X)

    fastreg.cv(frame, y, folds=Recording())
    fastreg.cv_each(frame, y, folds=Recording())
    fastreg.LassoCV(cv=Recording()).fit(frame, y)
    fastreg.RidgeCV(cv=Recording()).fit(frame, y)
    assert [given is frame for given in seen] == [True] * 4


@pytest.mark.parametrize("inner", [GroupKFold(3), 3, None])
@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV", "RidgeCV"])
def test_groups_are_routed(name, inner):
    X, y = gaussian(45, 5)
    params = {"groups": np.arange(45) % 9, "sample_weight": np.arange(45) % 4 + 1.0}
    scores = []
    with sklearn.config_context(enable_metadata_routing=True):
        for module in (fastreg, linear_model):
            model = getattr(module, name)(alphas=ALPHAS, cv=inner)
            model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
            scores += [cross_validate(model, X, y, cv=GroupKFold(3), params=params)["test_score"]]
    np.testing.assert_allclose(*scores, rtol=1e-3)


def test_groups_can_be_requested_and_weights_declined():
    X, y, weights = data((30, 5), 0, True)
    groups = np.arange(30) % 6
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(fastreg.RidgeCV().set_fit_request(groups=True))
        routed.fit(X, y, groups=groups)
        scorer = make_scorer(r2_score).set_score_request(sample_weight=False)
        ours, theirs = (
            module.RidgeCV(ALPHAS, scoring=scorer).fit(X, y, weights)
            for module in (fastreg, linear_model)
        )
    assert routed[0].best_score_ == fastreg.RidgeCV().fit(X, y, groups=groups).best_score_
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


def reads_model(model, X, y):
    return -np.abs(y.to_numpy() - model.predict(X)).mean() - 0.1 * np.abs(model.coef_).sum()


def reads_rows(model, X, y, sample_weight):
    return -np.mean(sample_weight * X["a"] ** 2 * (y - model.predict(X)) ** 2)


def predicts_other_rows(model, X, y):
    return -np.abs(y - model.predict(X.assign(a=0.0))).mean()


@pytest.mark.filterwarnings("ignore:.*sample_weight")
@pytest.mark.parametrize("cv", [3, None])
@pytest.mark.parametrize(
    "scoring",
    [reads_model, reads_rows, predicts_other_rows, make_scorer(lambda y, p: -abs(y - p).mean())],
)
def test_scorers_get_what_a_grid_search_gives(scoring, cv):
    X, y, weights = data((15, 4), 0, True)
    X, y = pd.DataFrame(X, columns=list("abcd")), pd.Series(y)
    grid = GridSearchCV(linear_model.Ridge(), {"alpha": ALPHAS}, scoring=scoring, cv=cv or 15)
    scores = grid.fit(X, y, sample_weight=weights).cv_results_["mean_test_score"]
    assert_chooses_best(fastreg.RidgeCV(ALPHAS, scoring=scoring, cv=cv).fit(X, y, weights), scores)


def test_a_function_scores_all_left_out_rows_at_once():
    settings = {"alphas": ALPHAS, "scoring": lambda model, X, y: model.score(X, y)}
    compare("RidgeCV", settings, *gaussian(30, 5), ["best_score_"])


@pytest.mark.parametrize(
    ("name", "extra"), [("LassoCV", {}), ("ElasticNetCV", {"l1_ratio": [0.2, 0.9]})]
)
def test_eps_of_one_repeats_the_largest_alpha(name, extra):
    settings = {"eps": 1, "alphas": 4, **extra}
    compare(name, settings, *gaussian(30, 5), ["alpha_", "alphas_", "mse_path_"])


@pytest.mark.parametrize(
    "category", [fastreg.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning]
)
@pytest.mark.parametrize("name", ["Lasso", "Ridge", "LassoCV"])
def test_either_filter_catches_the_warning(name, category):
    with pytest.warns(category) as caught:
        getattr(fastreg, name)(tol=1e-300, max_iter=1).fit(*gaussian(40, 200))
    assert caught[0].filename == __file__


def test_import_leaves_scikit_learn_alone():
    code = "import sys, fastreg; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        *[(name, "positive", "False") for name in ("Lasso", "Ridge", "LassoCV")],
        ("Lasso", "warm_start", "False"),
        ("Lasso", "max_iter", 0),
        ("Lasso", "tol", None),
        ("LassoCV", "verbose", "False"),
        ("LassoCV", "n_jobs", "2"),
        ("LassoCV", "eps", 0),
        ("RidgeCV", "store_cv_results", "False"),
        ("RidgeCV", "alpha_per_target", "False"),
        ("RidgeCV", "scoring", ["r2"]),
        ("RidgeCV", "scoring", lambda model, X, y: np.nan),
    ],
)
def test_bad_parameters_are_named(name, parameter, value):
    with pytest.raises((TypeError, ValueError), match=f"^{parameter} "):
        getattr(fastreg, name)(**{parameter: value}).fit(*gaussian(20, 3))


def test_masked_entries_are_refused():
    X, y = gaussian(20, 3)
    with pytest.raises(ValueError, match="masked entry at row 3, column 2"):
        fastreg.Lasso().fit(np.ma.masked_equal(X, X[3, 2]), y)


@pytest.mark.parametrize("storage", ["dask", "memmap"])
@pytest.mark.parametrize("name", ["Lasso", "LassoCV"])
def test_x_is_not_loaded_whole(name, storage, tmp_path):
    X, y = gaussian(400, 20_000)
    np.save(tmp_path / "X.npy", X)
    stored = np.load(tmp_path / "X.npy", mmap_mode="r")
    if storage == "dask":
        stored = da.from_array(X, chunks=(400, 500), name=False)
    model = fastreg.Lasso(0.5) if name == "Lasso" else fastreg.LassoCV(alphas=[0.5, 0.6], cv=2)
    expected = model.fit(X, y).predict(X)
    model.fit(stored, y).predict(stored)  # compiling takes memory too
    tracemalloc.start()
    predictions = model.fit(stored, y).predict(stored)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(predictions, expected)
    assert peak < X.nbytes / 2


@pytest.mark.parametrize(("junk", "unit"), [(np.nan, 1.0), (1e9, 1.0), (0.0, 1e-9)])
def test_ridge_grid_grows_whatever_the_dead_rows_and_the_unit_of_weight(junk, unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 5))
    y = X @ np.arange(5) + 1e-4 * rng.normal(size=60)
    weights = np.append(0.0, np.ones(59))
    expected = fastreg.RidgeCV().fit(X[1:], y[1:])
    tuned = fastreg.RidgeCV().fit(X, np.append(junk, y[1:]), unit * weights)
    assert len(tuned.alphas_) == len(expected.alphas_) > 100
    assert tuned.alpha_ / unit == pytest.approx(expected.alpha_)
