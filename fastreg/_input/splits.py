"""Every way of naming folds, as one structure."""

import heapq
import numbers
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from .._model import Rows, Splits
from .._runtime import Array
from .checks import integer, require_length
from .frames import require_same_rows
from .labels import as_labels, distinct_labels


def read_splits(
    options: Mapping[str, Any], X: Any, y: Array, weights: Array, stratify: bool = False
) -> Splits:
    """With `stratify`, y holds classes or events, which a count of folds shares out evenly."""
    folds, groups = options["folds"], options["groups"]
    n, live = len(weights), weights.nonzero()[0]
    if callable(getattr(folds, "split", None)) and not isinstance(folds, str | bytes):
        if groups is not None:
            require_length("groups", len(groups), n, "rows")
        return _from_pairs(folds.split(X, y, groups), X, n)
    if isinstance(folds, str) and folds == "loo":
        return _from_labels(_units_and_strata(groups, None, weights)[0], live)
    if isinstance(folds, numbers.Integral):
        count, rng = integer("folds", folds, 2), random_generator(options["random_state"])
        units, strata = _units_and_strata(groups, y if stratify else None, weights)
        if count > (most := units.max() + 1):
            what = "rows with weight" if groups is None else "groups"
            raise ValueError(f"folds={count} is more than the {most} {what}. Use fewer folds.")
        labels = _dealt(units, strata, count, rng, groups is None)
        return _from_labels(labels, live)
    if isinstance(folds, str | bytes) or not isinstance(folds, Iterable):
        forms = "a count, labels, a splitter, index pairs or 'loo'"
        raise TypeError(f"folds must be {forms}, not {folds!r}.")
    if groups is not None:
        raise ValueError("groups has no effect on folds given as labels or pairs. Drop either.")
    if getattr(folds, "shape", ())[1:] == (1,):
        folds = as_labels(folds)[:, 0]
    items: Any = folds if len(getattr(folds, "shape", ())) == 1 else list(folds)
    first: Any = next(iter(items), 0)
    if isinstance(first, str | bytes) or not hasattr(first, "__len__"):
        return _from_labels(_codes("folds", items, n, live), live)
    single = len(items) == 2 and all(np.ndim(index) == 0 for index in first[:1])
    return _from_pairs([items] if single else items, X, n)


def read_halves(
    count: int, options: Mapping[str, Any], y: Array | None, weights: Array
) -> Iterator[Rows]:
    """Random halves of the rows, each followed by its complement. They share out a y evenly."""
    groups, rng = options["groups"], random_generator(options["random_state"])
    (units, strata), live = _units_and_strata(groups, y, weights), weights.nonzero()[0]
    if not units.any():
        raise ValueError(
            f"Halving takes at least two {'rows' if groups is None else 'groups'} with weight."
        )
    for half in range(count):
        if half % 2 == 0:
            labels = _dealt(units, strata, 2, rng, groups is None)
        yield Rows(weights, np.bincount(live[labels == half % 2], minlength=len(weights)))


def _units_and_strata(groups: Any, y: Array | None, weights: Array) -> tuple[Array, Array | None]:
    """For each row with weight, a code of what must stay together, and one of what to share out."""
    n, live = len(weights), weights.nonzero()[0]
    units = np.arange(len(live)) if groups is None else _codes("groups", groups, n, live)
    if y is None:
        return units, None
    outcomes = y[live].round().reshape(len(live), -1)
    return units, np.unique(outcomes, return_inverse=True, axis=0)[1].ravel()


def random_generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(1 << 31)
    elif not isinstance(random_state, np.random.Generator | None):
        random_state = integer("random_state", random_state, 0)
    return np.random.default_rng(random_state)


def _codes(name: str, labels: Any, n: int, live: Array) -> Array:
    """For each `live` row, its label's place among theirs."""
    labels = as_labels(labels)
    if labels.shape[1:] not in ((), (1,)) or not labels.ndim:
        raise ValueError(f"{name} has shape {labels.shape}. Pass one label for each row.")
    require_length(name, len(labels), n, "rows")
    with suppress(TypeError):
        _, codes = distinct_labels(name, labels[live].ravel())
        if codes.min() >= 0:
            return codes
    raise ValueError(f"{name} has missing or mixed labels. Give every row a label of one type.")


def _dealt(
    units: Array, strata: Array | None, count: int, rng: np.random.Generator, are_rows: bool
) -> Array:
    """A fold for each row, keeping units whole and folds near equal in size and in each stratum."""
    sizes = np.bincount(units)
    shuffled = rng.permutation(len(sizes))
    if are_rows:
        return (shuffled if strata is None else np.lexsort((shuffled, strata)).argsort()) % count
    largest_first = shuffled[np.argsort(-sizes[shuffled], kind="stable")]
    if strata is not None:
        return _dealt_by_stratum(units, strata, count, largest_first)
    fold_of, filled = np.empty(len(sizes), int), [(0, fold) for fold in range(count)]
    for unit in largest_first:
        size, fold_of[unit] = filled[0]
        heapq.heapreplace(filled, (size + sizes[unit], fold_of[unit]))
    return fold_of[units]


def _dealt_by_stratum(units: Array, strata: Array, count: int, order: Array) -> Array:
    """Each unit joins the fold that has the least of its strata, or of those the smallest fold."""
    shares = np.zeros((len(order), strata.max() + 1))
    np.add.at(shares, (units, strata), 1 / np.bincount(strata)[strata])
    fold_of, filled = np.empty(len(order), int), np.zeros((count, shares.shape[1]))
    for unit in order:
        fold_of[unit] = np.lexsort((filled.sum(axis=1), filled @ shares[unit]))[0]
        filled[fold_of[unit]] += shares[unit]
    return fold_of[units]


def _from_labels(labels: Array, live: Array) -> Splits:
    """From a code for each `live` row."""
    sizes = np.bincount(labels)
    narrow = labels.astype(np.min_scalar_type(len(sizes)))  # small integers sort by radix
    rows = live[np.argsort(narrow, kind="stable")]
    return Splits(rows, np.append(0, np.cumsum(sizes[sizes > 0])))


def _indices(part: Any, X: Any, n: int) -> Array:
    indices = np.asarray(part)
    if indices.dtype == bool and indices.shape == (n,):
        require_same_rows(X=X, mask=part)
        return indices.nonzero()[0]
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise TypeError("Each part of a (train, test) pair must be a sequence of row indices.")
    if indices.size and not 0 <= indices.min() <= indices.max() < n:
        raise ValueError(f"folds has row indices outside 0 to {n - 1}, the rows of X.")
    return indices.astype(np.int64)


def _from_pairs(pairs: Iterable, X: Any, n: int) -> Splits:
    tests: list[Array] = []
    trains: list[Array] = []
    complements = True
    for pair in pairs:
        if len(pair) != 2:
            raise ValueError("Each item of folds must be a (train, test) pair of row indices.")
        train, test = (_indices(part, X, n) for part in pair)
        if complements and not (np.bincount(np.append(train, test), minlength=n) == 1).all():
            complements, trains = False, [np.setdiff1d(np.arange(n), earlier) for earlier in tests]
        tests.append(np.sort(test))
        if not complements:
            trains.append(train)
    if not tests:
        raise ValueError("folds is empty. Pass at least one (train, test) pair.")
    starts = np.append(0, np.cumsum([len(test) for test in tests]))
    return Splits(np.concatenate(tests), starts, None if complements else trains)
