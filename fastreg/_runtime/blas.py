"""Caps on the threads of NumPy's and SciPy's BLAS.

MKL, and OpenBLAS built with OpenMP, keep a limit for each thread. The others keep one for the
process, which overlapping calls must share.
"""

import functools
import os
import sys
import threading
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController


class _Libraries(NamedTuple):
    shared: list[Any]
    per_thread: list[Any]
    no_limit: Any


def _is_per_thread(library: Any) -> bool:
    name = library.internal_api
    return name == "mkl" or (name == "openblas" and library.threading_layer == "openmp")


@functools.cache
def _libraries() -> _Libraries:
    blas = ThreadpoolController().select(user_api="blas")
    return _Libraries(
        [library for library in blas.lib_controllers if not _is_per_thread(library)],
        [library for library in blas.lib_controllers if _is_per_thread(library)],
        blas.select(user_api=[]).limit(),
    )


class _Caps:
    """Holds libraries to the least cap that any owner wants, and restores them after the last."""

    def __init__(self) -> None:
        self.wanted: dict[object, int] = {}
        self._originals: dict[Any, int] = {}  # only of the libraries that are lowered now

    def update(self, libraries: list[Any], owner: object, threads: int | None) -> None:
        if threads is None:
            self.wanted.pop(owner, None)
        else:
            self.wanted[owner] = threads
        for library in libraries:
            current = library.num_threads or 1
            original = self._originals.setdefault(library, current)
            if (cap := min([original, *self.wanted.values()])) != current:
                library.set_num_threads(cap)  # ignored while another thread owns OpenBLAS
                current = library.num_threads
            if current == original:
                del self._originals[library]


class _ThreadCaps(_Caps, threading.local):
    pass


_process_caps, _thread_caps, _lock = _Caps(), _ThreadCaps(), threading.RLock()


def limit_blas(owner: object, threads: int | None) -> None:
    """Replace this owner's cap on the BLAS that this thread calls, or with None withdraw it."""
    libraries = _libraries()
    _thread_caps.update(libraries.per_thread, owner, threads)
    # A thread that sets OpenBLAS's limit owns it until that thread leaves its outermost `limit`
    # block. This block limits nothing, and so only gives the ownership back.
    with _lock, libraries.no_limit:
        _process_caps.update(libraries.shared, owner, threads)


def limit_worker_blas() -> None:
    """Hold this thread's own limit at one until the thread ends."""
    _thread_caps.update(_libraries().per_thread, None, 1)


def _release_in_child() -> None:
    _lock.release()
    if _process_caps.wanted:  # they belong to threads that the child does not have
        _process_caps.wanted.clear()
        limit_blas(None, None)


if sys.platform != "win32":
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_release_in_child
    )
