"""Relaxed models equal explicit refits, for every family, in folds too."""

import numpy as np
import pytest
from cox_oracle import draw_survival
from likelihood_oracle import draw
from problems import both_routes, counts, gaussian, options, real, text
from scipy.optimize import lsq_linear
from sklearn.linear_model import LogisticRegression
from test_survival import close

import fastreg


def least_squares(X, y, fit, sample_weight=None, bounds=None, penalty_factor=None, **settings):
    """The intercept and coefficients of least norm on the fit's support, in plain NumPy."""
    v = np.ones(len(y)) if sample_weight is None else sample_weight
    free, ones = settings.get("fit_intercept", True), settings.get("penalize_intercept", False)
    means = np.average(X, 0, v) * free
    scales = np.sqrt(np.average((X - means) ** 2, 0, v)) if fit.standardize else np.ones(X.shape[1])
    Z, used, mean = X - means * (not ones), fit.coef != 0, np.average(y, 0, v) * (free and not ones)
    Z, used = np.column_stack([Z, np.ones(len(y))]), np.append(used, ones and fit.intercept != 0)
    units = np.append(scales * np.sqrt(1 if penalty_factor is None else penalty_factor + 1e-14), 1)[
        used
    ]
    A, b, w = np.sqrt(v)[:, None] * Z[:, used], np.sqrt(v) * (y - mean), np.zeros(len(used))
    if bounds is not None and used.any():
        lower, upper = (
            np.append(end + 0 * scales, k)[used]
            for end, k in zip(bounds, (-np.inf, np.inf), strict=True)
        )
        w[used] = lsq_linear(A, b, (lower, upper), "bvls", 1e-14).x
    elif used.sum() < np.count_nonzero(v) - 1:
        w[used] = np.linalg.lstsq(A, b, 1e-12)[0]
    else:
        w[used] = np.linalg.lstsq(A / units, b, 1e-12)[0] / units
    return w[-1] if ones else mean - means @ w[:-1], w[:-1]


@both_routes
@pytest.mark.parametrize("shape", [(40, 90), (900, 14)])
@pytest.mark.parametrize(
    "name",
    ["plain", "no_intercept", "penalized_intercept", "standardize", "weights", "factors", "all"],
)
def test_squared_error_equals_numpy(name, shape, store, route):
    X, y = gaussian(*shape)
    X, settings = X * np.geomspace(0.1, 30, shape[1]), options(name, *shape)
    plain, mixed = (fastreg.path(store(X), y, n_lams=15, relax=r, **settings) for r in (0, 0.3))
    assert mixed.relax == mixed[3].relax == 0.3 and mixed.converged
    for penalised, fit in zip(plain, mixed, strict=True):
        intercept, coef = least_squares(X, y, penalised, **settings)
        close(fit.coef, 0.7 * penalised.coef + 0.3 * coef, 1e-6)
        close(fit.intercept, 0.7 * penalised.intercept + 0.3 * intercept, 1e-6)
        v = settings.get("sample_weight", np.ones(len(y)))
        close(
            fit.train_r2, 1 - v @ (y - fit.predict(X)) ** 2 / (v @ (y - np.average(y, 0, v)) ** 2)
        )


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("l1_ratio", [0.05, 0])
def test_more_columns_than_rows_give_the_least_norm(l1_ratio, standardize):
    X, y = gaussian(20, 90)
    settings = {"l1_ratio": l1_ratio, "standardize": standardize}
    plain, refit = (fastreg.fit(X, y, 0.1, relax=r, **settings) for r in (0, 1))
    assert len(plain.support) > 20
    close(refit.coef, least_squares(X, y, plain)[1])


@pytest.mark.parametrize("standardize, shares", [(False, [0.2, -0.4]), (True, [0.5, -0.25])])
def test_copies_of_a_column_share_their_coefficient(standardize, shares, store):
    X, y = gaussian(60, 5)
    copied = store(np.column_stack([X[:, 0], 3 - 2 * X[:, 0], X[:, 1:]]))
    refit = fastreg.fit(copied, y, 0.1, l1_ratio=0.01, relax=1, standardize=standardize)
    close(refit.coef[:2], fastreg.fit(X, y, 0).coef[0] * np.array(shares))


def test_columns_that_are_nearly_copies_keep_their_difference():
    X, y = gaussian(60, 5)
    near = np.column_stack([X[:, 0], X[:, 0] + 1e-7 * X[:, 1], X[:, 2:]])
    refit = fastreg.fit(near, y, 0.1, l1_ratio=0.01, relax=1)
    close(refit.predict(near), fastreg.fit(X, y, 0).predict(X), 1e-5)


