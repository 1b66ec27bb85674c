"""The Cox model: optimality from explicit risk sets, other packages' answers, and the laws."""

import numpy as np
import pytest
import scipy.sparse
from cox_oracle import CoxOracle, assert_optimal, draw_survival
from problems import STORAGES, counts, gaussian, options, published, real, text
from statsmodels.duration.hazard_regression import PHReg

import fastreg

both_ties = pytest.mark.parametrize("ties", ["efron", "breslow"])
penalties = pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])


def close(actual, expected, tolerance=1e-7):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def cox(X, y, lam=0.03, **settings):
    return fastreg.fit(X, y, lam, family="cox", **settings)


def checked_path(X, y, every=1, limit=2e-9, store=np.asarray, **settings):
    path = fastreg.path(store(X), y, family="cox", **settings)
    assert path.converged and len(path) == settings.get("n_lams", 100)
    assert_optimal(X, y, list(path)[::-every], limit, **settings)
    return path


def survival_data(name):
    data = real(name)
    y = tuple(data["y"].T.astype(float))
    return data["X"], (data["start"], *y) if "start" in data else y, data.get("strata")


@pytest.mark.parametrize(
    "name, ties",
    [
        ("dlbcl", "efron"),
        ("dlbcl", "breslow"),
        ("chop", "efron"),
        ("nki70", "efron"),
        ("cgd", "efron"),
    ],
)
def test_real_paths_are_optimal_to_their_end(name, ties):
    X, y, strata = survival_data(name)
    path = checked_path(X, y, every=3, strata=strata, ties=ties, standardize=True)
    assert path.gaps.max() < 1e-12 and path.n_nonzero[0] == 0 < path.n_nonzero[1]
    assert X.shape[1] < 100 or np.ptp(path[-1].predict(X, kind="link")) > 60


def test_the_answers_of_the_penalized_vignette():
    data, answers = published("nki70")
    X, y, ones = data["X"], tuple(data["y"].T), np.ones(144)

    def log_likelihood(X, fit):
        return PHReg(y[0], X, status=y[1]).loglike(fit.coef) - y[1].sum()

    lasso, expected = cox(X, y, 1 / 144, sample_weight=ones), answers["lasso"]
    assert len(lasso.support) == expected["nonzero"]
    assert np.abs(lasso.coef).sum() == pytest.approx(expected["l1_norm"], abs=5e-6)
    assert log_likelihood(X, lasso) == pytest.approx(expected["loglik"], abs=5e-3)
    expected = answers["ridge"]
    two = X[:, [data["feature_names"].tolist().index(name) for name in expected["columns"]]]
    ridge = cox(two, y, 1 / 144, l1_ratio=0, penalty_factor=expected["lambda2"])
    assert ridge.coef == pytest.approx(expected["coef"], abs=5e-7)
    assert log_likelihood(two, ridge) == pytest.approx(expected["loglik"], abs=5e-5)


def test_the_answer_of_glmnets_vignette():
    data, answer = published("glmnet_cox")
    fit = cox(data["X"], data["y"], answer["lam"], standardize=True, ties="breslow")
    assert fit.coef[:8] == pytest.approx(answer["first_coef"], abs=2e-4)


@both_ties
@pytest.mark.parametrize("late", [0, 0.6])
def test_no_penalty_equals_statsmodels(ties, late):
    X, rng = gaussian(150, 4)[0] * [1, 1e3, 1e-2, 1], np.random.default_rng(0)
    *start, stop, event = y = draw_survival(X, times=12, late=late)
    strata, offset = rng.integers(3, size=150), rng.normal(0, 0.3, 150)
    # statsmodels has a row at risk at its entry time too.
    entry = start[0] + 0.5 if late else None
    theirs = PHReg(stop, X, event, entry, strata, offset, ties).fit(tol=1e-12)
    close(cox(X, y, 0, ties=ties, strata=strata, offset=offset).coef / theirs.params, 1)


@both_ties
@penalties
@pytest.mark.parametrize("shape", [(90, 12), (40, 300)])
@pytest.mark.parametrize("name", ["plain", "standardize", "weights", "factors", "bounds", "all"])
def test_every_option_on_raw_scales(name, shape, l1_ratio, ties):
    (n, p), rng = shape, np.random.default_rng(2)
    X = gaussian(n, p)[0]
    y, scales = draw_survival(X, times=20, late=0.3), 10 ** rng.uniform(-2, 3, p)
    settings = options(name, n, p) | {"l1_ratio": l1_ratio, "ties": ties, "n_lams": 12}
    if name == "all":
        settings |= {"strata": rng.integers(2, size=n), "offset": rng.normal(size=n)}
    checked_path(X * scales + 50 * scales, y, 4, 1e-7, **settings)


