"""Classes and counts: optimality, the laws, known answers and the lack of an optimum."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from likelihood_oracle import LikelihoodOracle, assert_optimal, draw
from problems import OPTIONS, both_routes, counts, gaussian, options, published, real, text
from scipy.special import logit

import fastreg

FAMILIES = ["binomial", "multinomial", "poisson"]
each_family = pytest.mark.parametrize("family", FAMILIES)
INNER = "fastreg._solvers.inner"


def raw(family, n=50, p=120):
    X = gaussian(n, p)[0] * np.geomspace(1e-2, 1e2, p)[np.random.default_rng(0).permutation(p)]
    return X, draw(family, X)


def offsets(family, y):
    shape = (len(y), len(set(y))) if family == "multinomial" else len(y)
    return np.random.default_rng(2).standard_normal(shape)


def close(one, other, **tolerances):
    np.testing.assert_allclose(one, other, **{"rtol": 1e-7, "atol": 1e-8} | tolerances)


@pytest.mark.parametrize("l1_ratio", [1, 0.3, 0])
@pytest.mark.parametrize("option", OPTIONS)
@each_family
def test_paths_are_optimal(family, option, l1_ratio, store):
    X, y = raw(family)
    settings = options(option, *X.shape) | {"family": family, "l1_ratio": l1_ratio}
    if option.startswith("all"):
        settings["offset"] = offsets(family, y)
    path = fastreg.path(store(X), y, n_lams=8, **settings)
    assert_optimal(X, y, path, 2e-9 if l1_ratio else 1e-6, **settings)


@pytest.mark.parametrize("l1_ratio", [1, 0.3])
@pytest.mark.parametrize("option", ["plain", "no_intercept", "all"])
@each_family
def test_reweighting_reaches_the_same_optimum(family, option, l1_ratio, store, monkeypatch):
    X, y = raw(family)
    settings = options(option, *X.shape) | {"family": family, "l1_ratio": l1_ratio}
    monkeypatch.setattr(f"{INNER}.likelihood.LARGEST_FACTOR", 3)
    assert_optimal(X, y, fastreg.path(store(X), y, n_lams=5, **settings), 1e-8, **settings)


@pytest.mark.parametrize("l1_ratio", [1, 0.3, 0])
@each_family
def test_gaps_of_large_sparse_supports_are_bounds(family, l1_ratio):
    X = text(1500 if family != "multinomial" else 700, 4000)[0]
    y, settings = draw(family, X), {"family": family, "l1_ratio": l1_ratio, "standardize": True}
    path = fastreg.path(X, y, n_lams=33, **settings)
    fit, oracle = path[-1], LikelihoodOracle(X, y, **settings)
    tight = fastreg.fit(X, y, fit.lam, tol=1e-9, warm_start=fit, **settings)
    assert path.converged and np.count_nonzero(fit.coef) > 750 and (np.diff(path.lams) < 0).all()
    assert -1e-9 <= 1 - oracle.objective(tight) / oracle.objective(fit) <= fit.gap


@pytest.mark.parametrize("classes", [2, 4, 7])
def test_reweighting_any_number_of_classes(classes, store, monkeypatch):
    X = counts(90, 60)[0]
    y, settings = draw("multinomial", X, classes=classes), {"family": "multinomial"}
    monkeypatch.setattr(f"{INNER}.likelihood.LARGEST_FACTOR", 3)
    assert_optimal(X, y, fastreg.path(store(X), y, n_lams=5, **settings), 1e-8, **settings)


@pytest.mark.parametrize("share", [0.25, 0.01])
@pytest.mark.parametrize("option", ["plain", "no_intercept", "standardize", "weights"])
def test_one_elastic_net_of_many_classes(option, share, store, monkeypatch):
    """Conjugate gradients take it. Up to 500 coefficients are exact, and more within the gap."""
    X = gaussian(400, 110)[0] * np.geomspace(0.5, 2, 110) + 1
    y = draw("multinomial", X, classes=9)
    settings = options(option, *X.shape) | {"family": "multinomial", "l1_ratio": 0.3}
    path = fastreg.path(X, y, n_lams=3, lam_min_ratio=share, tol=1e-10, **settings)
    monkeypatch.setattr("fastreg._solvers.dispatch.has_many_violators", lambda *_: True)
    monkeypatch.delattr("fastreg._solvers.truncated_newton.follow_paths")
    monkeypatch.setattr("fastreg._solvers.truncated_newton.PATIENCE", 10_000)
    fit, oracle = (
        fastreg.fit(store(X), y, path.lams[-1], **settings),
        LikelihoodOracle(X, y, **settings),
    )
    assert -1e-10 <= 1 - oracle.objective(path[-1]) / oracle.objective(fit) <= fit.gap + 1e-14
    assert (np.count_nonzero(fit.coef) > 500) == (share < 0.1)
    assert oracle.violation(fit) < (1e-8 if share > 0.1 else 0.1)


@each_family
def test_conjugate_gradients_follow_an_uneven_ridge_grid(family, store, monkeypatch):
    X, y = raw(family, 150, 20)
    lams = np.cumprod(np.resize([0.999, 0.3, 0.9, 0.9], 24))
    monkeypatch.setattr("fastreg._solvers.surrogates.LARGEST_COPY", 0)
    monkeypatch.delattr("fastreg._solvers.truncated_newton.follow_paths")
    settings = {"family": family, "l1_ratio": 0.0}
    assert_optimal(X, y, fastreg.path(store(X), y, lams, **settings), 1e-7, **settings)


def test_a_path_takes_over_where_conjugate_gradients_run_out():
    X = gaussian(600, 120, correlation=0)[0]
    y, settings = draw("multinomial", X, classes=6), {"family": "multinomial", "l1_ratio": 0.5}
    assert fastreg.fit(X * np.logspace(-3, 6, 120), y, 0.003, max_iter=290, **settings).converged


@each_family
def test_a_path_in_two_sections_is_the_same_path(family, monkeypatch):
    X, y = raw(family)
    whole = fastreg.path(X, y, family=family)
    monkeypatch.setattr("fastreg._solvers.sections.DENSE_ENTRIES", 0)
    close(fastreg.path(X, y, family=family).predict(X), whole.predict(X))


@pytest.mark.parametrize("option", ["plain", "no_intercept", "weights", "bounds", "all"])
@each_family
def test_lam_zero(family, option, store):
    X, y = raw(family, 300, 6)
    settings = options(option, *X.shape) | {"family": family}
    path = fastreg.path(store(X), y, [0, 0.01], **settings)
    assert_optimal(X, y, path, **settings)


@each_family
def test_lam_zero_has_the_least_norm(family):
    X, y = raw(family, 200, 3)
    single = fastreg.fit(X, y, 0, family=family)
    double = fastreg.fit(np.column_stack([X, 2 * X[:, 0]]), y, 0, family=family)
    close(double.coef[..., [0, 3]], single.coef[..., [0]] * [0.2, 0.4])


@pytest.mark.parametrize(
    ("family", "name"),
    [
        *[("binomial", name) for name in ("golub", "arcene", "internet_ads")],
        *[("multinomial", name) for name in ("lymphoma", "nakayama")],
        *[("poisson", name) for name in ("cora", "car_claims")],
    ],
)
def test_real_data(family, name):
    data, settings = real(name), {"family": family, "standardize": True}
    parts = (data.get(key) for key in ("data", "indices", "indptr"))
    X = data["X"] if "X" in data else sp.csc_array(tuple(parts), data["shape"])
    if "exposure" in data:
        settings["offset"] = np.log(data["exposure"].astype(float))
    path = fastreg.path(X, data["y"], n_lams=30, lam_min_ratio=0.01, **settings)
    oracle = LikelihoodOracle(X, data["y"], **settings)
    assert path.converged and path.n_nonzero[-1] > 20
    assert all(oracle.violation(fit) < 2e-9 for fit in path if np.count_nonzero(fit.coef) < 490)
    # A larger support is solved to its gap, which a far tighter fit confirms.
    last = path[-1]
    tight = fastreg.fit(X, data["y"], last.lam, tol=1e-12, warm_start=last, **settings)
    assert oracle.violation(tight) < 5e-3
    assert 1 - oracle.objective(tight) / oracle.objective(last) <= last.gap + 1e-12


def test_published_answers():
    data, answer = published("saheart")
    frame = pd.DataFrame(data["X"], columns=data["feature_names"])[answer["columns"]]
    fit = fastreg.fit(frame, data["y"], 0, family="binomial")
    close([fit.intercept, *fit.coef], answer["coef"], atol=5e-4)
    data, answer = published("glmnet_poisson")
    fit = fastreg.fit(data["X"], data["y"], answer["lam"], family="poisson", standardize=True)
    close([fit.intercept, *fit.coef[:4]], answer["first_coef"], atol=2e-3)
    close(fit.predict(data["X"][:5]), answer["first_means"], rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("l1_ratio", [1, 0])
@pytest.mark.parametrize("family", ["gaussian", *FAMILIES])
def test_laws(family, l1_ratio, store):
    X = counts(40, 70)[0] + np.random.default_rng(0).random((40, 70))
    y, weights = draw(family, X), np.arange(40) % 3
    offset, settings = offsets(family, y), {"family": family, "l1_ratio": l1_ratio}

    def path(X, rows=slice(None), shift=0, **more):
        more |= {"n_lams": 5, "lam_min_ratio": 0.05, "standardize": True} | settings
        return fastreg.path(store(X[rows]), y[rows], offset=offset[rows] + shift, **more)

    base, order = path(X, sample_weight=weights), np.random.default_rng(0).permutation(70)
    copies = path(X, np.repeat(np.arange(40), weights)[::-1])
    close(copies.lams, base.lams), close(copies.coefs, base.coefs)
    close(copies.train_r2, base.train_r2), close(copies.intercepts, base.intercepts)
    close(path(X[:, order], sample_weight=weights * 1e-9).coefs, base.coefs[..., order])
    close(path(X * 1e6, sample_weight=weights).coefs * 1e6, base.coefs)
    close(
        path(X + 1e9, sample_weight=weights).coefs, path(X + 1e9 - 1e9, sample_weight=weights).coefs
    )
    shifted = path(X, shift=700, sample_weight=weights)
    close(shifted.predict(X, offset=offset + 700), base.predict(X, offset=offset))
    settings |= {"sample_weight": weights, "offset": offset, "standardize": True}
    for start in (None, base, base[1]):
        close(
            fastreg.fit(store(X), y, base.lams[3], warm_start=start, **settings).coef, base[3].coef
        )


def test_a_gaussian_offset_is_taken_off_y():
    (X, y), offset = gaussian(30, 50), np.arange(30.0)
    ours, plain = (
        fastreg.cv(X, y, offset=offset, metric="mae"),
        fastreg.cv(X, y - offset, metric="mae"),
    )
    close(ours.mean_error, plain.mean_error), close(ours.path.train_r2, plain.path.train_r2)
    close(ours.oof_predictions, plain.oof_predictions + offset)
    close(ours.predict(X, offset=offset), plain.predict(X) + offset)


@pytest.mark.parametrize("free", [0, 1])
@each_family
def test_a_warm_start_from_other_data_changes_nothing(family, free):
    X, y = raw(family)
    settings = {"family": family, "penalty_factor": np.arange(120) >= free}
    start = fastreg.path(X / 1e3, y, **settings)[-1]
    fit = fastreg.fit(X, y, start.lam, warm_start=start, **settings)
    assert_optimal(X, y, [fit], 1e-7, **settings)


@each_family
def test_a_row_that_no_model_can_fit_counts_in_full(family):
    X, y = raw(family)
    offset = 0 * offsets(family, y)
    offset.reshape(50, -1)[y.argmax(), -1] = -5000
    path = fastreg.path(X, y, family=family, offset=offset, n_lams=4)
    deviances = path.evaluate(X, y, offset=offset)
    assert path.converged and deviances[0] > 150
    close(path.train_r2, 1 - deviances / deviances[0])


@pytest.mark.parametrize("option", ["plain", "no_intercept", "standardize", "weights"])
@each_family
def test_ridge_with_many_coefficients_reads_x_in_place(family, option, store, monkeypatch):
    X, y = raw(family, 620, 520)
    settings = options(option, *X.shape) | {"family": family, "l1_ratio": 0}
    settings |= {"offset": offsets(family, y), "penalty_factor": [np.inf] + [1] * 519}
    monkeypatch.delattr("fastreg._solvers.truncated_newton.follow_paths")
    oracle, fit = LikelihoodOracle(X, y, **settings), fastreg.fit(store(X), y, 1, **settings)
    tight = fastreg.fit(X, y, 1, tol=1e-14, **settings)
    assert fit.converged and oracle.violation(tight) < 1e-3
    assert 1 - oracle.objective(tight) / oracle.objective(fit) <= fit.gap + 1e-14


def test_swapping_the_classes_negates_the_model():
    X, y = raw("binomial")
    one, other = (fastreg.path(X, labels, family="binomial", n_lams=9) for labels in (y, 1 - y))
    close(one.coefs, -other.coefs), close(one.predict(X), 1 - other.predict(X))


def test_shares_with_their_trials_are_repeated_rows():
    X, trials = gaussian(30, 8)[0], np.arange(30) % 4 + 1
    rows = np.repeat(np.arange(30), trials)
    y = draw("binomial", X[rows])
    shares = fastreg.fit(
        X, np.bincount(rows, y) / trials, 0.02, family="binomial", sample_weight=trials
    )
    close(shares.coef, fastreg.fit(X[rows], y, 0.02, family="binomial").coef)
    assert shares.classes.tolist() == [0, 1]


@both_routes
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.parametrize("family", FAMILIES[:2])
def test_separable_classes_at_a_tiny_lam(family, l1_ratio):
    X, y = raw(family, 30, 60)
    settings = {"family": family, "l1_ratio": l1_ratio, "standardize": True}
    path = fastreg.path(X, y, lam_min_ratio=1e-8 if l1_ratio else 1e-12, **settings)
    assert_optimal(X, y, [*path, fastreg.fit(X, y, path.lams[-1], **settings)], 1e-7, **settings)
    assert 0 < path[-1].predict(X).min() < 1e-7


def test_a_strong_penalty_leaves_the_weighted_share():
    (X, y), weights = raw("binomial"), np.arange(50.0)
    fit = fastreg.fit(X, y, 1e9, family="binomial", sample_weight=weights)
    assert not fit.support.size and fit.train_r2 == pytest.approx(0, abs=1e-14)
    assert fit.intercept == pytest.approx(logit(np.average(y, weights=weights)), abs=1e-13)


@each_family
def test_the_grid_starts_at_the_converged_null_model(family, store):
    X, y = raw(family)
    settings = options("weights", *X.shape) | {"offset": 3 * offsets(family, y), "family": family}
    path = fastreg.path(
        store(X), y, penalty_factor={3: 0, 9: 0}, lam_min_ratio=1 - 1e-6, n_lams=2, **settings
    )
    assert path[0].support.tolist() == [3, 9] and path.n_nonzero[1] == 3


@pytest.mark.parametrize("case", ["large column", "large counts", "exposures", "constant y"])
def test_hard_counts(case, store):
    X, y = raw("poisson", 80, 30)
    rng, settings = np.random.default_rng(0), {"family": "poisson"}
    if case == "large column":
        X[:, 0] = 5000 + 1000 * X[:, 0] / X[:, 0].std()
    elif case == "large counts":
        y = rng.poisson(1e9 * (y + 0.01))
    elif case == "exposures":
        exposure = 10 ** rng.uniform(-5, 5, 80)
        y, settings["offset"] = rng.poisson(exposure * (y + 0.1)), np.log(exposure)
    else:
        y = np.full(80, 7)
    path = fastreg.path(store(X), y, n_lams=20, lam_min_ratio=1e-7, **settings)
    if case == "constant y":
        assert path.converged and not path.coefs.any() and np.allclose(path.intercepts, np.log(7))
    else:
        assert_optimal(X, y, [*path, fastreg.fit(X, y, 0, **settings)], **settings)


@pytest.mark.parametrize(("l1_ratio", "times"), [(1, 1), (0, 2)])
def test_two_classes_give_the_binomial_model(l1_ratio, times):
    X, y = raw("binomial")
    settings = {"l1_ratio": l1_ratio, "standardize": True}
    two = fastreg.fit(X, y, 0.03 * times, family="multinomial", **settings)
    one = fastreg.fit(X, y, 0.03, family="binomial", **settings)
    close(two.coef, np.outer([-0.5, 0.5], one.coef)), close(two.predict(X)[:, 1], one.predict(X))


def test_what_is_not_unique_is_centred_over_the_classes():
    X = gaussian(200, 6)[0]
    y = draw("multinomial", X, classes=4)
    fit = fastreg.fit(X, y, 0.002, family="multinomial", penalty_factor={0: 0})
    assert_optimal(X, y, [fit], family="multinomial", penalty_factor=[0] + [1] * 5)
    close([fit.intercept.sum(), fit.coef[:, 0].sum(), *np.median(fit.coef[:, 1:], axis=0)], 0)
    assert np.count_nonzero(fit.coef) > 20


def test_max_nonzero_counts_columns():
    X, y = raw("multinomial")
    whole, cut = (fastreg.path(X, y, family="multinomial", max_nonzero=k) for k in (None, 12))
    assert len(cut) == np.argmax(whole.n_nonzero > 12)
    assert (whole.n_nonzero == whole.coefs.any(axis=1).sum(axis=1)).all()


@pytest.mark.parametrize("how", ["lam 0", "unpenalised", "in a fold"])
@each_family
def test_separation_in_part_names_the_column(family, how, store):
    X, y = raw(family, 200, 4)
    X[:, 2] = 0
    X[np.flatnonzero(y == 0)[:6], 2] = 1  # all rows with this flag have one outcome
    settings = {"family": family, "penalty_factor": {1: 0, 2: 0}}
    with pytest.raises(ValueError, match=r"no finite optimum.* column 2 can"):
        if how == "in a fold":
            X[np.flatnonzero(y == 1)[0], 2] = X[np.flatnonzero(y == y.max())[0], 2] = 1
            assert fastreg.fit(store(X), y, 0.1, **settings).converged
            fastreg.cv(store(X), y, folds=(y > 0) & (X[:, 2] == 1) | (X[:, 0] > 1), **settings)
        fastreg.fit(store(X), y, 0.1 * (how != "lam 0"), **settings)


@pytest.mark.parametrize("mean", [1e3, 1e5, 1e7])
@each_family
def test_huge_means_beside_a_column_of_ones_do_not_change_what_separates(family, mean):
    X, y = raw(family, 60, 4)
    X /= X.std(axis=0)
    X[:, 2] = 0
    X[np.flatnonzero(y == 0)[:6], 2] = 1

    def fit():
        with_ones = np.column_stack([np.ones(60), X + mean])
        return fastreg.fit(with_ones, y, 0, family=family, fit_intercept=False)

    with pytest.raises(ValueError, match="no finite optimum"):
        fit()
    X[:, 2] = np.arange(60) % 2
    assert fit().train_r2 == pytest.approx(fastreg.fit(X, y, 0, family=family).train_r2)


def test_a_bound_or_one_more_row_gives_a_finite_optimum():
    frame, y = pd.DataFrame({"dose": np.arange(40.0)}), np.arange(40) > 19
    with pytest.raises(ValueError, match="column 'dose' can separate the classes"):
        fastreg.fit(frame, y, 0, family="binomial")
    assert fastreg.fit(frame, y, 0, family="binomial", bounds=(-1, 30)).coef == [30]
    y[[19, 20]] = True, False
    assert_optimal(frame, y, [fastreg.fit(frame, y, 0, family="binomial")], family="binomial")


def test_lam_zero_on_wide_classes_is_refused():
    X, y = raw("multinomial", 40, 3000)
    with pytest.raises(ValueError, match="no finite optimum"):
        fastreg.fit(X, y, 0, family="multinomial")


def test_too_few_sweeps_give_a_true_gap_and_a_warning():
    X, y = raw("binomial")
    lam, oracle = fastreg.path(X, y, family="binomial").lams[-1], LikelihoodOracle(X, y, "binomial")
    with pytest.warns(fastreg.ConvergenceWarning, match="max_iter"):
        rough = fastreg.fit(X, y, lam, family="binomial", max_iter=1, tol=1e-12)
    best = fastreg.fit(X, y, lam, family="binomial")
    assert 0 < 1 - oracle.objective(best) / oracle.objective(rough) <= rough.gap


@each_family
def test_ridge_on_a_large_tall_x_is_exact_without_a_copy(family, store, monkeypatch):
    (X, y), settings = raw(family, 400, 12), {"family": family, "l1_ratio": 0}
    monkeypatch.setattr("fastreg._solvers.surrogates.LARGEST_COPY", 0)
    monkeypatch.delattr("fastreg._solvers.truncated_newton.follow_paths")
    assert_optimal(X, y, fastreg.path(store(X), y, [1, 1e-3], **settings), **settings)