def test_ridge_with_an_excluded_column():
    X, y = gaussian(40, 3)
    refit = fastreg.fit(X, y, 1, l1_ratio=0, standardize=True, penalty_factor={2: np.inf}, relax=1)
    close(refit.coef, [*fastreg.fit(X[:, :2], y, 0).coef, 0])


def test_large_sparse_supports():
    X, y = text(900, 2000)
    plain, refit = (fastreg.path(X, y, n_lams=12, relax=r)[-1] for r in (0, 1))
    assert len(plain.support) > 300
    close(
        refit.predict(X),
        fastreg.fit(X[:, plain.support].toarray(), y, 0).predict(X[:, plain.support]),
    )


X = counts(150, 12)[0] + np.linspace(0, 1, 150)[:, None] ** np.arange(1, 13)
WEIGHTS, OFFSET, FOLDS = 1.0 + np.arange(150) % 3, np.sin(np.arange(150)) / 3, np.arange(150) % 3
OUTCOMES = {family: draw(family, X) for family in ("binomial", "multinomial", "poisson")}
OUTCOMES |= {"gaussian": counts(150, 12)[1], "cox": np.column_stack(draw_survival(X, times=30))}


def by_row(family, rows=slice(None)):
    offset = np.outer(OFFSET, [0, 1, -1]) if family == "multinomial" else OFFSET
    return {"sample_weight": WEIGHTS[rows], "offset": offset[rows]}


@pytest.mark.parametrize("bounds", [None, (-0.2, 0.3)])
@pytest.mark.parametrize("family", ["binomial", "poisson", "cox"])
def test_other_families_equal_fits_on_the_support(family, bounds, store):
    y, settings = OUTCOMES[family], {"family": family, "bounds": bounds, **by_row(family)}
    plain, mixed = (fastreg.path(store(X), y, n_lams=7, relax=r, **settings) for r in (0, 0.5))
    for penalised, fit in list(zip(plain, mixed, strict=True))[1:]:
        refit = fastreg.fit(X[:, penalised.support], y, 0, **settings)
        close(2 * fit.coef[penalised.support], penalised.coef[penalised.support] + refit.coef)
        close(2 * fit.intercept, penalised.intercept + refit.intercept)
        null, own = (model.evaluate(X, y, **by_row(family)) for model in (plain[0], fit))
        close(fit.train_r2, 1 - own / null)


@pytest.mark.parametrize("classes, l1_ratio", [(3, 1), (4, 1), (3, 0.3)])
def test_a_multinomial_frees_only_its_non_zero_pairs(classes, l1_ratio):
    y, settings = (
        draw("multinomial", X, 1, classes),
        {"family": "multinomial", "l1_ratio": l1_ratio},
    )
    plain, refit = (fastreg.fit(X, y, 0.03, relax=r, **settings) for r in (0, 1))
    free, residuals = plain.coef != 0, np.eye(classes)[y] - refit.predict(X)
    assert ((refit.coef != 0) == free).all() and not free[:, plain.support].all()
    close((residuals.T @ X)[free], 0, 1e-6)
    close(residuals.sum(axis=0), 0, 1e-6)
    close(refit.coef[:, free.all(axis=0)].sum(axis=0), 0)


def test_a_logistic_refit_equals_scikit_learn():
    fit = fastreg.fit(X, y := OUTCOMES["binomial"], 0.04, family="binomial", relax=1)
    theirs = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12).fit(
        X[:, fit.support], y
    )
    close(fit.coef[fit.support], theirs.coef_[0])


