"""The group lasso and joint outputs: optimal by the oracle, by the laws, and as published."""

import numpy as np
import pytest
import scipy.sparse as sp
from cox_oracle import draw_survival
from group_oracle import assert_optimal, oracle_for
from likelihood_oracle import draw, draw_signal
from problems import both_routes, gaussian, options, published, real, text
from test_survival import close

import fastreg

KINDS = ["gaussian", "binomial", "multinomial", "poisson", "cox", "joint", "joint multinomial"]


def problem(kind, X, size=4):
    """y, and the settings with groups of scattered columns."""
    rng, family = np.random.default_rng(3), kind.removeprefix("joint").strip() or "gaussian"
    settings = {"family": family, "joint": kind.startswith("joint")}
    if size > 1:
        settings["feature_groups"] = rng.permutation(X.shape[1]) // size
    if family == "gaussian":
        Y = draw_signal(X, rng, 3, 2.0) + rng.standard_normal((X.shape[0], 3)) + [1, -5, 40]
        return Y if settings["joint"] else Y[:, 0], settings
    return draw_survival(X, times=20) if family == "cox" else draw(family, X), settings


def assert_within_gap(X, y, path, models, tol=1e-13, **settings):
    """For large supports: beside a model that the oracle finds optimal."""
    oracle = oracle_for(X, y, **settings)
    assert path.converged
    for fit in map(path.__getitem__, models):
        best = fastreg.fit(X, y, fit.lam, tol=tol, warm_start=fit, **settings)
        assert oracle.violation(best) < 1e-3
        assert oracle.objective(fit) * (1 - fit.gap - 1e-12) <= oracle.objective(best)


@pytest.mark.parametrize("name", ["plain", "no_intercept", "standardize", "weights", "factors"])
@pytest.mark.parametrize("kind", KINDS)
def test_paths_are_optimal(kind, name, store):
    X = gaussian(40, 90)[0] * np.geomspace(0.1, 30, 90)
    y, settings = problem(kind, X, 1 if kind == "joint" and name != "weights" else 4)
    settings |= options(name, *X.shape) | {"l1_ratio": 0.6 if name == "weights" else 1}
    if name == "factors" and "feature_groups" in settings:
        settings["penalty_factor"] = np.array([0, np.inf, *range(1, 22)])[
            settings["feature_groups"]
        ]
    if kind.endswith("multinomial") and name == "factors":
        settings["penalty_factor"] += 0.5  # the free group would separate the classes
    path = fastreg.path(store(X), y, n_lams=12, **settings)
    assert_optimal(X, y, path, 1e-8, **settings)
    assert path.n_nonzero[0] < path.n_nonzero[1] and (path.n_nonzero[0] == 0 or name == "factors")
    close(fastreg.fit(store(X), y, path.lams[7], **settings).coef, path[7].coef, 1e-6)


@both_routes
@pytest.mark.parametrize("kind", ["gaussian", "binomial", "joint"])
@pytest.mark.parametrize("shape", [(30, 3000), (900, 24)])
def test_screened_and_compressed_paths(kind, shape, route):
    X = gaussian(*shape)[0]
    y, settings = problem(kind, X, 1 if kind == "joint" else 6)
    assert_optimal(
        X,
        y,
        fastreg.path(X, y, penalize_intercept=True, **settings),
        1e-8,
        penalize_intercept=True,
        **settings,
    )


@pytest.mark.parametrize("method", ["newton", "gradients"])
@pytest.mark.parametrize("kind", ["gaussian", "poisson", "joint", "multinomial", "cox"])
def test_large_supports_meet_their_gaps(kind, method, monkeypatch):
    monkeypatch.setattr("fastreg._solvers.inner.groups.FIRST_PATIENCE", 1e9 * (method == "newton"))
    X = text(300, 1500, 40)[0]
    y, settings = problem(kind, X, 1 if kind == "joint" else 10)
    labels = settings.get("feature_groups", np.arange(1500))
    labels[:2] = 2000, 2001
    settings |= {"feature_groups": labels, "penalty_factor": 1.0 * (np.arange(1500) > 1)}
    path = fastreg.path(X, y, n_lams=12, lam_min_ratio=0.02, standardize=True, **settings)
    assert np.count_nonzero(path[-1].coef) > 500
    assert_within_gap(X, y, path, [8, 11], standardize=True, **settings)


