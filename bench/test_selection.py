"""Choosing features: `stability` against a loop over glmstar, and the cost of `relax` in `cv`."""

from functools import partial

import cases
import numpy as np
import peers
import pytest
from test_families import contenders

import fastreg


@pytest.mark.parametrize(
    "family, case",
    [("gaussian", "riboflavin"), ("binomial", "golub"), ("gaussian", "500x50000")],
    indirect=["case"],
)
def test_stability(race, family, case):
    X, y = cases.standardized(case)
    y = y if family == "gaussian" else cases.raw(case)[1]
    (n, p), rng = X.shape, np.random.default_rng(0)
    orders = [rng.permutation(n) for _ in range(50)]

    def loop():
        for half in (half for order in orders for half in np.array_split(order, 2)):
            peers.glmstar_up_to(X.T[:, half].T, y[half], family, int(np.sqrt(0.2 * p)))

    racing = contenders(fastreg.stability, X, y, family=family) | {"glmstar loop": loop}
    race("Stability selection", f"{family} {case}", racing)


@pytest.mark.parametrize("case", cases.WIDE, indirect=True)
def test_relaxed_cv(race, case):
    X, y = cases.standardized(case)
    plain = partial(fastreg.cv, X, y, cases.grid(X, y))
    race("Relaxed 10-fold cv", case, {"fastreg": partial(plain, relax=True), "(plain cv)": plain})
