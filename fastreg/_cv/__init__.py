"""Cross-validation: it hands the solver a task for each fold, and scores their predictions."""

from .held_out import Certificates, HeldOut, Trial
from .metrics import SCORES, Metric, likeliest
from .search import Search, run_searches