def test_labels_of_any_kind_and_order():
    X, y = gaussian(30, 12)
    order, codes = np.random.default_rng(0).permutation(12), np.arange(12) // 3
    expected = fastreg.fit(X, y, 0.3, feature_groups=codes)
    assert 0 < len(expected.selected_groups) < 4
    for names in (
        np.array(list("zqab")),
        np.array([7.5, -1, 3, 0]),
        [(1, 2), (0, 1), (1, 0), (2, 2)],
    ):
        labels = [names[k] for k in codes[order]]
        fit = fastreg.fit(X[:, order], y, 0.3, feature_groups=labels)
        close(fit.coef, expected.coef[order])
        assert set(fit.selected_groups) == {names[k] for k in expected.selected_groups}
        assert fit.feature_groups.tolist() == labels


@pytest.mark.parametrize("kind", KINDS[:5])
def test_groups_of_one_are_the_lasso_and_ridge_ignores_groups(kind):
    X = gaussian(30, 40)[0]
    y, settings = problem(kind, X)
    for groups, l1_ratio in ((np.arange(40), 1), (settings.pop("feature_groups"), 0)):
        paths = [
            fastreg.path(X, y, l1_ratio=l1_ratio, feature_groups=g, **settings)
            for g in (groups, None)
        ]
        assert np.array_equal(paths[0].coefs, paths[1].coefs)


def test_orthonormal_groups_have_a_closed_form():
    X, y = gaussian(50, 12)
    X, sizes = np.linalg.qr(X - X.mean(axis=0))[0] * np.sqrt(50), [1, 2, 4, 5]
    labels, least = np.repeat(np.arange(4), sizes), X.T @ y / 50
    norms = np.sqrt(np.bincount(labels, least**2) / sizes)[labels]
    for fit in fastreg.path(X, y, n_lams=9, l1_ratio=0.7, feature_groups=labels):
        close(fit.coef, least * np.maximum(1 - 0.7 * fit.lam / norms, 0) / (1 + 0.3 * fit.lam))


@pytest.mark.parametrize("kind", ["gaussian", "poisson"])
def test_dependent_and_oversized_groups_get_the_least_norm(kind, store):
    X = gaussian(20, 60)[0]
    X[:, 2], X[:, 3], labels = 9 * (X[:, 0] + X[:, 1]), X[:, 0], np.repeat([0, 1, 2], [4, 6, 50])
    y, settings = problem(kind, X, 1)
    path = fastreg.path(
        store(X), y, n_lams=10, lam_min_ratio=1e-4, feature_groups=labels, **settings
    )
    assert_optimal(X, y, path, 1e-8, feature_groups=labels, **settings)
    for group in (0, 2):
        Z, coef = (X - X.mean(axis=0))[:, labels == group], path[-1].coef[labels == group]
        assert coef.all()
        close(coef, np.linalg.lstsq(Z, Z @ coef, 1e-10)[0])


