"""What is to be solved, and what comes back. Nothing here solves anything."""

from .families import FAMILIES, CurvedFamily, Family, FamilyName, Poisson
from .features import LEVEL, MISSING_LEVEL, NO_ENCODING, NUMBER, Categories, Encoding, FeatureGroups
from .layout import Layout
from .likelihood import Derivatives, Likelihood, RowLikelihood
from .loss import JointSquaredError, Loss, Responses, SquaredError
from .partial_likelihood import PartialLikelihood, Ties
from .problem import Grid, Penalty, Problem, Task, geometric
from .risk_sets import Lifetimes, RiskSets
from .rows import FEW_FOLDS, Folds, Rows, Splits
from .solution import PREDICTORS_AT_ONCE, Coefs, Refits, Solution, WarmStart, concatenate
