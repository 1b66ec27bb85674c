"""Random problems of classes and counts, each checked against the oracle or a linear program."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from likelihood_oracle import LikelihoodOracle, draw
from problems import STORAGES
from scipy.optimize import linprog

import fastreg

EXAMPLES = int(os.environ.get("FASTREG_EXAMPLES", "120"))


def random_problem(family, seed):
    rng = np.random.default_rng(seed)

    def sometimes(chance=0.3):
        return rng.random() < chance

    n, p = int(rng.choice([8, 20, 45, 120])), int(rng.choice([1, 3, 12, 60, 500]))
    X = rng.standard_normal((n, p)) + rng.choice([0, 1, 5]) * rng.standard_normal((n, 1))
    if sometimes():
        X = np.round(X) * (rng.random((n, p)) < 0.4)
    if copies := sometimes():
        X[:, rng.integers(p, size=2)] = X[:, [0]] * [1, -2]
    classes = int(rng.integers(2, 6))
    y = draw(family, X, seed, classes, rng.choice([0.3, 1, 6]))
    if sometimes():
        # Shifted copies would agree to 13 digits, which is past the stated limit.
        X = X * 10 ** rng.uniform(-3, 4, p) + (sometimes() and not copies) * 10 ** rng.uniform(
            0, 4, p
        )
    if family == "poisson":
        y = y * rng.choice([1, 1, 0.01, 1e6])
    elif family == "binomial" and sometimes(0.2):
        y = np.clip(y + rng.normal(0, 0.3, n), 0, 1)
    options = {"family": family, "l1_ratio": rng.choice([1, 1, 0.5, 0.02, 0])}
    options |= {"standardize": sometimes(), "fit_intercept": not sometimes(0.2)}
    options["penalize_intercept"] = sometimes(0.15)
    weights = 10 ** rng.uniform(-2, 1, n) * (rng.random(n) > 0.2) if sometimes() else np.ones(n)
    weights[:2], y[:2] = 1, (0, 1)
    options["sample_weight"] = weights
    if sometimes():
        shape = (n, len(np.unique(y[weights > 0]))) if family == "multinomial" else n
        options["offset"] = rng.normal(0, rng.choice([0.5, 3]), shape)
    if sometimes():
        options["penalty_factor"] = rng.choice([0, 0.2, 1, 5, np.inf], p, p=chances(p))
    if sometimes():
        ends = rng.choice([0, 0.5, np.inf], (2, p)) / np.maximum(X.std(axis=0), 1e-3)
        options["bounds"] = -ends[0], ends[1]
    return X, y, options, list(STORAGES.values())[rng.choice(4, p=[0.35, 0.3, 0.3, 0.05])]


def chances(p):
    free = min(0.3, 1.5 / p)
    return np.array([free, *(1 - free) * np.array([0.2, 0.5, 0.2, 0.1])])


def has_no_optimum(oracle, free):
    """Whether these columns have a direction along which no row gets worse, and one gets better."""
    Z = (oracle.X / np.where(oracle.norms > 0, oracle.norms, 1).T)[:, free]
    lower, upper = oracle.lower[free, 0], oracle.upper[free, 0]
    ranges = list(zip(-1.0 * np.isinf(lower), 1.0 * np.isinf(upper), strict=True))
    if oracle.free:
        Z, ranges = np.column_stack([Z, np.ones(len(Z))]), [*ranges, (-10, 10)]
    Y, classes = oracle.Y, np.eye(oracle.Y.shape[1])
    if oracle.family == "poisson":
        rows = [-Z, Z[Y[:, 0] > 0]]
    elif oracle.family == "binomial":
        rows = [-Z[Y[:, 0] < 1], Z[Y[:, 0] > 0]]
    else:
        rows = [[np.kron(own - k, z) for k in classes] for own, z in zip(Y, Z, strict=True)]
    margins = np.vstack(rows)
    ranges *= len(classes)
    return bool(ranges) and (
        linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=ranges).fun < -1e-6
    )


def check(family, seed):
    X, y, options, store = random_problem(family, seed)
    check_models(store(X), y, options, LikelihoodOracle(X, y, **options), has_no_optimum, seed)


def check_models(X, y, options, oracle, has_no_optimum, seed):
    rng, unpenalised = np.random.default_rng(seed), (oracle.l1 + oracle.l2 == 0)[:, 0]
    if has_no_optimum(oracle, unpenalised):
        with pytest.raises(ValueError, match="no finite optimum"):
            fastreg.path(X, y, **options)
        return
    ratio = rng.choice([None, 1e-6])
    path = fastreg.path(X, y, n_lams=rng.choice([3, 12, 40]), lam_min_ratio=ratio, **options)
    fits = [*path, fastreg.fit(X, y, path.lams[-1], **options)]
    if len(oracle.l1) <= 61 and rng.random() < 0.3:
        if has_no_optimum(oracle, unpenalised | True):
            with pytest.raises(ValueError, match="no finite optimum"):
                fastreg.fit(X, y, 0, **options)
        else:
            fits.append(fastreg.fit(X, y, 0, **options))
    for fit in fits:
        assert fit.converged
        if np.count_nonzero(fit.coef) < 400:
            assert oracle.violation(fit, 1e-12) < 1e-5, (fit, oracle.violation(fit, 1e-12))
    one, other = (oracle.objective(fit) for fit in (path[-1], fits[len(path)]))
    floor = 1e-10 * oracle.objective(path[0]) + 1e-13 * np.max(oracle.Y)
    assert abs(one - other) <= (path.gaps[-1] + fits[len(path)].gap + 1e-9) * one + floor


@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson"])
@settings(max_examples=EXAMPLES)
@given(seed=st.integers(0, 2**32))
def test_every_model_is_optimal_or_there_is_none(family, seed):
    check(family, seed)
