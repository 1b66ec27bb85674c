"""Stability selection: a loop of explicit paths, its bound in a simulation, and published genes."""

import numpy as np
import pytest
from problems import gaussian, real
from test_relax import OUTCOMES, WEIGHTS, X, by_row

import fastreg


@pytest.fixture
def halves(monkeypatch):
    """The masks of the rows that each half has."""
    seen, read_halves = [], fastreg._stability.read_halves

    def recording(*arguments):
        for rows in read_halves(*arguments):
            seen.append(rows.weights > 0)
            yield rows

    monkeypatch.setattr("fastreg._stability.read_halves", recording)
    return seen


@pytest.mark.parametrize("family", OUTCOMES)
def test_it_equals_a_loop_of_paths(family, halves, store):
    wide, y = np.hstack([X, gaussian(150, 200)[0]]), OUTCOMES[family]
    settings = {"family": family, "l1_ratio": 0.8, "penalty_factor": {1: 0, 2: np.inf}}
    result = fastreg.stability(store(wide), y, n_subsamples=5, **settings, **by_row(family))
    times = np.zeros(212)
    for rows in halves:
        order = fastreg.path(
            wide[rows], y[rows], standardize=True, **settings, **by_row(family, rows)
        ).entry_order
        times[order[order != 1][:6]] += 1
    assert result.max_nonzero == 6 and result.false_positives == pytest.approx(36 / 0.2 / 210)
    assert result.frequency.tolist() == (times / 5).tolist()
    assert result.selected.tolist() == sorted(np.flatnonzero(times >= 3), key=lambda k: -times[k])


def test_halves_are_complements_that_respect_classes_and_groups(halves):
    rare, groups = np.arange(150) % 25 == 0, np.arange(150) // 5
    fastreg.stability(X, rare, family="binomial", n_subsamples=4, sample_weight=WEIGHTS - 1)
    assert ((halves[0] ^ halves[1]) == (WEIGHTS > 1)).all() and (halves[0] != halves[2]).any()
    assert [(rows.sum(), rare[rows].sum()) for rows in halves] == [(50, 2)] * 4
    fastreg.stability(X, OUTCOMES["gaussian"], n_subsamples=2, groups=groups)
    assert set(np.bincount(groups, halves[-1])) == {0, 5} and halves[-1].sum() == 75


@pytest.mark.parametrize("strength", [0, 1])
def test_false_selections_stay_within_the_bound(strength):
    false, found = [], []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        Z = rng.standard_normal((60, 200)) + 0.5 * rng.standard_normal((60, 1))
        y = strength * Z[:, :3].sum(axis=1) + rng.standard_normal(60)
        result = fastreg.stability(
            Z * 10 ** rng.uniform(-3, 3, 200), y, n_subsamples=40, random_state=seed
        )
        false.append(np.sum(result.selected >= 3 * strength))
        found.append(len(result.selected) - false[-1])
    assert np.mean(false) <= result.false_positives <= 1 and np.mean(found) >= 2 * strength


def test_constant_columns_do_not_loosen_the_bound():
    Z, y = gaussian(100, 20)[0], np.random.default_rng(1).standard_normal(100)
    plain, padded = (
        fastreg.stability(np.pad(Z, ((0, 0), (0, k))), y, lam_min_ratio=0.01) for k in (0, 2000)
    )
    assert padded.max_nonzero == 2 and (padded.frequency[:20] == plain.frequency).all()


def test_a_dominant_column_hides_no_others():
    Z, noise = np.random.default_rng(0).standard_normal((2, 100, 500))
    result = fastreg.stability(Z, Z[:, :3] @ [2000, 1, 1] + 0.3 * noise[:, 0])
    assert sorted(result.selected) == [0, 1, 2] and result.frequency.sum() == pytest.approx(10)


def test_the_genes_of_riboflavin():
    data = real("riboflavin")
    top = np.argsort(-fastreg.stability(data["X"], data["y"]).frequency)[:8]
    assert {"YXLD_at", "YOAB_at", "LYSC_at"} <= set(data["feature_names"][top])


def test_the_size_is_the_largest_within_the_bound():
    assert fastreg.stability(*gaussian(30, 500), n_subsamples=2).max_nonzero == 10
    result = fastreg.stability(*gaussian(30, 50), n_subsamples=2, max_nonzero=4, threshold=0.9)
    assert result.frequency.sum() == 4 and result.false_positives == pytest.approx(0.4)


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"l1_ratio": 0}, "Ridge selects every column"),
        ({"threshold": 0.5}, "above 0.5"),
        ({"false_positives": 0.1}, "could select none.* 0.42 or more"),
        ({"max_nonzero": 0}, "at least 1"),
        ({"penalty_factor": 0}, "nothing to select"),
        ({"groups": np.zeros(150)}, "at least two groups"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ValueError, match=message):
        fastreg.stability(X, OUTCOMES["gaussian"], **settings)