@penalties
@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage(storage, l1_ratio):
    X = counts(70, 90)[0]
    y, settings = draw_survival(X, times=30, late=0.2), {"l1_ratio": l1_ratio, "n_lams": 6}
    path = checked_path(X, y, 5, store=STORAGES[storage], **settings)
    plain = fastreg.path(X, y, family="cox", **settings)[-1]
    close(path[-1].predict_survival(STORAGES[storage](X)), plain.predict_survival(X))
    close(cox(STORAGES[storage](X[:, :9]), y, 0).coef, cox(X[:, :9], y, 0).coef)


@both_ties
@pytest.mark.parametrize("l1_ratio", [1, 0.3])
def test_reweighting_reaches_the_same_optimum(l1_ratio, ties, store, monkeypatch):
    X = counts(50, 120)[0]
    y, settings = draw_survival(X, times=20, late=0.3), options("all", 50, 120)
    monkeypatch.setattr("fastreg._solvers.inner.likelihood.LARGEST_FACTOR", 3)
    checked_path(X, y, 1, 1e-8, store, l1_ratio=l1_ratio, ties=ties, n_lams=5, **settings)


def test_a_path_far_past_the_range_of_exp():
    X = gaussian(150, 400)[0]
    path = checked_path(X, y := draw_survival(X), 9, 1e-5, lam_min_ratio=1e-8, n_lams=40)
    assert np.ptp(path[-1].predict(X, kind="link")) > 800
    curves = path[-1].predict_survival(X, y[0])
    assert np.diag(curves)[y[1]] == pytest.approx(np.exp(-1), abs=1e-4)  # each event is expected


def test_late_entries_beside_risks_of_every_size():
    """A running sum from which rows are taken out again would lose every digit."""
    X = gaussian(80, 300)[0]
    path = checked_path(X, draw_survival(X, late=1), 5, 1e-6, lam_min_ratio=1e-6, n_lams=30)
    assert np.ptp(path[-1].predict(X, kind="link")) > 80


@pytest.mark.parametrize(
    "X, l1_ratio, lam",
    [
        (gaussian(60, 2500)[0], 0.02, 0.05),
        (gaussian(700, 900)[0], 0, 0.3),
        (text(900, 2500)[0], 0.7, 4e-4),
        (text(900, 2500)[0], 0, 0.01),
    ],
    ids=["reweighting", "conjugate gradients", "sparse", "sparse ridge"],
)
def test_large_supports_have_true_gaps(X, l1_ratio, lam):
    y, settings = draw_survival(X, times=50, late=0.2), {"l1_ratio": l1_ratio}
    fit, tight = (cox(X, y, lam, tol=tol, **settings) for tol in (1e-4, 1e-11))
    oracle = CoxOracle(X, y, **settings)
    assert len(fit.support) > 500 and fit.converged and oracle.violation(tight) < 1e-3
    assert oracle.objective(fit) / oracle.objective(tight) - 1 <= fit.gap + 1e-12


def test_nearly_dependent_columns():
    X = gaussian(200, 3)[0]
    y, (first, second, third) = draw_survival(X, times=40), X.T
    close_pair = np.column_stack([first, first + 1e-7 * second, third])
    close(cox(close_pair, y, 0).predict(close_pair), cox(X, y, 0).predict(X), 1e-5)


X = gaussian(80, 25)[0]
Y = draw_survival(X, times=25, late=0.4)
RNG = np.random.default_rng(5)


def rows_of(y, rows):
    return tuple(column[rows] for column in y)


@penalties
def test_laws(l1_ratio):
    def model(X=X, y=Y, lam=0.03, **settings):
        return cox(X, y, lam, l1_ratio=l1_ratio, **settings)

    plain, (start, stop, event) = model(), Y
    curves, order = plain.predict_survival(X), RNG.permutation(80)
    close(model(X[order], rows_of(Y, order)).coef, plain.coef)
    close(model(fit_intercept=False, standardize=True).coef, model(standardize=True).coef)
    close(model(warm_start=model(lam=0.1)).coef, plain.coef)
    later = model(y=(start - 1e6, stop - 1e6, event))
    close(later.predict_survival(X, plain.event_times - 1e6), curves)
    close(model(offset=1e6).predict_survival(X, offset=1e6), curves)
    moved = X + 1e11
    close(model(moved).predict_survival(moved), model(moved - 1e11).predict_survival(moved - 1e11))
    scaled = X * 10.0 ** RNG.integers(-6, 7, 25)
    close(model(scaled, standardize=True).predict(scaled), model(standardize=True).predict(X))

    cut = (start + stop) / 2
    halves = np.append(start, cut), np.append(cut, stop), np.append(0 * event, event)
    close(model(np.vstack([X, X]), halves, 0.03 / 2).coef, plain.coef)


