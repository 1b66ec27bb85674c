"""A cap on the threads of NumPy's and SciPy's BLAS."""

import functools
import os
import sys
import threading
from typing import Any

from threadpoolctl import ThreadpoolController


@functools.cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasLimit:
    """One process-wide cap on BLAS threads, so that overlapping calls restore the original."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: dict[object, int] = {}
        self._original: list[int] = []
        self._applied: int | None = None
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._requests.clear()  # they belong to threads that the child does not have
        self._apply()

    def _apply(self) -> None:
        cap = min(self._requests.values(), default=None)
        if cap != self._applied:
            if self._applied is None:
                self._original = [library.num_threads or 1 for library in _blas_libraries()]
            self._applied = cap or self._applied  # if interrupted below, the next call finishes
            for library, original in zip(_blas_libraries(), self._original, strict=True):
                library.set_num_threads(min(original, cap or original))
            self._applied = cap

    def request(self, owner: object, threads: int | None) -> None:
        """Replace this owner's cap, or with None withdraw it."""
        with self._lock:
            if threads is None:
                self._requests.pop(owner, None)
            else:
                self._requests[owner] = threads
            self._apply()


blas_limit = _BlasLimit()
