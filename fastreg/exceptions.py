"""The warnings that fastreg gives."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class ConvergenceWarning(UserWarning):
    """A model's duality gap is above `tol`."""


class GridEdgeWarning(UserWarning):
    """The held-out error is still falling at an end of a grid that the caller fixed."""


_subclass: ContextVar[type[Warning]] = ContextVar("subclass", default=Warning)


@contextmanager
def _warning_as(subclass: type[Warning]) -> Iterator[None]:
    """Give this warning in place of its bases, which need not know the library it comes from."""
    token = _subclass.set(subclass)
    try:
        yield
    finally:
        _subclass.reset(token)


def _warn(message: str, category: type[Warning]) -> None:
    """Warn at the first caller outside this package."""
    if issubclass(_subclass.get(), category):
        category = _subclass.get()
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
