"""fastreg at its defaults against the other solvers at theirs."""

from functools import partial

import cases
import numpy as np
import peers
import pytest
import scipy.linalg
import scipy.sparse
from himalaya.kernel_ridge import KernelRidgeCV
from sklearn import linear_model

import fastreg

RIDGE = ["mice", "500x50000", "50000x400"]
# Beyond this many entries scikit-learn and celer need many times the others' time for a wide path.
SMALL = 600_000
YARDSTICKS = ("(one pass)", "(syrk)")


def on(*names):
    return pytest.mark.parametrize("case", names, indirect=True)


def excess_over_optimum(X, y, lams, l1_ratio):
    """The worst objective / optimum - 1; the optimum is the best that any run found."""

    def measure(outputs):
        outputs = {name: output for name, output in outputs.items() if name not in YARDSTICKS}
        settings = {"l1_ratio": l1_ratio, "fit_intercept": not scipy.sparse.issparse(X)}
        found = {"tight": fastreg.path(X, y, lams, tol=2e-5, **settings), **outputs}
        values = {}
        for name, output in found.items():
            output = getattr(output, "path", output)
            coefs = (
                output.coef[None]
                if hasattr(output, "coef")
                else getattr(output, "coefs_sparse", output)
            )
            values[name] = cases.objectives(X, y, coefs, lams, l1_ratio)
        optimum = np.min([v for v in values.values() if len(v) == len(lams)], axis=0)
        return {
            name: float(np.max(values[name] / optimum[: len(values[name])] - 1)) for name in outputs
        }

    return measure


def ours(function, X, *arguments, **settings):
    if scipy.sparse.issparse(X):
        return {"fastreg": partial(function, X, *arguments, fit_intercept=False, **settings)}
    orders = {"fastreg": X, "fastreg, C order": np.ascontiguousarray(X)}
    return {name: partial(function, Z, *arguments, **settings) for name, Z in orders.items()}


def one_pass(X, y):
    """The limit of any solver on large wide data."""
    return {"(one pass)": lambda: X.T @ y} if np.prod(X.shape) > 3e6 else {}


def syrk(X):
    """The limit of any solver that forms the smaller Gram matrix."""
    return {"(syrk)": lambda: X @ X.T if len(X) < X.shape[1] else X.T @ X}


def race_paths(race, job, case, l1_ratio, names, limits=None):
    X, y = cases.standardized(case)
    lams = cases.grid(X, y, l1_ratio)
    contenders = ours(fastreg.path, X, y, lams, l1_ratio=l1_ratio)
    contenders |= {name: partial(peers.PATHS[name], X, y, lams, l1_ratio) for name in names}
    limits = limits or one_pass(X, y)
    race(job, case, contenders | limits, excess_over_optimum(X, y, lams, l1_ratio))


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.1])
@on(*cases.WIDE)
def test_wide_path(race, case, l1_ratio):
    X, _ = cases.standardized(case)
    names = peers.PATHS if X.size < SMALL and l1_ratio == 1 else ["glmstar", "adelie"]
    job = "Wide lasso path" if l1_ratio == 1 else f"Wide elastic-net path, l1_ratio {l1_ratio}"
    race_paths(race, job, case, l1_ratio, names)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
@on(*cases.OTHER_SHAPES)
def test_other_shapes(race, case, l1_ratio):
    race_paths(race, f"Other shapes, l1_ratio {l1_ratio:g}", case, l1_ratio, ["glmstar", "adelie"])


@on(*cases.WIDE, "wheat")
def test_path_with_little_l1(race, case):
    race_paths(race, "Wide elastic-net path, l1_ratio 0.01", case, 0.01, ["glmstar", "adelie"])


@on("2500x6000", "4000x15000", "3000x1200")
def test_dense_support_in_the_thousands(race, case):
    race_paths(race, "Dense support in the thousands", case, 1.0, ["glmstar", "adelie"])


@on("wheat", "mice")
def test_large_support(race, case):
    race_paths(race, "Path with a large support", case, 1.0, ["glmstar", "adelie"])


@on("fine_foods", "newsgroups")
def test_sparse_path(race, case):
    race_paths(race, "Sparse path", case, 1.0, ["glmstar", "adelie"])


@on("fine_foods", "newsgroups")
def test_sparse_path_against_tightened_peers(race, case):
    X, y = cases.standardized(case)
    lams = cases.grid(X, y)
    excess, contenders = excess_over_optimum(X, y, lams, 1.0), ours(fastreg.path, X, y, lams)
    for name in ("glmstar", "adelie"):
        # The loosest threshold, by decades, at which the peer's excess is within 1e-6.
        for threshold in 10.0 ** -np.arange(10, 15):
            contenders[name] = partial(peers.PATHS[name], X, y, lams, 1.0, threshold)
            if excess({name: contenders[name]()})[name] <= 1e-6:
                break
    race("Sparse path, peers tightened to 1e-6", case, contenders, excess)


