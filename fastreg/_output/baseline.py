"""What a Cox model keeps of its training data, and the survival curves that follow from it."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from .._model import Layout, PartialLikelihood, Problem, Solution, Ties
from .._runtime import Array, Selection, require_memory


@dataclass(frozen=True, eq=False)
class BaselineHazard:
    """Each model's hazard at a link of zero. There is a step for each stratum and event time."""

    ties: Ties
    means: Annotated[Array, Layout(np.float64, "features")]
    strata: Annotated[Array, Layout(np.generic, "strata")] | None
    step_strata: Annotated[Array, Layout(np.integer, "steps")]  # places among `strata`
    step_times: Annotated[Array, Layout(np.float64, "steps")]
    log_hazards: Annotated[Array, Layout(np.float64, "models steps")]

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    @classmethod
    def of(cls, problem: Problem, loss: PartialLikelihood, models: Solution) -> BaselineHazard:
        design, weights, lifetimes = problem.design, loss.rows.weights[None], loss.lifetimes
        events = loss.risk_sets(loss.rows).leaders
        size = 2 * len(models.lams) * len(events)
        require_memory(size, f"Baseline hazards at {len(events):,} times", "Use fewer lams.")
        means = design.moments(weights, weights)[0, :2].sum(axis=0)
        center = design.center_near(means)
        centered = replace(models, center=center, intercepts=models.coefs.dot(center - means))
        log_hazards = loss.evaluate(loss.rows, design, centered, True).log_hazards
        steps = lifetimes.strata[events], lifetimes.stop[events]
        return cls(loss.ties, means, lifetimes.labels, *steps, log_hazards)

    def of_models(self, which: Selection | list[int]) -> BaselineHazard:
        return replace(self, log_hazards=self.log_hazards[which])

    def survival(self, links: Array, strata: Array, times: Array) -> Array:
        """The first model's exp(-H), for each row and time."""
        size = 2 * len(links) * len(times)
        require_memory(size, f"{len(links):,} curves at {len(times):,} times", "Pass fewer times.")
        logs, order = np.empty((len(links), len(times))), np.argsort(strata, kind="stable")
        for rows in np.split(order, np.diff(strata[order]).nonzero()[0] + 1):
            own = slice(*self.step_strata.searchsorted(strata[rows[0]] + np.arange(2)))
            cumulative = np.logaddexp.accumulate(np.append(-np.inf, self.log_hazards[0, own]))
            logs[rows] = cumulative[self.step_times[own].searchsorted(times, "right")]
        logs += links[:, None]
        np.exp(np.minimum(logs, 700.0, out=logs), out=logs)
        return np.exp(np.negative(logs, out=logs), out=logs)

    def _is_consistent(self) -> bool:
        count, strata = 1 if self.strata is None else len(self.strata), self.step_strata
        rising = np.lexsort((self.step_times, strata)) == np.arange(len(strata))
        return bool(rising.all() and ((strata >= 0) & (strata < count)).all())
