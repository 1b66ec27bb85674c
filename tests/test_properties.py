"""Awkward problems, drawn at random. FASTREG_EXAMPLES sets how many."""

import os
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import example, given, settings
from hypothesis import strategies as st
from oracle import Oracle
from problems import both_routes, text

import fastreg

EXAMPLES = int(os.environ.get("FASTREG_EXAMPLES", 300))


def awkward_data(rng):
    n = int(
        rng.choice([1, 2, 3, 5, 10, 20, 35, 2200], p=[0.02, 0.03, 0.05, 0.1, 0.3, 0.3, 0.17, 0.03])
    )
    p = (
        12
        if n > 100
        else int(rng.choice([1, 2, 5, 15, 40, 600], p=[0.05, 0.05, 0.2, 0.3, 0.3, 0.1]))
    )
    X = [
        rng.standard_normal((n, p)),
        rng.standard_normal((n, p)) + 10 * rng.standard_normal((n, 1)),
        np.cumsum(rng.standard_normal((n, p)), axis=1),
        1.0 * (rng.random((n, p)) < rng.uniform(0.05, 0.6)),
        1.0 * rng.integers(-1, 2, (n, p)),
    ][rng.integers(5)]
    for j, k, other in rng.integers(p, size=(rng.integers(1 + min(p, 8)), 3)):
        near = X[:, k] + 10 ** rng.uniform(-14, -3) * rng.standard_normal(n)
        rescaled = (X[:, k] * rng.uniform(0.3, 3)).astype(np.float32)
        X[:, j] = [X[:, k], -2 * X[:, k], near, rescaled, X[:, k] + X[:, other], 0.1][
            rng.integers(6)
        ]
    signal = X[:, :3] @ rng.integers(-2, 3, min(p, 3))
    y = [signal, signal + rng.standard_normal(n), 1.0 * rng.integers(0, 2, n)][rng.integers(3)]
    X *= (
        10
        ** [0, 0, rng.uniform(-12, 12), rng.uniform(-3, 3, p), rng.uniform(-12, 12, p)][
            rng.integers(5)
        ]
    )
    if rng.random() < 0.15:
        X += 10 ** rng.uniform(0, 6) * X.std(axis=0)
    return X, y * 10 ** rng.choice([0, rng.uniform(-12, 12)])


def awkward_options(rng, X, y):
    n, p = X.shape
    weights = [rng.integers(0, 3, n), rng.random(n), 10 ** rng.uniform(-8, 8, n)][
        rng.integers(3)
    ] * 1.0
    weights[0] += not weights.any()
    size = np.abs(y).max() / np.maximum(np.abs(X).max(axis=0), 1e-30)
    ends = rng.choice([0, 0.1, 1, np.inf], (2, p)) * np.where(size > 0, size, 1)
    drawn = {
        "fit_intercept": False,
        "penalize_intercept": True,
        "standardize": True,
        "sample_weight": weights,
        "penalty_factor": rng.choice([0, 0.1, 1, 5, np.inf], p, p=[0.05, 0.1, 0.7, 0.1, 0.05]),
        "bounds": (-ends[0], ends[1]) if rng.random() < 0.6 else (0, np.inf),
    }
    chosen = {name: value for name, value in drawn.items() if rng.random() < 0.3}
    return chosen | {"l1_ratio": rng.choice([1, 1, 1, 0.999, 0.5, 0.05, 1e-6, 0])}


def check(seed):
    """Returns whether every model was certified. Either way, the gaps must be true bounds."""
    rng = np.random.default_rng(seed)
    X, y = awkward_data(rng)
    options = awkward_options(rng, X, y)
    stored = [X, np.asfortranarray(X), sp.csc_array(X)][rng.integers(3)]
    grid = {
        "n_lams": int(rng.integers(2, 9)),
        "lam_min_ratio": [None, None, 1e-3, 1e-7][rng.integers(4)],
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fastreg.ConvergenceWarning)
        path = fastreg.path(stored, y, **grid, **options)
        exact = path[rng.choice([-1, rng.integers(len(path))])]
        rough = fastreg.fit(stored, y, exact.lam, max_iter=int(rng.choice([1, 2, 1000])), **options)
    oracle = Oracle(X, y, **options)
    optimum = min(oracle.improved(exact), oracle.objective(rough))
    for fit in (exact, rough):
        oracle.check_intercept(fit)
        # Rounding X by one part in 1e15 moves the residual this far, and the objective with it.
        noise = 1e-14 * float(oracle.norms @ np.abs(oracle.coefs(fit)) + np.sqrt(oracle.empty))
        scale = max(oracle.objective(fit), 1e-10 * float(oracle.empty)) or 1.0
        assert oracle.excess(fit, optimum) <= fit.gap + 1e-10 + 2 * noise / np.sqrt(scale)
    if exact.converged and options["l1_ratio"] and len(exact.support) < 400:
        assert oracle.violation(exact, rounding=1e-11) < 1e-6
    assert all(fit.converged or penalty_is_rounding(oracle, fit.lam) for fit in path)
    return path.converged


