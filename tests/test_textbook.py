import tracemalloc

import numpy as np
import pytest
import scipy.optimize
from problems import gaussian

import fastreg


@pytest.mark.parametrize("penalize_intercept", [False, True])
@pytest.mark.parametrize("share", [0.0, 0.3, 1.0])
def test_minimises_the_textbook_formula(share, penalize_intercept):
    X, y = gaussian(40, 6)
    A, strength = np.column_stack([X, np.ones(40)]), 0.4
    counted = np.append(np.ones(6), penalize_intercept)

    def formula(parts):
        """With w = positive part - negative part, the formula is smooth."""
        w, size = parts[:7] - parts[7:], parts[:7] + parts[7:]
        return np.mean((y - A @ w) ** 2) + strength * counted @ (share * w**2 + (1 - share) * size)

    found = scipy.optimize.minimize(
        formula, np.zeros(14), method="SLSQP", bounds=[(0, None)] * 14, tol=1e-14
    ).x
    keywords = fastreg.textbook_penalty(strength, l2_share=share)
    fit = fastreg.fit(X, y, penalize_intercept=penalize_intercept, **keywords)
    np.testing.assert_allclose([*fit.coef, fit.intercept], found[:7] - found[7:], atol=1e-5)
    assert fit.textbook == pytest.approx((strength, share))


def test_a_sequence_gives_a_path():
    path = fastreg.path(*gaussian(40, 6), **fastreg.textbook_penalty([1.0, 0.1], 0.5))
    np.testing.assert_allclose([fit.textbook for fit in path], [(1.0, 0.5), (0.1, 0.5)])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("variance", [0.5, [0.0, 0.2, 1.0, 2.0, 0.1, 0.5]])
def test_noisy_copies_approach_ridge(variance, fit_intercept, store):
    X, y = gaussian(40, 6)
    settings = {"fit_intercept": fit_intercept, "sample_weight": np.arange(40) % 4}
    ridge = fastreg.fit(X, y, 1.0, l1_ratio=0, penalty_factor=variance, **settings)
    fits = [fastreg.fit_noisy(store(X), y, variance, copies=c, **settings) for c in (2, 4000, None)]
    few, many, exact = (np.abs(fit.predict(X) - ridge.predict(X)).max() for fit in fits)
    assert exact < 1e-10 < many < min(few / 8, 0.1)
    assert fits[1].train_r2 == pytest.approx(ridge.train_r2, abs=0.01)


def test_noise_is_seeded_and_streamed():
    X, y = gaussian(100, 20)
    first, again, other = (fastreg.fit_noisy(X, y, 1, copies=3, random_state=s) for s in (1, 1, 2))
    assert np.array_equal(first.coef, again.coef) and not np.allclose(first.coef, other.coef)
    tracemalloc.start()
    fastreg.fit_noisy(X, y, 1, copies=8000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * X.nbytes / 2
