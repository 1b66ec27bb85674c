"""Bad input gets an error that names its cause."""

import inspect
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from problems import gaussian

import fastreg

X, Y = gaussian(12, 5)
CALLS = {
    "fit": lambda X, y, **settings: fastreg.fit(X, y, 0.1, **settings),
    "path": fastreg.path,
    "cv": lambda X, y, **settings: fastreg.cv(X, y, folds=3, **settings),
}


@pytest.fixture(params=CALLS)
def call(request):
    return CALLS[request.param]


def spoilt(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "1e.200")]
)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
@pytest.mark.parametrize("shape", [(12, 30), (3000, 10)])
def test_values_of_x(call, store, shape, l1_ratio, value, word):
    X, y = gaussian(*shape)
    with pytest.raises(ValueError, match=f"X .* {word}.* row 7, column 3"):
        call(store(spoilt(X, (7, 3), value)), y, l1_ratio=l1_ratio)


@pytest.mark.parametrize("shape", [(12, 30), (3000, 10)])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
def test_nan_is_found_in_columns_that_are_left_out(call, shape, l1_ratio):
    X, y = gaussian(*shape)
    with pytest.raises(ValueError, match="row 7, column 3"):
        call(spoilt(X, (7, 3), np.nan), y, l1_ratio=l1_ratio, penalty_factor={3: np.inf})


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (X, spoilt(Y, 4, np.nan), "y must be finite.*NaN at row 4"),
        (X, Y[:-1], "y has 11 entries, but X has 12 rows"),
        (X, X[:, :2], "path_each"),
        (X, None, "y is None"),
        (X, Y * 1e-200, "too small"),
        (X, Y.astype(str), "y holds text"),
        (X[:0], Y[:0], "X is empty"),
        (X[:, :0], Y, "X is empty"),
        (X[:, 0], Y, "reshape"),
        (X + 0j, Y, "complex"),
        (sp.csr_array(X + 1j), Y, "complex"),
        (X.astype(str), Y, "text"),
        (spoilt(X.astype(object), (2, 1), "1.5"), Y, "'1.5' at row 2, column 1"),
        (spoilt(X.astype(object), (2, 1), None), Y, "NaN.* row 2, column 1"),
        (spoilt(X.astype(object), (2, 1), pd.NA), Y, "NaN.* row 2, column 1"),
        (
            spoilt(X.astype(object), (2, 1), np.timedelta64(1, "s")),
            Y,
            "timedelta.* row 2, column 1",
        ),
        (np.ma.masked_equal(X, X[3, 2]), Y, "masked entry at row 3, column 2"),
        ([[1, 2], [3]], [1, 2], "rectangular"),
        (pd.DataFrame({"a": Y, "city": ["x"] * 12}), Y, "'city'"),
        (pd.DataFrame({"a": Y, "day": pd.date_range("2020", periods=12)}), Y, "'day'"),
        (pd.DataFrame({"a": Y, "kind": ["a", "b"] * 6}), Y, "'kind'"),
        (pd.DataFrame({"age": pd.array([1] * 11 + [None], "Int64")}), Y, "row 11, column 'age'"),
        (pd.DataFrame(X[:, :2], columns=["a", "a"]), Y, "several columns named 'a'"),
        (pl.DataFrame({"a": Y, "city": ["x"] * 12}), Y, "'city'"),
        (pl.DataFrame({"a": Y, "day": np.arange(12).astype("M8[D]")}), Y, "'day'"),
        (pl.DataFrame({"ill": [True] * 11 + [None]}), Y, "row 11, column 'ill'"),
        (pl.DataFrame({"a": Y}).lazy(), Y, "collect"),
    ],
)
def test_data(call, X, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(X, y)


@pytest.mark.parametrize("kind", [sp.csc_array, sp.csr_matrix, sp.coo_array])
@pytest.mark.parametrize("index", [-1, 10**6])
def test_malformed_sparse_indices(call, kind, index):
    matrix = kind(X)
    (matrix.row if kind is sp.coo_array else matrix.indices)[5] = index
    with pytest.raises(ValueError, match="malformed"):
        call(matrix, Y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sample_weight": spoilt(np.ones(12), 2, -1)}, "sample_weight.*-1 at row 2"),
        ({"sample_weight": np.zeros(12)}, "zero for every row"),
        ({"sample_weight": np.ones(11)}, "11 entries"),
        ({"penalty_factor": [1, 1, -1, 1, 1]}, "penalty_factor.*entry 2"),
        ({"penalty_factor": [1, np.nan, 1, 1, 1]}, "NaN"),
        ({"penalty_factor": [1, 1]}, "2 entries, but X has 5 columns"),
        ({"penalty_factor": {"age": 0}}, "'age'"),
        ({"bounds": (1, -1)}, "contain 0"),
        ({"bounds": 0}, "pair"),
        ({"l1_ratio": 1.5}, "l1_ratio"),
        ({"tol": 0}, "tol"),
        ({"max_iter": 0}, "max_iter"),
        ({"n_threads": 0}, "n_threads"),
        ({"standardize": "no"}, "True or False"),
        ({"standardise": True}, "Did you mean 'standardize'"),
    ],
)
def test_options(call, settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(X, Y, **settings)


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [
        (fastreg.fit, {"lam": -1}, "lam must be at least 0"),
        (fastreg.fit, {"lam": [1, 2]}, "one number"),
        (fastreg.fit, {"lam": 1, "warm_start": np.zeros(5)}, "earlier fit"),
        (fastreg.path, {"lams": [1, np.nan]}, "lams.*NaN"),
        (fastreg.path, {"lams": []}, "one or more"),
        (fastreg.path, {"lam_min_ratio": 2}, "lam_min_ratio"),
        (fastreg.path, {"max_nonzero": -1}, "max_nonzero"),
        (fastreg.path_each, {"nan_policy": "drop"}, "nan_policy"),
        (fastreg.cv, {"folds": 13}, "more than the 12 rows"),
        (fastreg.cv, {"folds": 1}, "at least 2"),
        (fastreg.cv, {"folds": 3, "groups": [0, 1] * 6}, "more than the 2 groups"),
        (fastreg.cv, {"folds": [0] * 12}, "no training rows"),
        (fastreg.cv, {"folds": [0, 1, np.nan] * 4}, "missing"),
        (fastreg.cv, {"folds": [([0, 1], [12])]}, "outside 0 to 11"),
        (fastreg.cv, {"folds": "LOO"}, "folds must be"),
        (fastreg.cv, {"metric": "r2"}, "metric"),
        (fastreg.cv, {"metric": lambda true, got: 0.0}, "each row"),
        (fastreg.fit_noisy, {"variance": -1}, "variance"),
    ],
)
def test_arguments(function, settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        function(X, Y, **settings)


def test_objects_of_every_real_type_are_read():
    objects = X.astype(object)
    objects[0] = [True, np.False_, Decimal("1.5"), Fraction(1, 4), 3]
    expected = fastreg.fit(spoilt(X, 0, [1, 0, 1.5, 0.25, 3]), Y, 0.1).coef
    for data in (objects, pd.DataFrame(objects)):
        np.testing.assert_allclose(fastreg.fit(data, Y, 0.1).coef, expected)


def test_predict(store):
    fit = fastreg.fit(X, Y, 100.0)
    with pytest.raises(ValueError, match="4 columns, but the model was trained on 5"):
        fit.predict(store(X[:, :4]))
    with pytest.raises(ValueError, match="row 7, column 3"):
        fit.predict(store(spoilt(X, (7, 3), np.nan)))


def test_help_shows_the_options():
    assert inspect.signature(fastreg.cv).parameters["standardize"].default is False
    assert "penalty_factor" in fastreg.path.__doc__
