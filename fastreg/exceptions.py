"""The warnings that fastreg gives."""

import contextlib
import os
import sys
import warnings


class ConvergenceWarning(UserWarning):
    """A model's duality gap is above `tol`."""


class GridEdgeWarning(UserWarning):
    """The held-out error is still falling at an end of a grid that the caller fixed."""


def _warn(message: str, category: type[Warning]) -> None:
    """Warn at the first caller outside this package and its `running` decorator."""
    frame, level, ours = sys._getframe(), 1, os.path.dirname(__file__) + os.sep
    while frame.f_back and frame.f_code.co_filename.startswith((ours, contextlib.__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
