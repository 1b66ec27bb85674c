"""Stacks, categories, gaps and genotypes give the model of the equivalent clean array."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from cox_oracle import draw_survival
from hypothesis import given, settings
from hypothesis import strategies as st
from likelihood_oracle import draw
from oracle import assert_optimal
from problems import (
    ROOT,
    STORAGES,
    both_routes,
    counts,
    gaussian,
    genotypes,
    imputed,
    options,
    write_bed,
)

import fastreg

N = 62
RNG = np.random.default_rng(0)
NUMBERS = gaussian(N, 90)[0] * np.geomspace(0.1, 30, 90)
GAPPY = np.where(RNG.random(NUMBERS.shape) < 0.08, np.nan, NUMBERS)
CALLS, WORDS = genotypes(N, 150), counts(N, 40)[0]
SITE = RNG.choice(["north", "south", "west"], N)
DUMMIES = (SITE[:, None] == ["north", "south", "west"]) * 1.0
MESSY = pd.DataFrame({"age": GAPPY[:, 50], "site": pd.Categorical(SITE), "dose": NUMBERS[:, 60]})
MEAN = {"missing": "mean"}


def close(actual, expected, tolerance=1e-6):
    np.testing.assert_allclose(actual, expected, atol=tolerance * (np.abs(expected).max() or 1))


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    """Each X as users hold it, and as an array with NaN in its gaps."""
    bed = fastreg.read_bed(write_bed(tmp_path_factory.mktemp("plink") / "cohort", CALLS))
    expanded = np.column_stack([GAPPY[:, 50], DUMMIES, NUMBERS[:, 60]])
    sparse = pd.DataFrame(WORDS).astype(pd.SparseDtype(float, 0.0)).add_prefix("w")
    parts = [NUMBERS[:, :30], sp.csr_array(WORDS), np.asfortranarray(GAPPY[:, 30:])]
    polars = pl.DataFrame({"age": GAPPY[:, 50], "site": SITE, "dose": NUMBERS[:, 60]})
    polars = polars.with_columns(pl.col("site").cast(pl.Categorical), pl.col("age").fill_nan(None))
    stacked = np.hstack([NUMBERS[:, :30], WORDS, GAPPY[:, 30:]])
    return {f"gaps {name}": (store(GAPPY), GAPPY) for name, store in STORAGES.items()} | {
        "stack": (fastreg.hstack(parts), stacked),
        "stack with dask": (fastreg.hstack([*parts[:2], STORAGES["dask"](parts[2])]), stacked),
        "pandas": (MESSY, expanded),
        "polars": (polars, expanded),
        "mixed frame": (sparse.assign(dose=NUMBERS[:, 3]), np.column_stack([WORDS, NUMBERS[:, 3]])),
        "bed": (bed, CALLS),
        "bed with covariates": (fastreg.hstack([MESSY, bed]), np.hstack([expanded, CALLS])),
    }


FORMS = [
    *(f"gaps {name}" for name in STORAGES),
    *("stack", "stack with dask", "pandas", "polars", "mixed frame", "bed", "bed with covariates"),
]
MODELS = {
    "lasso": {},
    "ridge": {"l1_ratio": 0},
    "binomial": {"family": "binomial", "l1_ratio": 0.7},
    "poisson": {"family": "poisson", "l1_ratio": 0.7},
    "multinomial": {"family": "multinomial", "l1_ratio": 0.7},
    "cox": {"family": "cox", "l1_ratio": 0.7},
}


def response(clean, family="gaussian", **_):
    if family == "gaussian":
        signal = clean[:, :4] / clean[:, :4].std(axis=0) @ [1, -2, 1, 0.5]
        return signal + np.random.default_rng(1).standard_normal(len(clean))
    return draw_survival(clean, times=20) if family == "cox" else draw(family, clean)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("form", FORMS)
def test_every_family_has_the_clean_arrays_path(forms, form, model):
    X, clean = forms[form][0], imputed(forms[form][1])
    chosen = MODELS[model] | {"standardize": True, "n_lams": 6, "lam_min_ratio": 0.1}
    y = response(clean, **chosen)
    path, expected = fastreg.path(X, y, **chosen, **MEAN), fastreg.path(clean, y, **chosen)
    close(path.lams, expected.lams)
    close(path.predict(X, kind="link"), expected.predict(clean, kind="link"))
    close(path.predict(clean, kind="link"), expected.predict(clean, kind="link"))


@both_routes
@pytest.mark.parametrize("name", ["no_intercept", "penalized_intercept", "weights", "positive"])
@pytest.mark.parametrize("l1_ratio", [1, 0])
@pytest.mark.parametrize("form", FORMS)
def test_options_are_optimal_by_the_oracle(forms, form, l1_ratio, name):
    X, raw = forms[form]
    chosen = options(name, *raw.shape) | {"l1_ratio": l1_ratio}
    clean = imputed(raw, chosen.get("sample_weight"))
    y = response(clean)
    assert_optimal(clean, y, fastreg.path(X, y, [2, 0.3, 0.1], **chosen, **MEAN), 1e-6, **chosen)


@pytest.mark.filterwarnings("ignore::fastreg.GridEdgeWarning")
@pytest.mark.parametrize("form", FORMS)
def test_cv_stability_and_files(forms, form, tmp_path):
    X, clean = forms[form][0], imputed(forms[form][1])
    y, chosen = response(clean), {"folds": np.arange(N) % 3, "standardize": True, "n_lams": 8}
    for extra in {"l1_ratio": 0.9, "relax": True}, {"l1_ratio": 0}:
        tuned = fastreg.cv(X, y, [2, 1, 0.3, 0.1, 0.03, 1e-4], **chosen, **extra, **MEAN)
        expected = fastreg.cv(clean, y, tuned.lams, **chosen, **extra)
        close(tuned.mean_error[:4], expected.mean_error[:4])
        tuned.save(tmp_path / "model.npz")
        opened = pickle.loads(pickle.dumps(fastreg.load(tmp_path / "model.npz")))
        close(opened.predict(X), expected.predict(clean))
    stable = {"max_nonzero": 2, "n_subsamples": 10, "l1_ratio": 0.9}
    expected = fastreg.stability(clean, y, **stable).frequency
    close(fastreg.stability(X, y, **stable, **MEAN).frequency, expected)


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(5, 40), st.integers(1, 30), st.booleans())
def test_random_stacks_with_gaps_are_optimal(seed, n, p, standardize):
    rng = np.random.default_rng(seed)
    X = (counts(n, p + 4, seed)[0] + 50 * (rng.random(p + 4) < 0.3)) * 10.0 ** rng.integers(
        -2, 3, p + 4
    )
    X[rng.random(X.shape) < rng.random(p + 4) ** 4] = np.nan
    X[:, rng.integers(p)] = np.nan
    weights, y = rng.integers(0, 3, n) + (np.arange(n) < 3), rng.standard_normal(n)
    cuts, stores = np.unique(rng.integers(1, p + 4, 2)), rng.choice(list(STORAGES), 3)
    parts = [STORAGES[name](part) for name, part in zip(stores, np.hsplit(X, cuts), strict=False)]
    chosen = {"sample_weight": weights, "standardize": standardize}
    path = fastreg.path(fastreg.hstack(parts), y, [0.3, 0.05], **chosen, **MEAN)
    assert_optimal(imputed(X, weights), y, path, 1e-6, **chosen)


@both_routes
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e300])
@pytest.mark.parametrize("model", MODELS)
def test_a_row_without_weight_may_hold_anything(store, model, value):
    chosen, live = MODELS[model], np.arange(N) % 9 != 0
    X, y = NUMBERS.copy(), response(NUMBERS, **MODELS[model])
    vectors = [np.array(vector, float) for vector in (y if model == "cox" else [y])]
    kept = [vector[live] for vector in vectors]
    expected = fastreg.fit(X[live], tuple(kept) if model == "cox" else kept[0], 0.1, **chosen)
    X[~live, ::2], vectors[0][~live] = value, value
    y, offset = tuple(vectors) if model == "cox" else vectors[0], np.where(live, 0, value)
    chosen = chosen if model == "multinomial" else chosen | {"offset": offset}
    close(fastreg.fit(store(X), y, 0.1, sample_weight=live, **chosen).coef, expected.coef)


@pytest.mark.filterwarnings("ignore::fastreg.GridEdgeWarning")
@pytest.mark.parametrize("model", MODELS)
def test_rows_without_y_can_be_left_out(model):
    chosen, live = MODELS[model] | {"lams": [9, 0.5, 0.01]}, np.arange(N) % 9 != 0
    y = response(NUMBERS, **chosen)
    y = np.column_stack(y) if model == "cox" else np.array(y, float)
    expected = fastreg.cv(NUMBERS[live], y[live], folds=np.arange(N)[live] % 4, **chosen)
    y[~live] = np.nan
    with pytest.raises(ValueError, match="nan_policy='omit'"):
        fastreg.path(NUMBERS, y, **chosen)
    tuned = fastreg.cv(NUMBERS, y, folds=np.arange(N) % 4, nan_policy="omit", **chosen)
    close(tuned.mean_error, expected.mean_error)


def test_a_gap_is_refused_by_default_and_infinity_always(store):
    y = response(NUMBERS)
    with pytest.raises(ValueError, match="missing='mean'"):
        fastreg.fit(store(GAPPY), y, 0.1)
    with pytest.raises(ValueError, match="missing='mean'"):
        fastreg.fit(NUMBERS, y, 0.01).predict(store(GAPPY))
    X = GAPPY.copy()
    X[5, 7] = np.inf
    with pytest.raises(ValueError, match="row 5, column 7"):
        fastreg.fit(store(X), y, 0.1, **MEAN)
    with pytest.raises(ValueError, match="row 5, column 8"):
        fastreg.fit(fastreg.hstack([y, store(X)]), y, 0.1, **MEAN)


def test_new_gaps_get_the_training_means(store):
    fit = fastreg.fit(NUMBERS, response(NUMBERS), 0.01, **MEAN)
    filled = np.where(np.isnan(GAPPY), NUMBERS.mean(axis=0), GAPPY)
    close(fit.predict(store(GAPPY[:9])), filled[:9] @ fit.coef + fit.intercept)


def test_levels_are_named_and_matched_by_value():
    frame = MESSY.assign(site=pd.Categorical(SITE, ["west", "unused", "north", "south"]))
    frame.loc[:4, "site"] = np.nan
    y = DUMMIES @ [1, 2, 4] + NUMBERS[:, 60]
    with pytest.raises(ValueError, match=r"row 0, column 'site'.*missing='mean'"):
        fastreg.fit(frame.drop(columns="age"), y, 0.1)
    fit = fastreg.fit(frame, y, 0.01, l1_ratio=0, **MEAN)
    levels = ["site=west", "site=north", "site=south", "site=(missing)"]
    assert list(fit.feature_names) == ["age", *levels, "dose"]
    new = {"dose": [0.0] * 4, "site": ["south", "east", None, "west"], "age": [0.0] * 4}
    expected = fit.intercept + np.array([fit.coef[3], 0, fit.coef[4], fit.coef[1]])
    for rows in pd.DataFrame(new), pd.DataFrame(new).astype({"site": "category"}):
        close(fit.predict(rows), expected)
    close(
        fit.predict(pl.DataFrame(new).with_columns(pl.col("site").cast(pl.Categorical))), expected
    )


def test_inputs_for_a_column_cover_its_levels(forms):
    clean = imputed(forms["pandas"][1])
    y = response(clean)
    for own, expanded in (
        ({"penalty_factor": {"site": 3}}, {"penalty_factor": [1, 3, 3, 3, 1]}),
        ({"penalty_factor": [0, 3, 1]}, {"penalty_factor": [0, 3, 3, 3, 1]}),
        ({"bounds": ({1: 0}, None)}, {"bounds": ([-np.inf, 0, 0, 0, -np.inf], None)}),
        ({"feature_groups": "levels"}, {"feature_groups": [0, 1, 1, 1, 2]}),
        ({"feature_groups": ["a", "a", "b"]}, {"feature_groups": [0, 0, 0, 0, 1]}),
    ):
        fit = fastreg.fit(MESSY, y, 0.05, l1_ratio=0.9, **own, **MEAN)
        close(fit.coef, fastreg.fit(clean, y, 0.05, l1_ratio=0.9, **expanded).coef)
    assert "site" in fastreg.fit(MESSY, y, 0.05, feature_groups="levels", **MEAN).selected_groups


def test_text_is_refused_with_a_line_that_converts_it():
    y = response(NUMBERS)
    text = {"site": SITE, "day": np.arange(N).astype("M8[D]")}
    for X in pd.DataFrame(text), pd.DataFrame(text).astype({"site": object}), pl.DataFrame(text):
        names = {"X": X, "pd": pd, "pl": pl}
        for _ in text:
            with pytest.raises((TypeError, ValueError), match=" use ") as caught:
                fastreg.fit(names["X"], y, 0.1)
            exec(str(caught.value).split(" use ")[1], names)
        assert len(fastreg.fit(names["X"], y, 0.1).coef) == 4
    with pytest.raises(TypeError, match="column 'site'"):
        fastreg.Lasso().fit(MESSY.drop(columns="age"), y)


def test_feature_names():
    names, y = [f"g{k}" for k in range(90)], response(NUMBERS)
    fit = fastreg.fit(sp.csr_array(NUMBERS), y, 0.1, feature_names=names, penalty_factor={"g9": 0})
    assert list(fit.feature_names) == names and fit.coef[9]
    close(fit.predict(pd.DataFrame(NUMBERS, columns=names).iloc[:, ::-1]), fit.predict(NUMBERS))
    for X, own, message in (
        (NUMBERS, names[1:], "89 entries"),
        (NUMBERS, ["a"] * 90, "several columns named 'a'"),
        (pd.DataFrame(NUMBERS), names, "names its own columns"),
    ):
        with pytest.raises(ValueError, match=message):
            fastreg.fit(X, y, 0.1, feature_names=own)


def test_parts_that_do_not_belong_together_are_refused():
    for parts, message in (
        ([NUMBERS, NUMBERS[1:]], r"parts\[1\] has 61 rows"),
        ([MESSY, MESSY.add_prefix("b")[::-1]], "row labels"),
        ([], "at least one"),
    ):
        with pytest.raises(ValueError, match=message):
            fastreg.hstack(parts)
    with pytest.raises(ValueError, match="row labels of y"):
        fastreg.fit(fastreg.hstack([NUMBERS, MESSY]), MESSY["dose"][::-1], 0.1, **MEAN)
    with pytest.raises(ValueError, match="several columns named"):
        fastreg.fit(fastreg.hstack([MESSY, MESSY]), MESSY["dose"], 0.1, **MEAN)


def test_levels_and_dummies_stay_sparse():
    rng = np.random.default_rng(0)
    levels, y = pd.Categorical(rng.integers(0, 2600, 10_000)), rng.standard_normal(10_000)
    for X in pd.DataFrame({"level": levels}), pd.get_dummies(levels, sparse=True):
        X["dense"] = y + rng.standard_normal(len(y))
        fastreg.fit(X, y, 0.001)
        tracemalloc.start()
        fastreg.fit(X, y, 0.001).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20e6  # dense, X has 200 MB


def test_a_saved_model_reads_new_rows_as_it_did(forms):
    """The file in `fixtures` is never regenerated."""
    X, raw = forms["bed with covariates"]
    y = response(imputed(raw))
    fit = fastreg.fit(X, y, 0.05, l1_ratio=0.5, feature_groups="levels", **MEAN)
    opened = fastreg.load(ROOT / "tests" / "fixtures" / "v5_genotypes.npz")
    close(opened.predict(X), fit.predict(X))


@both_routes
@pytest.mark.parametrize("model", MODELS)
def test_tall_data_without_a_penalty(store, model):
    rng, chosen = np.random.default_rng(4), MODELS[model]
    X = gaussian(400, 5)[0]
    X[rng.random(X.shape) < 0.1] = np.nan
    y = response(imputed(X) + 3 * rng.standard_normal(X.shape), **chosen)
    expected = fastreg.fit(imputed(X), y, 0, **chosen).coef
    close(fastreg.fit(store(X), y, 0, **chosen, **MEAN).coef, expected)


def test_noisy_copies_leave_out_rows_without_weight():
    X, live = NUMBERS[:, :5].copy(), np.arange(N) > 3
    y = response(X)
    expected = fastreg.fit_noisy(X, y, 0.5, copies=3, sample_weight=live).coef
    X[~live] = np.nan
    close(fastreg.fit_noisy(X, y, 0.5, copies=3, sample_weight=live).coef, expected)


def test_parts_without_names_are_found_whatever_becomes_of_the_others():
    y, extra = response(NUMBERS), pd.Series(NUMBERS[:, 70])
    fit = fastreg.fit(fastreg.hstack([MESSY, NUMBERS[:, :9], extra, -(extra**2)]), y, 0.01, **MEAN)
    expected = fit.predict(fastreg.hstack([MESSY, NUMBERS[:, :9], extra, -(extra**2)]))
    wider = MESSY.assign(other=1.0)
    close(fit.predict(fastreg.hstack([wider, NUMBERS[:, :9], extra, -(extra**2)])), expected)
    for count in 8, 10:
        with pytest.raises(ValueError, match=f"{count} columns without names"):
            fit.predict(fastreg.hstack([MESSY, NUMBERS[:, :count], extra, -(extra**2)]))


def test_a_frame_that_changes_after_it_is_stacked_is_refused():
    X = fastreg.hstack([NUMBERS, frame := MESSY.copy()])
    assert np.shares_memory(X[:30].parts[0], NUMBERS)
    frame.loc[N] = frame.loc[0]
    with pytest.raises(ValueError, match=r"parts\[1\] has"):
        fastreg.fit(X, response(NUMBERS), 0.1)


def test_many_categorical_columns():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({k: pd.Categorical(rng.integers(0, k, 300)) for k in (2, 60, 5, 9)})
    dummies = pd.get_dummies(frame).to_numpy(float)
    y = dummies @ rng.standard_normal(dummies.shape[1])
    path, expected = (fastreg.path(X, y, [0.3, 0.02], l1_ratio=0.9) for X in (frame, dummies))
    close(path.coefs, expected.coefs)
    close(path.predict(frame.iloc[:, ::-1]), expected.predict(dummies))


def test_equal_levels_match_whatever_their_type(tmp_path):
    codes, days = np.arange(N) % 3, pd.date_range("2020-01-01", periods=3)
    for trained, new in (
        (pd.cut([0.5, 1.5, 2.5], [0, 1, 2, 3]), pd.cut([0.5, 1.5, 2.5], [0, 1, 2, 3, np.inf])),
        (days.tz_localize("UTC"), days.tz_localize("UTC").tz_convert("Asia/Tokyo")),
        (days, days.date),
        ([0, 1, 2], [0.0, 1.0, 2.0]),
    ):
        frame = pd.DataFrame({"level": pd.Categorical(trained)[codes]})
        fastreg.fit(frame, codes**2, 1e-9, l1_ratio=0).save(tmp_path / "fit.npz")
        fit = fastreg.load(tmp_path / "fit.npz")
        close(fit.predict(pd.DataFrame({"level": new})), [0, 1, 4])
    with pytest.raises(TypeError, match="holds values such as '0'"):
        fit.predict(pd.DataFrame({"level": ["0", "1"]}))
    with pytest.raises(ValueError, match="missing value at row 1"):
        fit.predict(pl.DataFrame({"level": [0.0, np.nan]}))


def test_rows_without_weight_need_no_group():
    y, live = response(NUMBERS), np.arange(N) > 4
    groups = np.where(live, np.arange(N) % 4, np.nan)
    expected = fastreg.cv(NUMBERS[live], y[live], folds=groups[live]).mean_error
    for split in {"folds": groups}, {"groups": groups, "folds": "loo"}:
        close(fastreg.cv(NUMBERS, y, sample_weight=live, **split).mean_error, expected)
    expected = fastreg.cv(NUMBERS[live], y[live]).mean_error
    close(fastreg.cv(NUMBERS, y, sample_weight=live).mean_error, expected)
