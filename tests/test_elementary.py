"""The kernels' own exponential and logarithm, against NumPy's and against exact arithmetic."""

from decimal import Decimal, localcontext

import numpy as np
import pytest

from fastreg._kernels import elementary
from fastreg._kernels.jit import exposed

exponentiate, relative_entropy = map(
    exposed, (elementary.exponentiate, elementary.relative_entropy)
)


def test_exponentials_err_no_more_than_their_arguments():
    arguments = np.random.default_rng(0).uniform(-1, 1, 10_001) * np.geomspace(1e-6, 300, 10_001)
    exponentiate(values := arguments.copy())
    assert (np.abs(values / np.exp(arguments) - 1) < 5e-16 * (1 + np.abs(arguments))).all()


def test_exponentials_at_the_ends_of_their_range():
    exponentiate(values := np.array([np.nan, np.inf, 1e9, 709, 0, -1e9, -np.inf]))
    np.testing.assert_allclose(values, np.exp([np.nan, np.inf, np.inf, 709, 0, -300, -300]), 1e-13)


@pytest.mark.parametrize("mean", [1e-130, 0.37, 1e12])
def test_relative_entropies_keep_their_digits(mean):
    shares = [*np.geomspace(1e-12, 1e100, 200), *np.geomspace(-1e-12, -1 + 1e-9, 200)]
    with localcontext(prec=60):
        for excess in mean * np.append(shares, np.linspace(-0.9, 3, 100)):
            q = Decimal(mean) + Decimal(excess)
            exact = float(q * (q / Decimal(mean)).ln() - Decimal(excess))
            assert relative_entropy(mean, excess, 0.0) == pytest.approx(exact, rel=1e-13, abs=0)


def test_a_negative_mean_is_infinitely_far_unless_it_is_rounding():
    assert relative_entropy(2.0, -2.0, 0.0) == relative_entropy(2.0, -2.001, 0.01) == 2
    assert relative_entropy(2.0, -2.001, 0.0) == np.inf
