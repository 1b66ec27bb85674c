"""Cox's model from explicit risk sets, in plain NumPy, with no code of fastreg's."""

import numpy as np
from likelihood_oracle import LikelihoodOracle, draw_signal


def draw_survival(X, seed=0, strength=1.0, times=None, late=0.0):
    """(stop, event), or with a share of `late` entries (start, stop, event).

    `times` rounds the times to so many distinct values.
    """
    rng, n = np.random.default_rng(seed), X.shape[0]
    log_death = np.log(rng.exponential(size=n)) - draw_signal(X, rng, 1, strength)[:, 0]
    log_censoring = np.log(rng.exponential(2, n))
    stop, event = np.exp(np.minimum(log_death, log_censoring)), log_death < log_censoring
    if times:
        stop = np.ceil((stop.argsort().argsort() + 1) * times / n)
    if not late:
        return stop, event
    start = stop * rng.random(n) * (rng.random(n) < late)
    return np.floor(start) if times else start, stop, event


def risk_sets(y, strata=None):
    """For each stratum and event time: those two, who is at risk, and who has an event."""
    start, stop, event = (-np.inf, *y) if len(y) == 2 else y
    strata = np.zeros(len(stop)) if strata is None else np.asarray(strata)
    for stratum in np.unique(strata):
        own = strata == stratum
        for time in np.unique(stop[own & (event == 1)]):
            at_risk = own & (start < time) & (time <= stop)
            yield stratum, time, at_risk, at_risk & (stop == time) & (event == 1)


def partial_likelihood(y, eta, weights, strata=None, ties="efron"):
    """The loss, each row's events less those expected, and each risk set's log hazard."""
    loss, residuals, log_hazards = 0.0, weights * y[-1], []
    for _, _, at_risk, failing in risk_sets(y, strata):
        top, total = eta[at_risk].max(), weights[failing].sum()
        risks = weights[at_risk] * np.exp(eta[at_risk] - top)
        count = failing.sum() if ties == "efron" else 1
        kept = 1 - np.arange(count) / count
        counted = np.where(failing[at_risk], kept[:, None], 1) * risks
        sums = counted.sum(axis=1)
        loss += total * np.log(sums / (kept * total)).mean()
        loss -= weights[failing] @ (eta[failing] - top)
        residuals[at_risk] -= total * (counted / sums[:, None]).mean(axis=0)
        log_hazards.append(np.log(total * np.mean(1 / sums)) - top)
    return loss, residuals, np.array(log_hazards)


def harrell(y, links, weights, strata=None):
    right = pairs = 0.0
    for _, _, at_risk, failing in risk_sets(y, strata):
        others = at_risk & ~failing
        both = np.outer(weights[failing], weights[others])
        right += np.sum(both * (np.sign(links[failing, None] - links[others]) + 1) / 2)
        pairs += both.sum()
    return right / pairs


class CoxOracle(LikelihoodOracle):
    def __init__(self, X, y, strata=None, ties="efron", **options):
        super().__init__(X, y[-1], **options | {"family": "cox", "fit_intercept": True})
        weights = options.get("sample_weight")
        live = np.ones(len(y[0]), bool) if weights is None else np.asarray(weights) > 0
        self.y, self.ties = tuple(np.asarray(column, float)[live] for column in y), ties
        self.strata = None if strata is None else np.asarray(strata)[live]

    def unpack(self, fit):
        assert fit.intercept == 0
        return fit.coef[:, None], np.zeros(1)

    def residuals_and_losses(self, W, b):
        eta = (self.X @ W + self.offset)[:, 0]
        loss, residuals, _ = partial_likelihood(self.y, eta, self.v, self.strata, self.ties)
        return (residuals / self.v)[:, None], np.full(len(eta), loss)


def assert_optimal(X, y, fits, limit=2e-9, **options):
    oracle = CoxOracle(X, y, **options)
    for fit in fits:
        assert fit.converged, fit
        assert oracle.violation(fit) <= limit, (fit, oracle.violation(fit))
