"""Cross-validation, curves, inputs and files of the Cox model."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cox_oracle import draw_survival, harrell, partial_likelihood, risk_sets
from problems import ROOT, gaussian
from scipy.stats import somersd
from statsmodels.duration.hazard_regression import PHReg
from test_survival import both_ties, close, cox, rows_of

import fastreg

X = gaussian(90, 8)[0]
START, STOP, EVENT = Y = draw_survival(X, times=20, late=0.3)
STRATA, FOLDS = np.array(["a", "b"])[np.arange(90) % 2], np.arange(90) % 3
WEIGHTS, OFFSET = 1 + np.arange(90) % 5 * 1.0, np.sin(np.arange(90)) / 2
LAMS = [0.2, 0.05, 0.004]


def by_row(rows=slice(None)):
    return {"sample_weight": WEIGHTS[rows], "offset": OFFSET[rows], "strata": STRATA[rows]}


def deviance(links, rows, ties):
    return (
        2 * partial_likelihood(rows_of(Y, rows), links[rows], WEIGHTS[rows], STRATA[rows], ties)[0]
    )


ALL = np.arange(90)
SPLITS = {
    "labels": [(ALL[k != FOLDS], ALL[k == FOLDS]) for k in range(3)],
    "a part of the rows": [(ALL[:40], ALL[40:70]), (ALL[20:60].repeat(2), ALL[60:])],
    "loo": [(np.delete(ALL, k), ALL[[k]]) for k in range(90)],
    "a fold without events": [(ALL[(ALL > 40) | EVENT], ALL[(ALL <= 40) & ~EVENT])],
}


@both_ties
@pytest.mark.parametrize("l1_ratio", [1, 0])
@pytest.mark.parametrize(
    "metric, split",
    [*(("deviance", name) for name in SPLITS), *(("concordance", k) for k in list(SPLITS)[:2])],
)
def test_cv_equals_refits(metric, split, l1_ratio, ties):
    settings = {"family": "cox", "l1_ratio": l1_ratio, "ties": ties, "standardize": True}
    folds = {"labels": FOLDS, "loo": "loo"}.get(split, SPLITS[split])
    tuned = fastreg.cv(X, Y, [*LAMS, 50], folds=folds, metric=metric, **settings, **by_row())
    for errors, (train, test) in list(zip(tuned.fold_errors, SPLITS[split], strict=True))[:9]:
        path = fastreg.path(X[train], rows_of(Y, train), tuned.lams, **settings, **by_row(train))
        for error, links in zip(errors, path.predict(X, offset=OFFSET, kind="link").T, strict=True):
            if metric == "deviance":
                added = deviance(links, np.append(train, test), ties) - deviance(links, train, ties)
                close(error, added / WEIGHTS[test].sum())
            else:
                close(
                    1 - error, harrell(rows_of(Y, test), links[test], WEIGHTS[test], STRATA[test])
                )
        if split == "labels":
            hazards = path[tuned.best_index].predict(X[test], offset=OFFSET[test])
            close(tuned.oof_predictions[test], hazards)
    on_all = tuned.path.evaluate(X, Y, metric, **by_row())
    close(tuned.train_error, on_all if metric == "deviance" else 1 - on_all)


@both_ties
def test_evaluate_and_the_share_explained(ties):
    fit = cox(X, Y, ties=ties, **by_row())
    links = fit.predict(X, offset=OFFSET, kind="link")
    close(links, OFFSET + (X - np.average(X, 0, WEIGHTS)) @ fit.coef)
    close(fit.predict(X, offset=OFFSET), np.exp(links))
    close(fit.evaluate(X, Y, **by_row()), deviance(links, ALL, ties) / WEIGHTS.sum())
    close(fit.evaluate(X, Y, "concordance", **by_row()), harrell(Y, links, WEIGHTS, STRATA))
    close(fit.train_r2, 1 - deviance(links, ALL, ties) / deviance(OFFSET, ALL, ties))
    assert cox(X, Y, 9).evaluate(X, Y, "concordance", sample_weight=OFFSET + 1) == 0.5


def test_concordance_without_censoring_is_somers_d():
    fit = cox(rounded := X[:, :2].round(), y := (STOP, np.ones(90)))
    theirs = somersd(STOP, -fit.predict(rounded)).statistic
    close(fit.evaluate(rounded, y, "concordance"), (1 + theirs) / 2)


@pytest.mark.parametrize("family, metric", [("cox", "concordance"), ("binomial", "auc")])
def test_equal_rows_tie_wherever_they_stand(family, metric):
    wide, y = gaussian(90, 70)[0], (STOP, EVENT) if family == "cox" else EVENT
    path = fastreg.path(wide, y, [0.1, 0.01, 0.001], family=family, l1_ratio=0.1)
    new = (np.arange(7), np.ones(7)) if family == "cox" else np.arange(7) < 3
    for row in wide[:20]:
        for model in (path, path[1]):
            close(model.evaluate(np.tile(row, (7, 1)), new, metric), 0.5)


@pytest.mark.parametrize(
    "strata",
    [
        pd.cut(X[:, 1], 3),
        pd.to_datetime(FOLDS, unit="D"),
        pd.Series(zip(FOLDS, FOLDS, strict=True)),
    ],
)
def test_one_label_of_any_type_serves_all_rows(strata):
    fit = cox(X, Y, strata=strata)
    expected = fit.predict_survival(X, strata=strata)[:1]
    for label in (next(iter(strata)), fit.strata[1]):
        assert fit.predict_survival(X[:1], strata=label).shape == expected.shape
    close(fit.predict_survival(X[:1], strata=next(iter(strata))), expected)


def test_folds_share_the_events_and_keep_subjects_whole():
    rare, seen = (STOP, ALL % 18 == 0), []

    def record(y, hazards):
        seen.append(y)
        return hazards

    tuned = fastreg.cv(X, rare, [9], family="cox", folds=5, metric=lambda y, _: y[:, 1])
    close(tuned.fold_errors, 1 / 18)
    fastreg.cv(X, (ALL, EVENT), [9], family="cox", folds=3, groups=ALL // 3, metric=record)
    tested = next(y[:, 0] for y in seen if (np.diff(y[:, 0]) < 0).any())
    assert not np.ptp(tested.reshape(30, 3) // 3, axis=1).any()


@both_ties
def test_curves_follow_from_the_risk_sets(ties):
    fit, times = cox(X, Y, ties=ties, **by_row()), [7, -1, 3.5, np.inf]
    links = fit.predict(X, offset=OFFSET, kind="link")
    hazards = np.exp(partial_likelihood(Y, links, WEIGHTS, STRATA, ties)[2])
    strata, steps = map(np.array, list(zip(*risk_sets(Y, STRATA), strict=True))[:2])
    cumulative = (hazards * (STRATA[:, None] == strata)) @ (steps[:, None] <= times)
    curves = fit.predict_survival(X, times, strata=STRATA, offset=OFFSET)
    close(curves, np.exp(-np.exp(links)[:, None] * cumulative))
    assert fit.event_times.tolist() == np.unique(STOP[EVENT]).tolist()
    assert fit.predict_survival(X, strata="a", offset=0).shape == (90, len(fit.event_times))


def test_curves_equal_those_of_statsmodels():
    theirs = PHReg(STOP, X, EVENT).fit(tol=1e-12)
    times, before, _ = theirs.baseline_cumulative_hazard[0]  # up to but without each time
    curves = cox(X, (STOP, EVENT), 0, ties="breslow").predict_survival(X, times - 0.5)
    close(curves, np.exp(-np.outer(np.exp(X @ theirs.params), before)))


def test_efrons_curve_without_columns_is_that_of_fleming_and_harrington():
    curve = cox(X[:5], ([1, 1, 1, 2, 2], [1, 1, 1, 1, 0]), 99).predict_survival(X[:1])
    close(-np.log(curve), [[1 / 5 + 1 / 4 + 1 / 3, 1 / 5 + 1 / 4 + 1 / 3 + 1 / 2]])


TABLE = {"time": STOP.astype(int), "died": EVENT}


@pytest.mark.parametrize(
    "y",
    [
        [STOP, EVENT],
        np.column_stack([STOP, EVENT]).astype("u1"),
        list(zip(STOP.tolist(), EVENT.tolist(), strict=True)),
        pd.DataFrame(TABLE),
        pd.DataFrame(TABLE).convert_dtypes(),
        pl.DataFrame(TABLE),
        (pd.Series(STOP), pl.Series(EVENT)),
        np.array(list(zip(EVENT, STOP, strict=True)), [("died", bool), ("time", float)]),
        (STOP - 1, EVENT),
        (np.full(90, -3), STOP, EVENT),
    ],
)
def test_every_form_of_y(y):
    close(cox(X, y).coef, cox(X, (STOP, EVENT)).coef)


@pytest.mark.parametrize(
    "y, settings, message",
    [
        ((STOP, 0 * EVENT), {}, "y has no event"),
        ((STOP, EVENT), {"sample_weight": ~EVENT}, "y has no event with weight"),
        ((STOP, ALL == 0), {}, "a fold's training part has no event"),
        ((STOP, EVENT + 1), {}, "event must be 0 or 1, but is 2 at row"),
        ((STOP, np.where(ALL == 4, np.nan, 1)), {}, "NaN at row 4. Fit with nan_policy"),
        ((EVENT, STOP), {}, "time and event swapped"),
        ((np.where(ALL == 7, np.inf, STOP), EVENT), {}, "finite, but one is inf at row 7"),
        ((np.where(ALL == 3, STOP, 0), STOP, EVENT), {}, "before its stop.* at row 3"),
        (STOP, {}, r"shape \(90,\).* \(time, event\)"),
        ((STOP, EVENT[1:]), {}, "89 entries, but X has 90 rows"),
        ((pd.Series(STOP), pd.Series(EVENT)[::-1]), {}, r"row labels of y\[1\]"),
        (Y, {"ties": "exact"}, "ties must be 'efron' or 'breslow'"),
        (Y, {"strata": STRATA[1:]}, "strata has 89 entries"),
        (Y, {"strata": [None, "a"] * 45}, "no label at row 0"),
        (Y, {"penalize_intercept": True}, "has no intercept"),
        (Y, {"metric": "auc"}, "'deviance', 'concordance' or a function for the cox"),
        (Y, {"metric": "concordance", "folds": "loo"}, "needs an event that another row outlives"),
        (Y, {"family": "gaussian"}, "For times and events, pass family='cox'"),
        (pd.DataFrame(TABLE), {"family": "gaussian"}, "For times and events, pass family='cox'"),
        (STOP, {"family": "poisson", "strata": STRATA}, "strata and ties are for family='cox'"),
        (STOP, {"family": "gaussian", "ties": "breslow"}, "strata and ties are for family='cox'"),
    ],
)
def test_bad_input_names_its_cause(y, settings, message):
    with pytest.raises(ValueError, match=message):
        fastreg.cv(X, y, n_lams=3, **{"family": "cox"} | settings)


def test_bad_requests():
    plain, layered, linear = cox(X, Y), cox(X, Y, **by_row()), fastreg.fit(X, STOP, 1)
    requests = {
        "strata has 'c', but the model's are 'a', 'b'": lambda: layered.predict_survival(
            X, strata="c", offset=0
        ),
        "fitted with strata": lambda: layered.evaluate(X, Y, offset=0),
        "pass the new rows' strata": lambda: layered.predict_survival(X, offset=0),
        "fitted with an offset": lambda: layered.predict_survival(X, strata="a"),
        "fitted without strata": lambda: plain.predict_survival(X, strata="a"),
        "times must be numbers": lambda: plain.predict_survival(X, [1, np.nan]),
        "predict_survival is for family='cox'": lambda: linear.predict_survival(X),
        "strata is for family='cox'": lambda: linear.evaluate(X, STOP, strata=STRATA),
        "do not take family='cox'": lambda: fastreg.path_each(X, Y, family="cox"),
    }
    for message, request in requests.items():
        with pytest.raises(ValueError, match=message):
            request()


def tune():
    settings = {"family": "cox", "metric": "concordance", "ties": "breslow", "l1_ratio": [0, 1]}
    return fastreg.cv(X, Y, n_lams=4, folds=FOLDS, **settings, **by_row())


def test_a_saved_model_gives_curves_and_old_files_open(tmp_path):
    """The file in `fixtures` is never regenerated."""
    tuned, new_rows = tune(), {"strata": STRATA.tolist(), "offset": OFFSET}
    tuned.save(tmp_path / "new.npz")
    for file in (tmp_path / "new.npz", ROOT / "tests" / "fixtures" / "v4_cox.npz"):
        for ratio, opened in fastreg.load(file).by_l1_ratio.items():
            result, best = tuned.by_l1_ratio[ratio], pickle.loads(pickle.dumps(opened.best))
            close(opened.path.coefs, result.path.coefs)
            close(best.predict_survival(X, **new_rows), result.predict_survival(X, **new_rows))
            assert best.ties == "breslow" and best.strata.tolist() == ["a", "b"]


@pytest.mark.parametrize("edit", [{"family": "poisson"}, {"_baseline": None}, "strata"])
def test_a_file_whose_baseline_does_not_fit_is_refused(edit):
    restore, (arrays,) = tune().best.__reduce__()
    header = json.loads(arrays["header"].tobytes())
    fields = header["result"]["fields"]
    if edit == "strata":
        fields, edit = fields["_baseline"]["fields"], {"strata": None}
    fields |= edit
    with pytest.raises(ValueError, match="damaged"):
        restore(arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


def test_summaries_have_no_intercept():
    tuned = tune()
    assert "held-out concordance" in repr(tuned) and "strata: 2, ties=breslow" in repr(tuned.best)
    assert "intercept" not in repr(tuned.best) + repr(cox(X, Y, 9)) + str(
        tuned.path.to_frame().columns
    )
    assert "hazard" in tuned.path.plot().get_ylabel()


def test_a_path_may_be_empty():
    assert not len(fastreg.path(X, Y, [1e-3], family="cox", max_nonzero=0))
