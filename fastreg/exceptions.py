"""The warnings that fastreg gives."""

import os
import sys
import warnings


class ConvergenceWarning(UserWarning):
    """A model's duality gap is above `tol`."""


class GridEdgeWarning(UserWarning):
    """The held-out error is still falling at an end of a grid that the caller fixed."""


def _warn(message: str, category: type[Warning]) -> None:
    """Warn at the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
