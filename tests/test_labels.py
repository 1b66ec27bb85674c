"""Labels of rows and columns are used or refused, and never dropped."""

import copy
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from problems import gaussian

import fastreg

X, Y = gaussian(24, 3)
FRAME = pd.DataFrame(X, columns=list("abc"))
BY_ROW = {"y": Y, "sample_weight": np.arange(24) % 3 + 1.0, "groups": np.arange(24) // 4}
SHUFFLE = np.random.default_rng(0).permutation(24)
DAYS = pd.date_range("2020", periods=24, tz="UTC")


def estimator(name, **fixed):
    def coef(X, y, sample_weight=None, groups=None, **settings):
        model = getattr(fastreg, name)(**fixed, **settings)
        return model.fit(X, y, sample_weight, *[groups] * name.endswith("CV")).coef_

    return coef


CALLS = {
    "fit": lambda X, y, **more: fastreg.fit(X, y, 0.1, **more).coef,
    "path": lambda X, y, **more: fastreg.path(X, y, [0.1], **more).coefs,
    "cv": lambda X, y, **more: fastreg.cv(X, y, folds=3, **more).mean_error,
    "fit_each": lambda X, y, **more: fastreg.fit_each(X, y, 0.1, **more)[0].coef,
    "path_each": lambda X, y, **more: fastreg.path_each(X, y, [0.1], **more)[0].coefs,
    "cv_each": lambda X, y, **more: fastreg.cv_each(X, y, folds=3, **more)[0].mean_error,
    "fit_noisy": lambda X, y, **more: fastreg.fit_noisy(X, y, 0.1, copies=2, **more).coef,
    "Lasso": estimator("Lasso", alpha=0.1),
    "Ridge": estimator("Ridge"),
    "LassoCV": estimator("LassoCV"),
    "RidgeCV": estimator("RidgeCV"),
}
every_call = pytest.mark.parametrize("call", CALLS)


@pytest.mark.parametrize("index", [pd.RangeIndex(24), DAYS])
@pytest.mark.parametrize(
    ("call", "name"),
    [(call, name) for call in CALLS for name in BY_ROW if name != "groups" or "cv" in call.lower()],
)
def test_rows_in_another_order_are_refused(call, name, index):
    frame, shuffled = FRAME.set_axis(index), pd.Series(BY_ROW[name], index).iloc[SHUFFLE]
    with pytest.raises(ValueError, match=rf"(?i){name}\.loc\[X\.index\].*{name}\.to_numpy\(\)"):
        CALLS[call](frame, **{"y": Y, name: shuffled})
    np.testing.assert_allclose(
        CALLS[call](frame, **{"y": Y, name: shuffled.loc[frame.index]}),
        CALLS[call](X, **{"y": Y, name: BY_ROW[name]}),
    )


@every_call
def test_rows_are_compared_among_all_inputs(call):
    weights = pd.Series(BY_ROW["sample_weight"], DAYS[::-1])
    for data in (X, FRAME):
        with pytest.raises(ValueError, match=r"sample_weight\.loc\[[yY]\.index\]"):
            CALLS[call](data, pd.Series(Y, DAYS), sample_weight=weights)


def test_rows_of_folds_masks_and_scores():
    labels = pd.Series(BY_ROW["groups"]).iloc[SHUFFLE]
    for folds in (labels, labels.to_frame(), [(labels > 1, labels <= 1)]):
        with pytest.raises(ValueError, match="row labels"):
            fastreg.cv(FRAME, Y, folds=folds)
    with pytest.raises(ValueError, match="row labels"):
        fastreg.Ridge().fit(FRAME, Y).score(FRAME, pd.Series(Y).iloc[SHUFFLE])


@pytest.mark.parametrize(
    ("first", "second", "accepted"),
    [
        (range(24), range(5, 29), True),
        (range(24), DAYS, True),
        (range(24), pd.MultiIndex.from_arrays([DAYS, SHUFFLE]), True),
        (DAYS, DAYS.tz_convert("Asia/Tokyo"), True),
        (SHUFFLE, pd.Index(SHUFFLE, dtype="Int64"), True),
        (SHUFFLE // 2, SHUFFLE // 2, True),
        (range(24), range(23, -1, -1), False),
        (range(1, 25), range(2, 26), False),
        (DAYS, DAYS.shift(1), False),
    ],
)
def test_which_indexes_agree(first, second, accepted):
    for rows, labels in ((first, second), (second, first)):
        data = FRAME.set_axis(rows), pd.Series(Y, labels)
        if accepted:
            np.testing.assert_allclose(CALLS["fit"](*data), CALLS["fit"](X, Y))
        else:
            with pytest.raises(ValueError, match="row labels"):
                CALLS["fit"](*data)


@pytest.mark.parametrize("call", [call for call in CALLS if call != "fit_noisy"])
@pytest.mark.parametrize(("names", "typo"), [(list("abc"), "z"), ([2, 3, 1], 0)])
def test_values_for_columns_go_by_name(call, names, typo):
    frame, run = FRAME.set_axis(names, axis=1), CALLS[call]
    factors = pd.Series([0.0, 5.0, 1.0], names)
    expected = run(X, Y, penalty_factor=factors.to_numpy())
    for given in (factors.iloc[::-1], factors.to_dict(), factors.reset_index(drop=True)):
        np.testing.assert_allclose(run(frame, Y, penalty_factor=given), expected)
    mistyped = factors.set_axis([*names[:2], typo])
    for settings in ({"penalty_factor": mistyped}, {"bounds": (None, mistyped)}):
        with pytest.raises(ValueError, match=f"key {typo!r}, which is not a column"):
            run(frame, Y, **settings)
    with pytest.raises(ValueError, match="several entries named"):
        run(frame, Y, penalty_factor=factors.iloc[[0, 1, 1]])


def test_variances_go_by_name():
    with pytest.raises(ValueError, match="variance has the key 'z'"):
        fastreg.fit_noisy(FRAME, Y, pd.Series([1, 2, 3], list("abz")))


@every_call
def test_text_and_dates_are_not_numbers(call):
    levels = pd.Categorical(BY_ROW["groups"])
    for column in (levels.astype(str), DAYS):
        with pytest.raises(TypeError, match="X's column 'd'"):
            CALLS[call](FRAME.assign(d=column), Y)
    dates = pl.DataFrame({"y": np.arange(24).astype("M8[D]")})
    for y in (levels, pd.Series(levels), pd.DataFrame({"y": levels}), dates):
        with pytest.raises(TypeError, match=r"categor|Date"):
            CALLS[call](X, y)


def test_responses_in_a_frame_may_be_objects_and_share_a_name():
    frame = pd.DataFrame({"y": [None, *Y[1:]]}, dtype=object)[["y", "y"]]
    model = fastreg.fit_each(X, frame, 0.1, nan_policy="omit")[1]
    np.testing.assert_allclose(model.coef, CALLS["fit"](X[1:], Y[1:]))
    assert frame.iloc[0, 0] is None


@pytest.mark.parametrize("name", ["Lasso", "Ridge", "LassoCV", "RidgeCV"])
def test_estimators_predict_by_names_that_are_not_text(name):
    frame = pd.DataFrame(X)
    model = pickle.loads(pickle.dumps(getattr(fastreg, name)().fit(frame, Y)))
    np.testing.assert_allclose(model.predict(frame[[2, 0, 1]]), X @ model.coef_ + model.intercept_)
    with pytest.raises(TypeError, match="column 1"):
        model.predict(frame.astype({1: "category"}))


def saved(result):
    file = io.BytesIO()
    result.save(file)
    return fastreg.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("restore", [saved, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
@pytest.mark.parametrize(
    "names",
    [
        DAYS[:3],
        DAYS[:3].date,
        DAYS[:3] - DAYS[0],
        pd.period_range("2020", periods=3, freq="M"),
        pd.interval_range(0, 3),
        pd.MultiIndex.from_arrays([[1, 1, 2], DAYS[:3]]),
        [1.5, np.nan, 2.0],
    ],
)
def test_restored_models_know_their_columns(names, restore):
    frame = FRAME.set_axis(names, axis=1)
    for model in (fastreg.fit(frame, Y, 0.1), fastreg.path(frame, Y), fastreg.cv(frame, Y)):
        restored = restore(model)
        for order in ([0, 1, 2], [2, 0, 1]):
            np.testing.assert_allclose(restored.predict(frame.iloc[:, order]), model.predict(X))
        with pytest.raises(ValueError, match="lacks 1 of"):
            restored.predict(frame.iloc[:, :2])


def test_names_that_are_saved_as_one_text_are_refused():
    frame = FRAME.set_axis([DAYS[0], str(DAYS[0]), "c"], axis=1)
    with pytest.raises(ValueError, match="several columns named"):
        saved(fastreg.fit(frame, Y, 0.1)).predict(frame)


@every_call
def test_sparse_floats_beside_sparse_booleans(call):
    frame = pd.get_dummies(pd.Series(list("uvw") * 8), sparse=True, drop_first=True)
    frame["x"] = pd.arrays.SparseArray(X[:, 0].clip(0), fill_value=0.0)
    expected = CALLS[call](frame.to_numpy(float), Y)
    np.testing.assert_allclose(CALLS[call](frame, Y), expected, rtol=1e-6)
