"""A task reduced to the arrays that the path driver works with."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._designs.base import Design
from .._problem import Penalty, Problem, Task
from .._types import Array
from .._values import reject_columns


class Columns(NamedTuple):
    """Weighted statistics of X. The mean is kept in two parts, whose sum would lose digits."""

    origin: Array
    offset: Array
    mean: Array
    penalty: Penalty
    gradient: Array  # at zero coefficients


class Target(NamedTuple):
    task: Task
    root: Array
    y: Array  # weighted and centred
    centered: bool
    columns: Columns
    gram: Array = np.empty((0, 0))  # of the weighted, centred columns, where it is known already


def measure(problem: Problem, tasks: Sequence[Task]) -> list[Target]:
    """Prepare all tasks in one pass over X, which also finds any value that is not finite."""
    design: Design = problem.design
    responses = [problem.center(task.y, task.rows)[1] for task in tasks]
    weights = np.array([task.rows.weights for task in tasks])
    weighted = weights * np.array(responses)
    targets = []
    for task, y, total, (origin, offset, square, product) in zip(
        tasks, responses, weighted.sum(axis=1), design.moments(weights, weighted), strict=True
    ):
        reject_columns(design, square, problem.names)
        mean = origin + offset
        penalty = problem.penalty(mean, np.maximum(square - offset * offset, 0.0))
        if not problem.centered:
            product += origin * total
            origin = offset = mean = np.zeros(len(mean))
        root = task.rows.root
        columns = Columns(origin, offset, mean, penalty, product)
        targets.append(Target(task, root, root * y, problem.centered, columns))
    return targets
