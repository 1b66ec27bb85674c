"""What is to be solved, and what comes back. Nothing here solves anything."""

from .grid import Grid, geometric
from .loss import Loss, Responses, SquaredError
from .penalty import Penalty
from .problem import Problem, Task
from .rows import FEW_FOLDS, Folds, Rows, Splits
from .solution import Coefs, Solution, WarmStart, concatenate