@both_routes
@pytest.mark.parametrize(
    "family, metric",
    [
        *((family, None) for family in OUTCOMES if family != "cox"),
        ("cox", "concordance"),
        ("gaussian", "mae"),
    ],
)
def test_cv_equals_refits(family, metric, route):
    y, settings = OUTCOMES[family], {"family": family, "standardize": True}
    tuned = fastreg.cv(
        X,
        y,
        n_lams=6,
        folds=FOLDS,
        metric=metric,
        relax=True,
        l1_ratio=[1, 0.5],
        **settings,
        **by_row(family),
    )
    table = tuned.searched()
    assert table["relax"].tolist() == [0, 0.25, 0.5, 0.75, 1] * 2
    best = table.loc[table["mean_error"].idxmin()]
    assert (tuned.l1_ratio, tuned.relax, tuned.best.lam) == tuple(
        best[["l1_ratio", "relax", "lam"]]
    )
    for share in (0.25, 1):
        result = tuned.by_relax[share]
        settings |= {"relax": share, "l1_ratio": result.l1_ratio}
        for fold, errors in enumerate(result.fold_errors):
            train, test = fold != FOLDS, fold == FOLDS
            path = fastreg.path(
                X[train], y[train], result.lams, **settings, **by_row(family, train)
            )
            explicit = path.evaluate(X[test], y[test], metric, **by_row(family, test))
            close(errors, 1 - explicit if family == "cox" else explicit)
            predictions = path[result.best_index].predict(
                X[test], offset=by_row(family, test)["offset"]
            )
            close(result.oof_predictions[test], predictions)
        close(
            result.best.coef, fastreg.fit(X, y, result.best.lam, **settings, **by_row(family)).coef
        )


@pytest.mark.parametrize(
    "settings", [{"folds": "loo", "l1_ratio": 0}, {"refine": True}, {"max_nonzero": 3}]
)
def test_cv_with_other_options(settings):
    y = OUTCOMES["gaussian"]
    tuned = fastreg.cv(X, y, n_lams=8, relax=1, **{"folds": FOLDS} | settings)
    used = tuned.best.support
    close(tuned.best.coef[used], fastreg.fit(X[:, used], y, 0).coef)
    close(tuned.train_error, tuned.path.evaluate(X, y))
    each = fastreg.cv_each(
        X, np.column_stack([y, y[::-1]]), n_lams=8, relax=1, **{"folds": FOLDS} | settings
    )
    close(each[0].mean_error, tuned.mean_error)


def test_refits_without_an_optimum():
    wide = gaussian(40, 300)[0]
    y, settings = draw("binomial", wide), {"family": "binomial"}
    plain = fastreg.path(wide, y, **settings)
    with pytest.warns(fastreg.NoOptimumWarning, match="path ends after"):
        path = fastreg.path(wide, y, relax=0.5, **settings)
    with pytest.raises(ValueError, match="no finite optimum"):
        fastreg.fit(wide[:, plain[len(path)].support], y, 0, **settings)
    for call, lam in ((fastreg.fit, plain.lams[len(path)]), (fastreg.path, plain.lams)):
        with pytest.raises(
            ValueError, match=r"refit of y at lam=.* can separate the classes.* relax=0"
        ):
            call(wide, y, lam, relax=0.5, **settings)
    with pytest.warns(fastreg.NoOptimumWarning, match="relaxed models were left out"):
        tuned = fastreg.cv(wide, y, plain.lams[::-1], relax=[0, 1], folds=4, **settings)
    kept = tuned.by_relax[1].lams
    assert 0 < len(kept) <= len(path) and tuned.left_out == 100 - len(kept)
    assert len(tuned.by_relax[0].lams) == 100 and (kept == plain.lams[len(kept) - 1 :: -1]).all()
    assert f"{tuned.left_out} relaxed models were left out" in repr(tuned)
    with pytest.raises(ValueError, match="no finite optimum"):
        fastreg.cv(wide, y, plain.lams[-2:], relax=1, **settings)


def test_golub_has_eleven_relaxed_models():
    data = real("golub")
    with pytest.warns(fastreg.NoOptimumWarning):
        assert (
            len(fastreg.path(data["X"], data["y"], family="binomial", standardize=True, relax=1))
            == 11
        )


@pytest.mark.parametrize(
    "call, relax, message",
    [
        (fastreg.path, True, "True is for cv"),
        (fastreg.path, [0, 1], "one number"),
        (fastreg.path, 1.5, "at most 1"),
        (fastreg.cv, [0, -1], "at least 0"),
        (fastreg.cv, [], "empty"),
    ],
)
def test_bad_shares(call, relax, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(X, OUTCOMES["gaussian"], relax=relax)


def test_wide_cv_equals_refits():
    """Its folds keep predictors, where those of tall data keep models."""
    (wide, y), folds = gaussian(45, 120), np.arange(45) % 3
    tuned = fastreg.cv(wide, y, n_lams=8, lam_min_ratio=0.01, folds=folds, relax=[0, 0.3])
    for fold, errors in enumerate((result := tuned.by_relax[0.3]).fold_errors):
        path = fastreg.path(wide[folds != fold], y[folds != fold], result.lams, relax=0.3)
        close(errors, path.evaluate(wide[folds == fold], y[folds == fold]))
