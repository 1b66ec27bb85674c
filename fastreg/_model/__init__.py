"""What is to be solved, and what comes back. Nothing here solves anything."""

from .families import FAMILIES, CurvedFamily, Family, FamilyName
from .likelihood import Likelihood
from .loss import Loss, Responses, SquaredError
from .problem import Grid, Penalty, Problem, Task, geometric
from .rows import FEW_FOLDS, Folds, Rows, Splits
from .solution import Coefs, Solution, WarmStart, concatenate
