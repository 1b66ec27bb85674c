"""The group penalty and its optimality conditions in plain NumPy, for any family's oracle."""

import numpy as np
from cox_oracle import CoxOracle
from likelihood_oracle import LikelihoodOracle


class Grouped:
    def __init__(self, X, y, feature_groups=None, joint=False, **options):
        super().__init__(X, y, **options)
        labels = np.arange(X.shape[1]) if feature_groups is None else feature_groups
        codes = np.unique(labels, return_inverse=True)[1]
        codes = np.append(codes, [codes.max() + 1] * self.ones).astype(int)
        self.l1 = self.l1 * np.sqrt(np.bincount(codes))[codes, None]
        outputs = np.arange(self.Y.shape[1])
        self.owners = codes[:, None] * len(outputs) + outputs * (not joint)
        self.shares = (self.norms_of(np.ones(self.owners.shape)) > 1) & (self.l1 > 0)

    def norms_of(self, values):
        """That of each coefficient's group."""
        return np.sqrt(np.bincount(self.owners.ravel(), values.ravel() ** 2))[self.owners]

    def penalty(self, W):
        norms = np.sqrt(np.bincount(self.owners.ravel(), (self.l1 * W).ravel() ** 2))
        return norms.sum() + np.sum(self.l2 * W**2) / 2

    def descents(self, W, slope, lam):
        with np.errstate(all="ignore"):
            norms = self.norms_of(self.l1 * W)
            lengths = self.norms_of(np.where(self.shares, slope / self.l1, 0))
            inside = np.abs(slope - lam * self.l1**2 * W / norms)
            outside = np.abs(slope) * np.fmax(1 - lam / lengths, 0)
        own = np.where(norms > 0, inside, outside)
        return np.where(self.shares, own, super().descents(W, slope, lam))


class GroupOracle(Grouped, LikelihoodOracle):
    pass


class CoxGroupOracle(Grouped, CoxOracle):
    pass


def oracle_for(X, y, family="gaussian", **options):
    return (CoxGroupOracle if family == "cox" else GroupOracle)(X, y, family=family, **options)


def assert_optimal(X, y, fits, limit=2e-9, **options):
    oracle = oracle_for(X, y, **options)
    for fit in fits:
        assert fit.converged, fit
        assert oracle.violation(fit) <= limit, (fit, oracle.violation(fit))
