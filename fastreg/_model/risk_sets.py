"""Who is at risk when, and the tree that adds up their risks (see `_kernels.risk_tree`)."""

from typing import NamedTuple

import numpy as np

from .._kernels.risk_tree import RiskTree
from .._runtime import Array


class RiskSets(NamedTuple):
    """One for each stratum and time with an event, in that order.

    Row i is in those from first[i] up to but without end[i], as one that outlives the time. If it
    has an event, that is in set end[i].
    """

    rows: Array
    first: Array
    end: Array
    failing: Array  # the places among `rows` that have an event, by their set
    from_outset: Array  # whether a row is at risk from its stratum's first event on

    @property
    def n_sets(self) -> int:
        return int(self.end[self.failing[-1]]) + 1 if self.failing.size else 0

    @property
    def leaders(self) -> Array:
        """For each set, a row with its event there."""
        return self.rows[self.failing[np.diff(self.end[self.failing], prepend=-1) > 0]]

    def linked_pairs(self) -> tuple[Array, Array]:
        """The rows that are ever at risk, and for each the first event that a chain of sets with
        rows in common links it to."""
        last, count = self.end - 1, self.n_sets
        last[self.failing] += 1
        used = self.first <= last
        entering, leaving = (
            np.bincount(ends[used], minlength=count) for ends in (self.first, last)
        )
        breaks = np.append(True, np.cumsum(entering - leaving)[:-1] == 0)
        return self.rows[used], self.leaders[breaks][np.cumsum(breaks)[last[used]] - 1]


class Lifetimes:
    """Each row is at risk where start < t <= stop. `strata` holds places among the `labels`."""

    def __init__(
        self, start: Array | None, stop: Array, events: Array, strata: Array, labels: Array | None
    ) -> None:
        self.stop, self.events, self.strata, self.labels = stop, events, strata, labels
        self.table = np.column_stack([stop, events] if start is None else [start, stop, events])
        # Whole numbers that order the times, one stratum after another.
        times, ranks = np.unique(self.table[:, :-1], return_inverse=True)
        self._outset = strata * (len(times) + 1)
        keys = ranks.reshape(len(stop), -1).T + 1 + self._outset
        self._start, self._stop = self._outset if start is None else keys[0], keys[-1]
        self._order = np.argsort(self._stop, kind="stable")

    def risk_sets(self, rows: Array) -> RiskSets:
        """Those that these rows form among themselves."""
        rows = self._order.repeat(np.bincount(rows, minlength=len(self.stop))[self._order])
        stop, events = self._stop[rows], self.events[rows]
        failing = events.nonzero()[0]
        keys = stop[failing][np.diff(stop[failing], prepend=-1) > 0]
        first, end, outset = (
            keys.searchsorted(times, "right")
            for times in (self._start[rows], stop, self._outset[rows])
        )
        return RiskSets(rows, first, end - events, failing, first == outset)


class _Merges:
    """A tree under construction, on n rows."""

    def __init__(self, n: int) -> None:
        self.empty, self.size = n, n + 1
        self.parts: list[Array] = []

    def add(self, first: Array, second: Array) -> Array:
        self.parts.append(np.column_stack([first, second]))
        self.size += len(first)
        return np.arange(self.size - len(first), self.size)

    def join(self, first: Array, second: Array) -> Array:
        """Like `add`, with no merge where either is empty or the pair is that of the set before."""
        nodes = np.where(first == self.empty, second, first)
        both = (first != self.empty) & (second != self.empty)
        new = both & np.append(True, (first[1:] != first[:-1]) | (second[1:] != second[:-1]))
        nodes[both] = self.add(first[new], second[new])[np.cumsum(new)[both] - 1]
        return nodes

    def accumulate(self, rows: Array, groups: Array) -> Array:
        """For each row, the node that holds it and those before it in its run of equal `groups`."""
        nodes, later = rows.copy(), (groups[1:] == groups[:-1]).nonzero()[0] + 1
        nodes[later] = self.size + np.arange(len(later))
        self.add(nodes[later - 1], rows[later])
        return nodes

    def cover(self, rows: Array, first: Array, end: Array, count: int) -> Array:
        """For each of `count` sets, the node of the rows that have first <= set < end.

        Two rows' ranges must have the same `first`, or nothing in common.
        """
        order = np.argsort(-end, kind="stable")
        order = order[first[order] < end[order]]
        nodes, sets = self.accumulate(rows[order], first[order]), np.arange(count)
        last = np.searchsorted(-end[order], -sets) - 1
        covered = np.append(first[order], count)[last] <= sets
        return np.where(covered, np.append(nodes, self.empty)[last], self.empty)


def risk_tree(sets: RiskSets, weights: Array, copies: Array | None) -> tuple[RiskTree, Array]:
    """The tree, and its merges of tied events, whose saturated flows are left to fill in.

    Given how many `copies` there are of each row, ties follow Efron's rule, and else Breslow's.
    """
    merges, count = _Merges(len(weights)), sets.n_sets
    rest = _outliving(merges, sets)
    failing, times = sets.rows[sets.failing], sets.end[sets.failing]
    before = merges.size - merges.empty - 1
    events = merges.accumulate(failing, times)[np.diff(times, append=count) > 0]
    terms = (
        np.ones(count, int) if copies is None else np.bincount(times, copies[failing]).astype(int)
    )
    own = np.arange(count).repeat(terms)
    merges.add(rest[own], events[own])
    parts = np.concatenate(merges.parts).astype(np.uint32)
    counted, saturated = np.ones(len(parts)), np.zeros(parts.shape)
    counted[-len(own) :] = (terms.cumsum()[own] - np.arange(len(own))) / terms[own]
    saturated[-len(own) :, 1] = (np.bincount(times, weights[failing]) / terms)[own]
    return RiskTree(parts, counted, saturated, own), np.arange(before, len(parts) - len(own))


def _outliving(merges: _Merges, sets: RiskSets) -> Array:
    """For each set, the node of the rows that outlive it.

    Those at risk from the outset are one running sum. The range of a row that enters late is cut
    at the index in it that the highest power of two divides, and running sums go both ways from
    each such cut.
    """
    rows, first, end, _, early = sets
    count = sets.n_sets
    nodes, outset = (
        np.full(count, merges.empty),
        merges.cover(rows[early], first[early], end[early], count),
    )
    rows, first, end = (field[~early & (first < end)] for field in (rows, first, end))
    levels = np.frexp(first ^ (end - 1))[1]
    for level in np.unique(levels).tolist():
        some, bits = levels == level, max(level - 1, 0)
        cut = (end[some] - 1) >> bits << bits
        after = merges.cover(rows[some], cut, end[some], count)
        before = merges.cover(rows[some], count - cut, count - first[some], count)[::-1]
        nodes = merges.join(nodes, merges.join(after, before))
    return merges.join(nodes, outset)
