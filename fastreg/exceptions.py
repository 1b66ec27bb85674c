"""The warnings that fastreg gives, and the one error that it catches itself."""

import contextlib
import os
import sys
import warnings


class ConvergenceWarning(UserWarning):
    """A model's duality gap is above `tol`."""


class GridEdgeWarning(UserWarning):
    """The held-out error is still falling at an end of a grid that the caller fixed."""


class NoOptimumWarning(UserWarning):
    """Some relaxed models were left out, because their refits have no finite optimum."""


class _NoOptimum(ValueError):
    """Unpenalised columns separate the outcomes. `cause` says which, and what they separate."""

    cause = ""


def _warn(message: str, category: type[Warning]) -> None:
    """Warn at the first caller outside this package and its `running` decorator."""
    frame, level, ours = sys._getframe(), 1, os.path.dirname(__file__) + os.sep
    while frame.f_back and frame.f_code.co_filename.startswith((ours, contextlib.__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
