"""Cross-validation of random problems of every family, with and without groups, against refits."""

import re
import warnings

import numpy as np
import pytest
from group_oracle import oracle_for
from hypothesis import given, settings
from hypothesis import strategies as st
from test_family_properties import EXAMPLES
from test_group_properties import random_groups

import fastreg

BY_ROW = ("sample_weight", "offset")
NOTHING_TO_FIT = re.compile("no finite optimum|nothing to fit")


def check(family, seed):
    """Returns whether the problem had models to check."""
    X, y, options, store = random_groups(family, seed)
    if seed % 2:
        del options["feature_groups"]
    y, labels = np.column_stack(y) if family == "cox" else y, np.arange(len(X)) % 3
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", fastreg.GridEdgeWarning)
            tuned = fastreg.cv(store(X), y, n_lams=5, folds=labels, **options)
    except ValueError as error:
        assert NOTHING_TO_FIT.search(str(error))
        return False
    oracle = oracle_for(X, tuple(y.T) if family == "cox" else y, **options)
    assert np.count_nonzero(tuned.best.coef) > 400 or oracle.violation(tuned.best, 1e-12) < 1e-5
    # Only an L2 term on every column makes the held-out predictions unique.
    unique = options["l1_ratio"] < 1 and np.all(options.get("penalty_factor", 1))
    unique &= tuned.best.lam > 1e-12 * tuned.lams[0]
    train, test = labels != 1, (labels == 1) & (options["sample_weight"] > 0)
    if unique and test.any() and family != "cox":  # alone, a Cox fold may have nothing to fit
        own = {name: options[name][train] for name in BY_ROW if name in options}
        refit = fastreg.fit(X[train], y[train], tuned.best.lam, **options | own)
        expected = refit.predict(
            X[test], offset=options["offset"][test] if "offset" in own else None
        )
        if np.count_nonzero(refit.coef) < 400:
            np.testing.assert_allclose(tuned.oof_predictions[test], expected, 1e-4, 1e-6 * y.std())
    return True


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial", "poisson", "cox"])
@settings(max_examples=EXAMPLES // 8)
@given(seed=st.integers(0, 2**32))
def test_the_best_model_is_optimal_and_folds_equal_refits(family, seed):
    check(family, seed)


def test_the_grid_ends_although_a_separated_fold_gains_for_ever():
    X, y, options, _ = random_groups("binomial", 8004206)
    tuned = fastreg.cv(X, y, n_lams=5, folds=np.arange(8) % 3, **options)
    assert tuned.at_edge and 1e-16 < tuned.lams[-1] / tuned.lams[0] < 1e-8
    assert tuned.best.train_r2 == pytest.approx(tuned.path[-2].train_r2, abs=1e-11)