def test_tall_path(race):
    X, _ = cases.standardized("50000x400")
    race_paths(race, "Tall path", "50000x400", 1.0, ["scikit-learn"], syrk(X))


@on(*cases.WIDE, "wheat")
def test_cv(race, case):
    X, y = cases.standardized(case)
    lams, labels = cases.grid(X, y), np.random.default_rng(0).permutation(len(y)) % 10
    contenders = ours(fastreg.cv, X, y, lams, folds=labels)
    contenders["adelie"] = partial(peers.adelie_cv, X, y, lams)
    if X.size < 1e7:  # beyond that adelie's path is clearly the faster, and this takes minutes
        contenders["glmstar"] = partial(peers.glmstar_cv, X, y, lams, labels)
        contenders["glmstar loop"] = partial(peers.glmstar_loop, X, y, lams, labels)
    job = "10-fold cv with a large support" if case == "wheat" else "10-fold cv"
    race(job, case, contenders | one_pass(X, y), excess_over_optimum(X, y, lams, 1.0))


def test_tall_cv(race):
    X, y = cases.standardized("50000x400")
    lams = cases.grid(X, y)
    contenders = ours(fastreg.cv, X, y, lams) | {"(own path)": partial(fastreg.path, X, y, lams)}
    contenders["scikit-learn"] = lambda: linear_model.LassoCV(alphas=lams, cv=10).fit(X, y)
    race("Tall 10-fold cv", "50000x400", contenders)


@on(*cases.WIDE)
def test_one_fit(race, case):
    X, y = cases.standardized(case)
    lams = cases.grid(X, y)[:1] / 20
    contenders = ours(fastreg.fit, X, y, lams[0])
    names = peers.PATHS if X.size < 1e7 else ["glmstar", "adelie", "celer"]
    contenders |= {name: partial(peers.PATHS[name], X, y, lams, 1.0) for name in names}
    race("One lasso fit", case, contenders | one_pass(X, y), excess_over_optimum(X, y, lams, 1.0))


@on(*RIDGE)
def test_ridge_fit(race, case):
    X, y = cases.standardized(case)
    short = X if len(X) < X.shape[1] else X.T

    def limit():
        gram = scipy.linalg.blas.dsyrk(1.0, X, trans=short is not X) + len(X) * np.eye(len(short))
        scipy.linalg.cho_factor(gram, overwrite_a=True, check_finite=False)
        for _ in range(3):
            scipy.linalg.blas.dgemv(1.0, X, y, trans=True)

    contenders = ours(fastreg.fit, X, y, 1.0, l1_ratio=0) | {"(syrk, Cholesky, 3 passes)": limit}
    contenders["scikit-learn"] = lambda: linear_model.Ridge(len(X)).fit(X, y)
    race("One ridge fit", case, contenders)


@on(*RIDGE)
def test_ridge_leave_one_out(race, case):
    X, y = cases.standardized(case)
    lams = np.geomspace(1e3, 1e-3, 100)
    contenders = ours(fastreg.cv, X, y, lams, l1_ratio=0, folds="loo")
    contenders["scikit-learn"] = lambda: linear_model.RidgeCV(lams * len(X)).fit(X, y)
    contenders |= syrk(X)
    race("Ridge leave-one-out", case, contenders)


@on(*RIDGE[:2])
def test_ridge_ten_fold(race, case):
    X, y = cases.standardized(case)
    lams = np.geomspace(1e3, 1e-3, 100)
    contenders = ours(fastreg.cv, X, y, lams, l1_ratio=0)
    contenders["himalaya"] = lambda: KernelRidgeCV(lams * len(X), cv=10).fit(X, y)
    contenders |= syrk(X)
    race("Ridge 10-fold cv", case, contenders)


def test_call_overhead(race):
    X, y = cases.standardized("100x20")
    contenders = ours(fastreg.fit, X, y, 0.05)
    contenders["scikit-learn"] = lambda: linear_model.Lasso(0.05).fit(X, y)
    race("Call overhead", "100x20", contenders)


@pytest.mark.parametrize(
    "name", ["Lasso", "ElasticNet", "Ridge", "LassoCV", "ElasticNetCV", "RidgeCV"]
)
@pytest.mark.parametrize("shape", [(100, 20), (150, 4000), (20_000, 150)])
def test_estimator(race, shape, name):
    X, y = cases.generate(*shape, seed=11)
    settings = {} if name.endswith("CV") else {"alpha": 0.3}
    if name == "RidgeCV":
        settings["alphas"] = np.geomspace(1e-2, 1e6, 100)
    modules = {"fastreg": fastreg, "scikit-learn": linear_model}
    contenders = {k: partial(getattr(m, name)(**settings).fit, X, y) for k, m in modules.items()}
    race("Estimators", f"{name} {shape[0]}x{shape[1]}", contenders)