@both_ties
def test_laws_of_weights(ties):
    weights = RNG.integers(4, size=80)
    weighted = cox(X, Y, sample_weight=1e9 * weights, ties=ties, standardize=True)
    rows = np.arange(80).repeat(weights) if ties == "breslow" else weights.nonzero()[0]
    own = None if ties == "breslow" else weights[rows]
    copied = cox(X[rows], rows_of(Y, rows), sample_weight=own, ties=ties, standardize=True)
    close(weighted.coef, copied.coef)
    close(weighted.predict_survival(X), copied.predict_survival(X))


def test_the_first_model_is_that_of_the_unpenalised_columns():
    settings = {"offset": X[:, 9] / 3, "sample_weight": RNG.random(80), "strata": X[:, 8] > 0}
    path = checked_path(X, Y, 50, penalty_factor=np.arange(25) >= 2, **settings)
    assert path.n_nonzero[0] == 2 < path.n_nonzero[1]
    close(path.coefs[0, :2], cox(X[:, :2], Y, 0, **settings).coef)


def test_a_stratum_without_events_adds_nothing():
    strata = np.where(~Y[2] & (np.arange(80) % 2 == 0), "quiet", "busy")
    fit, busy = cox(X, Y, strata=strata), strata == "busy"
    close(fit.coef, cox(X[busy], rows_of(Y, busy), 0.03 / busy.mean()).coef)
    assert (fit.predict_survival(X, strata="quiet") == 1).all()


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
def test_no_penalty_gives_the_least_norm_where_strata_absorb_columns(store):
    site = np.arange(80) % 4
    design = np.column_stack([site[:, None] == np.arange(4), X[:, 0]])
    fit = cox(store(design), Y, 0, strata=site // 2)
    contrasts = cox(design[:, [0, 2, 4]], Y, 0, strata=site // 2).coef
    close(fit.coef, contrasts[[0, 0, 1, 1, 2]] * [0.5, -0.5, 0.5, -0.5, 1])


@pytest.mark.parametrize("n", [30, 20_000])
def test_no_finite_maximum_names_the_column(n):
    X = gaussian(n, 3)[0]
    time, event = y = draw_survival(X)
    one_survivor = np.arange(n) == np.argmax(time * ~event)
    for column in (-time.argsort().argsort(), one_survivor, time.argmin() == np.arange(n)):
        if n > 30 and column.dtype != bool:
            continue
        with pytest.raises(ValueError, match=r"no finite optimum.* 3.* events from survivors"):
            cox(np.column_stack([X, column]), y, 0.1, penalty_factor={3: 0})
        assert cox(np.column_stack([X, column]), y, 1e-3).converged
    wide = gaussian(30, 2000)[0]
    with pytest.raises(ValueError, match="no finite optimum"):
        cox(wide, draw_survival(wide, times=9), 0)


def test_separation_by_a_row_that_enters_late():
    """The row that the second event rises above has met a lower event before."""
    start, stop, event = [0, 0, 2, 0, 0], [1, 4, 3, 1.5, 0.5], [1, 0, 1, 0, 1]
    design = np.array([[0, 0, 1, 0, 0], [1, 0.5, 0, 2, 0.7]]).T
    with pytest.raises(ValueError, match="column 0 can separate"):
        cox(design, (start, stop, event), 0)


@penalties
def test_nothing_to_compare(l1_ratio):
    for n, settings in ((1, {}), (80, {"strata": np.arange(80)})):
        with pytest.raises(ValueError, match="No event has another row at risk"):
            cox(X[:n], (np.ones(n), np.ones(n)), l1_ratio=l1_ratio, **settings)
    tuned = fastreg.cv(
        X[:3], ([1, 2, 3], [0, 1, 1]), family="cox", l1_ratio=l1_ratio, folds=[([0, 1], [2])]
    )
    assert np.ptp(tuned.mean_error) < 1e-12  # its training part has nothing to compare
