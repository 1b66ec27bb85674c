"""Stability selection: how often each column is among the first to enter on half of the rows."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ._cv import Certificates
from ._fitting import warn_unless_converged
from ._input import (
    integer,
    number,
    path_task,
    read_data,
    read_halves,
    read_penalty,
    read_relax,
)
from ._model import Task
from ._runtime import expect
from ._solvers.dispatch import Solver
from .results import Stability


def select_stably(X: Any, y: Any, options: Mapping[str, Any]) -> Stability:
    threshold = number("threshold", options["threshold"], 0.0, 1.0)
    if threshold <= 0.5:
        raise ValueError(f"threshold must be above 0.5 for the bound to hold, not {threshold:g}.")
    count = integer("n_subsamples", options["n_subsamples"], 2)
    read_relax(options["relax"])  # which changes no support
    problem, Y, (loss,) = read_data(X, y, options)
    if not (penalty := read_penalty(problem, options)).l1_ratio:
        raise ValueError("Ridge selects every column, so stability needs an l1_ratio above 0.")
    factor = np.ones(problem.width) if penalty.factor is None else penalty.factor[: problem.width]
    candidates = np.append((factor > 0) & (factor < np.inf), [False] * problem.ones).astype(bool)
    margin = (2 * threshold - 1) * int(np.count_nonzero(candidates))
    size = _size(options, margin)

    def tasks() -> Iterator[Task]:
        limit = {"max_nonzero": size - 1 + int(np.count_nonzero(factor == 0))}
        for rows in read_halves(
            count, options, Y[0] if loss.family.stratifies else None, problem.weights
        ):
            yield replace(
                path_task(problem, loss, penalty, None, {**options, **limit}, rows=rows),
                overshoots=True,
            )

    times, certificates = np.zeros(problem.width), []
    expect(count * integer("n_lams", options["n_lams"], 1))
    for models in Solver(problem).solve(tasks()):
        order = models.coefs.entry_order(models.scales)
        times[order[candidates[order]][:size]] += 1
        certificates.append(Certificates(models.gaps, models.n_iter))
    warn_unless_converged(problem, certificates)
    return Stability(times / count, threshold, size**2 / margin, size, count, problem.names)


def _size(options: Mapping[str, Any], margin: float) -> int:
    """How many columns each half selects. The bound is its square over `margin`."""
    allowed = number("false_positives", options["false_positives"], 0.0, strict=True)
    if not margin:
        raise ValueError(
            "No column is penalised, so there is nothing to select. Check penalty_factor."
        )
    if options["max_nonzero"] is not None:
        return integer("max_nonzero", options["max_nonzero"], 1)
    if not (size := int(math.sqrt(allowed * margin) * (1 + 1e-12))):  # 2 * 0.6 - 1 is under 0.2
        raise ValueError(
            "With so few columns, a half could select none. Raise threshold, or raise "
            f"false_positives to {1 / margin:.3g} or more."
        )
    return size