def penalty_is_rounding(oracle, lam):
    """Whether two columns are all but unpenalised: the only excuse for a missing certificate."""
    norms, size = oracle.norms, np.sqrt(2 * oracle.empty)
    weak = (lam * oracle.l1 < 1e-9 * norms * size) & (lam * oracle.l2 < 1e-18 * norms**2)
    return np.count_nonzero(weak & (oracle.lower < oracle.upper)) > 1


@both_routes
@settings(max_examples=EXAMPLES)
@given(st.integers(0, 2**32))
@example(140726)  # large trial steps left their rounding in the residual
@example(160300)
def test_answers_are_optimal_and_gaps_are_bounds(seed):
    check(seed)


@settings(max_examples=EXAMPLES)
@given(st.integers(0, 2**32))
@example(906094)  # the covariance solver took over from a wild trial point
@example(906316)
def test_the_dual_solver_keeps_the_same_promises(seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastreg._solvers.inner.choice.LEAST_GRAM", 1)
        patch.setattr("fastreg._solvers.inner.choice.GRAM_ROWS", 0.5)
        check(seed)


def check_cv(seed):
    """Held-out errors are those of refits, wherever the refits' predictions are well defined."""
    rng = np.random.default_rng(seed)
    n, p = [(12, 5), (30, 60), (40, 15), (900, 25)][rng.integers(4)]
    X = rng.standard_normal((n, p)) + rng.choice([0, 2]) * rng.standard_normal((n, 1))
    y = X[:, :3].sum(axis=1) + rng.choice([0.1, 1]) * rng.standard_normal(n)
    X = (X + rng.choice([0, 30])) * 10 ** (rng.choice([0, 2, 6]) * rng.uniform(-1, 1, p))
    options = awkward_options(rng, X, y) | {"sample_weight": rng.choice([0.5, 1, 3], n)}
    weights, labels = options.pop("sample_weight"), np.arange(n) % rng.choice([3, min(n, 12)])
    stored = [X, np.asfortranarray(X), sp.csc_array(X)][rng.integers(3)]
    tuned = fastreg.cv(stored, y, n_lams=6, folds=labels, sample_weight=weights, **options)
    train, index = labels != 1, rng.choice([tuned.best_index, rng.integers(len(tuned.lams))])
    refit = fastreg.fit(
        X[train], y[train], tuned.lams[index], sample_weight=weights[train], **options
    )
    error = np.average((y - refit.predict(X))[~train] ** 2, weights=weights[~train])
    assert tuned.fold_errors[1, index] == pytest.approx(error, rel=1e-4)
    assert Oracle(X, y, sample_weight=weights, **options).violation(tuned.best, 1e-11) < 1e-6


@both_routes
@settings(max_examples=EXAMPLES // 5)
@given(st.integers(0, 2**32))
def test_cv_equals_refits_on_mixed_scales(seed):
    check_cv(seed)


@settings(max_examples=EXAMPLES)
@given(
    st.lists(st.lists(st.integers(-2, 2), min_size=7, max_size=7), min_size=1, max_size=8),
    st.sampled_from([1.0, 0.5, 0.0]),
    st.booleans(),
    st.booleans(),
)
def test_small_integer_problems_full_of_ties(rows, l1_ratio, standardize, positive):
    X, y = np.array(rows)[:, 1:], np.array(rows)[:, 0]
    options = {"l1_ratio": l1_ratio, "standardize": standardize}
    options["bounds"] = (0, np.inf) if positive else None
    oracle = Oracle(X, y, **options)
    assert max(map(oracle.violation, fastreg.path(X, y, n_lams=7, **options))) < 1e-8


def check_large_sparse(seed):
    """Supports on both sides of 500, where sparse X changes solver and dense X does not."""
    rng = np.random.default_rng(seed)
    n, p = int(rng.integers(510, 1000)), int(rng.choice([700, 1500, 3000]))
    X, y = text(n, p, seed=seed, per_row=int(rng.choice([8, 25, 80])))
    X = sp.csc_array(X, dtype=float)
    X.data *= [1, rng.choice([-1, 1], X.nnz), rng.lognormal(0, 1, X.nnz)][rng.integers(3)]
    options = awkward_options(rng, X.toarray(), y)
    options["l1_ratio"] = rng.choice([1, 1, 0.9, 0.3])
    options.pop("bounds" if rng.random() < 0.5 else "sample_weight", None)
    grid = {"n_lams": int(rng.choice([3, 12, 40])), "lam_min_ratio": rng.choice([1e-2, 1e-3])}
    path = fastreg.path(X, y, **grid, **options)
    fits = [path[-1], path[len(path) * 2 // 3]]
    fits.append(fastreg.fit(X, y, fits[0].lam, warm_start=fits[1], **options))
    oracle = Oracle(X, y, precise=False, **options)
    for fit in fits:
        exact = fastreg.fit(X.toarray(), y, fit.lam, tol=1e-9, **options)
        assert oracle.excess(fit, oracle.objective(exact)) <= fit.gap + 1e-11
        assert len(fit.support) > 500 or oracle.violation(fit, rounding=1e-11) < 1e-6
    return path.converged


@settings(max_examples=EXAMPLES // 50)
@given(st.integers(0, 2**32))
def test_large_sparse_supports_keep_their_promises(seed):
    assert check_large_sparse(seed)
