"""Random problems with groups of columns or joint outputs, each checked against the oracle."""

import numpy as np
import pytest
import test_family_properties as families
import test_survival_properties as survival
from cox_oracle import risk_sets
from group_oracle import oracle_for
from hypothesis import example, given, settings
from hypothesis import strategies as st
from likelihood_oracle import draw_signal


def random_groups(family, seed):
    rng = np.random.default_rng([seed, 2])
    if family == "cox":
        X, y, options, store = survival.random_survival(seed)
    else:
        X, y, options, store = families.random_problem(family.replace("gaussian", "poisson"), seed)
    (n, p), options["family"] = X.shape, family
    options["joint"] = family in ("gaussian", "multinomial") and rng.random() < 0.5
    if family == "gaussian":
        y = draw_signal(X, rng, rng.choice([2, 5]), 1.0)
        y += rng.choice([0.01, 1]) * rng.random(y.shape)
        y = (y if options["joint"] else y[:, 0]) * 10 ** rng.uniform(-3, 3)
    labels = rng.integers(max(p // rng.choice([1, 3, 10, 40]), 1), size=p)
    if rng.random() < 0.2:
        labels = np.where(rng.random(p) < 0.7, p + np.arange(p), labels)
    if options["joint"]:
        options.pop("bounds", None)
        labels = labels if rng.random() < 0.3 else np.arange(p)
    _, leaders, codes, sizes = np.unique(labels, True, True, True)
    if "penalty_factor" in options:
        factors = options["penalty_factor"][leaders[codes]]
        options["penalty_factor"] = np.where(sizes[codes] > n / 4, factors + 1, factors)
    if "bounds" in options:
        ends = np.where(sizes[codes] > 1, np.inf, np.abs(options["bounds"]))
        options["bounds"] = -ends[0], ends[1]
    return X, y, options | {"feature_groups": labels}, store


def check(family, seed):
    X, y, options, store = random_groups(family, seed)
    oracle, has_no_optimum = oracle_for(X, y, **options), families.has_no_optimum
    if family == "cox":
        has_no_optimum = survival.has_no_optimum
        if all(at_risk.sum() < 2 for _, _, at_risk, _ in risk_sets(oracle.y, oracle.strata)):
            return
    elif family == "gaussian":
        has_no_optimum = lambda *_: False  # noqa: E731
    families.check_models(store(X), y, options, oracle, has_no_optimum, seed)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial", "poisson", "cox"])
@settings(max_examples=families.EXAMPLES // 2)
@given(seed=st.integers(0, 2**32))
@example(seed=8002835)  # an old model was still recovering from a jump when it counted as stalled
@example(seed=8036576)  # a tiny group outlived the stalls of a flat objective
@example(seed=7032952)  # a tiny group could not vanish without raising the objective
def test_every_model_is_optimal_or_there_is_none(family, seed):
    check(family, seed)