def test_lone_columns_keep_their_bounds_beside_groups():
    X, y = gaussian(40, 30)
    labels = np.where(np.arange(30) < 10, 100 + np.arange(30), np.arange(30) // 5)
    ends = np.where(labels >= 100, [[0], [0.2]], [[-np.inf], [np.inf]])
    path = fastreg.path(X, y, n_lams=15, feature_groups=labels, bounds=tuple(ends))
    assert_optimal(X, y, path, feature_groups=labels, bounds=tuple(ends))
    assert path[-1].coef[:10].max() == 0.2 and path[1].coef[:10].min() == 0


@pytest.mark.parametrize("kind", KINDS)
def test_laws(kind):
    X = gaussian(36, 20)[0]
    y, settings = problem(kind, X)
    settings |= {"standardize": True, "ties": "breslow" if kind == "cox" else "efron"}
    path = fastreg.path(X, y, n_lams=6, lam_min_ratio=0.05, **settings)
    lam, coef, times = path.lams[-1], path[-1].coef, np.arange(36) % 3
    scales, rows = np.geomspace(1e-4, 1e5, 20), np.arange(36).repeat(times)
    close(fastreg.fit((X + 1e4) * scales, y, lam, **settings).coef * scales, coef, 1e-6)
    for start in (
        path[2],
        fastreg.fit(X[::-1], y, lam, family=settings["family"], joint=settings["joint"]),
    ):
        close(fastreg.fit(X, y, lam, warm_start=start, **settings).coef, coef, 1e-6)
    copies = tuple(column[rows] for column in y) if kind == "cox" else y[rows]
    weighted = fastreg.fit(X, y, lam, sample_weight=times, **settings)
    close(weighted.coef, fastreg.fit(X[rows], copies, lam, **settings).coef, 1e-6)
    if settings["family"] == "gaussian":
        for c in (1e-12, 1e12):
            close(fastreg.fit(X, c * y, c * lam, **settings).coef / c, coef, 1e-6)


def test_two_joint_classes_are_the_binomial():
    X = gaussian(40, 30)[0]
    y = draw("binomial", X)
    joint = fastreg.fit(X, y, 0.05 * np.sqrt(2), family="multinomial", joint=True)
    close(joint.coef[1] - joint.coef[0], fastreg.fit(X, y, 0.05, family="binomial").coef)


def test_joint_ridge_and_least_squares_are_the_separate_models():
    X = gaussian(40, 12)[0]
    Y, settings = problem("joint", X, 1)
    for lams, l1_ratio in (([1.0, 0.1], 0), ([0.0], 1)):
        joint = fastreg.path(X, Y, lams, l1_ratio=l1_ratio, **settings)
        close(
            joint.coefs,
            np.stack([p.coefs for p in fastreg.path_each(X, Y, lams, l1_ratio=l1_ratio)], 1),
        )
        errors = np.sum((joint.predict(X) - Y[:, None]) ** 2, axis=(0, 2))
        close(joint.train_r2, 1 - errors / np.sum((Y - Y.mean(axis=0)) ** 2))
    assert fastreg.path(X, Y, [0.3, 0], **settings).n_nonzero[-1] == 12


@pytest.mark.parametrize(
    ("name", "family", "joint"),
    [
        *[("birthwt", "gaussian", False), ("splice", "binomial", False)],
        *[("bikeshare", "poisson", False), ("lymphoma", "multinomial", True)],
        *[("liver_toxicity", "gaussian", True), ("yeast", "gaussian", True)],
    ],
)
def test_real_data(name, family, joint):
    data = real(name)
    X = (
        data["X"]
        if "X" in data
        else sp.csc_array(tuple(map(data.get, ("data", "indices", "indptr"))), data["shape"])
    )
    y = data["Y"] if family == "gaussian" and joint else data["y"]
    settings = {"family": family, "joint": joint, "feature_groups": data.get("groups")}
    path = fastreg.path(X, y, **settings)
    assert_optimal(
        X, y, [fit for fit in path[::4] if np.count_nonzero(fit.coef) < 450], 1e-8, **settings
    )
    assert_within_gap(X, y, path, [60, 99], **settings)


def test_grpreg_on_birthwt():
    data, answer = published("birthwt")
    X, groups, back = data["X"], data["groups"], np.zeros((16, 16))
    for own in groups == np.unique(groups)[:, None]:
        back[np.ix_(own, own)] = np.linalg.inv(
            np.linalg.cholesky(np.atleast_2d(np.cov(X.T[own], bias=True)))
        ).T
    path = fastreg.path(X @ back, data["y"], [0.05, 0.1], feature_groups=groups)
    np.testing.assert_allclose([path[0].intercept, *back @ path[0].coef], answer["coef"], atol=3e-4)
    assert path[1].selected_groups.tolist() == answer["groups_at_lam_0.1"]


def test_glmnet_mgaussian():
    data, answer = published("glmnet_mgaussian")
    fit = fastreg.fit(data["X"], data["Y"], answer["lam"], joint=True, standardize=True)
    np.testing.assert_allclose(fit.predict(data["X"][:2]), answer["first_predictions"], atol=6e-4)


@pytest.mark.parametrize("size", [1000, 6500])
@pytest.mark.parametrize("kind", KINDS)
def test_groups_too_large_to_factor_enter_the_model(kind, size):
    X = np.random.default_rng(0).standard_normal((30, 6500))
    y, settings = problem(kind, X, size)
    path = fastreg.path(X, y, n_lams=4, lam_min_ratio=0.2, **settings)
    assert path.n_nonzero[1:].all()
    assert_within_gap(X, y, path, [3], 1e-7, **settings)
