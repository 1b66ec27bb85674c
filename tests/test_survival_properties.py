"""Random Cox problems, each checked against explicit risk sets or a linear program."""

import numpy as np
from cox_oracle import CoxOracle, draw_survival, risk_sets
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from test_family_properties import EXAMPLES, check_models, random_problem


def random_survival(seed):
    X, _, options, store = random_problem("poisson", seed)
    rng, n = np.random.default_rng([seed, 1]), len(X)
    *times, event = draw_survival(
        X, seed, rng.choice([0.3, 1, 6]), rng.choice([0, 0, 3, 15]), rng.choice([0, 0, 0.3, 1])
    )
    event[0] = True
    options |= {"family": "cox", "ties": str(rng.choice(["efron", "breslow"]))}
    options["penalize_intercept"] = False
    if rng.random() < 0.3:
        options["strata"] = rng.integers(rng.choice([2, n // 3]), size=n)
        if rng.random() < 0.3:
            X[:, -1] = options["strata"]
    return X, (*times, event), options, store


def has_no_optimum(oracle, free):
    """Whether these columns can lift every event to the top of its risk set, and one above it."""
    Z = (oracle.X / np.where(oracle.norms > 0, oracle.norms, 1).T)[:, free]
    ranges = np.isinf([oracle.lower[free, 0], oracle.upper[free, 0]]).T * [-1.0, 1.0]
    margins = []
    for _, _, at_risk, failing in risk_sets(oracle.y, oracle.strata):
        margins += [Z[failing][0] - Z[at_risk], Z[failing] - Z[failing][0]]
    margins = np.vstack(margins)
    return free.any() and (
        linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=ranges).fun < -1e-6
    )


def check(seed):
    X, y, options, store = random_survival(seed)
    oracle = CoxOracle(X, y, **options)
    if any(at_risk.sum() > 1 for _, _, at_risk, _ in risk_sets(oracle.y, oracle.strata)):
        check_models(store(X), y, options, oracle, has_no_optimum, seed)


@settings(max_examples=EXAMPLES)
@given(seed=st.integers(0, 2**32))
@example(seed=8044713)  # a wild step hid that there is no optimum
def test_every_model_is_optimal_or_there_is_none(seed):
    check(seed)
