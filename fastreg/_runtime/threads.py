"""Threads, BLAS limits, progress and interruption for the length of one public call."""

import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from queue import SimpleQueue
from typing import Any

lazy from tqdm.auto import tqdm
lazy from tqdm.std import TqdmDefaultWriteLock

from .blas import limit_blas, limit_worker_blas
from .limits import core_limits

# Multiply-adds below which handing work to another thread costs more than it saves, and below
# which an item of it is mostly Python, so that the threads would only take turns.
PARALLEL_WORK, ITEM_WORK = 3e6, 1e6
# Multiply-adds in one piece of a long pass; Ctrl-C is seen between pieces.
PIECE_WORK = 4e8
# A matrix must be this large for BLAS threads to gain more than their spinning then costs.
THREADED_SIDE = 1100
PROGRESS_DELAY = 2.0
_NOTHING = nullcontext()


def default_threads() -> int:
    """The cores that this process may use, capped by OMP_NUM_THREADS (which joblib sets)."""
    cores = min([os.process_cpu_count() or 1, *core_limits()])
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(requested)) if requested.isdecimal() and int(requested) else cores


def _is_watched() -> bool:
    """Whether stderr goes to a notebook or a terminal."""
    return "ipykernel" in sys.modules or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


class _Call:
    def __init__(self, threads: int | None, progress: bool | None) -> None:
        self._asked, self.progress = threads, progress
        self.cancelled, self.blas_threads = False, 1
        self.began = time.monotonic()
        self.total = self.done = 0
        self.lock = threading.Lock()
        self.bar: Any = None

    @cached_property
    def threads(self) -> int:
        return self._asked or default_threads()

    @cached_property
    def pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.threads - 1, "fastreg", _join, (self,))

    def close(self) -> None:
        self.cancelled = True
        if "pool" in vars(self):
            self.pool.shutdown(cancel_futures=True)
        if self.bar is not None:
            self.bar.close()

    def show_progress(self) -> None:
        if self.bar is None:
            # Start no monitor thread, and make no process lock: that fixes the start method.
            quiet: Any = type("tqdm", (tqdm,), {"monitor_interval": 0})
            quiet.set_lock(TqdmDefaultWriteLock.th_lock)
            self.bar = quiet(desc="fastreg", unit=" models", total=self.total, leave=False)
        self.bar.total = max(self.total, self.done)
        self.bar.update(self.done - self.bar.n)


class _Local(threading.local):
    call: _Call | None = None
    shared = False  # inside `parallel_map`, where further work stays on this thread


_local = _Local()


def _join(call: _Call) -> None:
    _local.call, _local.shared = call, True
    limit_worker_blas()


@contextmanager
def running(n_threads: int | None = None, progress: bool | None = False) -> Iterator[None]:
    """Give the enclosed work its threads and progress bar, and leave nothing of either behind."""
    outer, call = (_local.call, _local.shared), _Call(n_threads, progress)
    try:
        limit_blas(call, 1)
        _local.call, _local.shared = call, False
        yield
    finally:
        _local.call, _local.shared = outer
        try:
            call.close()
        finally:
            limit_blas(call, None)


def thread_count() -> int:
    return 1 if _local.call is None or _local.shared else _local.call.threads


@contextmanager
def blas_threads(threads: int) -> Iterator[None]:
    """BLAS has one thread by default: between calls its others spin, on cores that ours need."""
    call = _local.call
    if call is None or _local.shared or threads == call.blas_threads:
        yield
        return
    outer, call.blas_threads = call.blas_threads, threads
    try:
        limit_blas(call, threads)
        yield
    finally:
        call.blas_threads = outer
        limit_blas(call, outer)


def factoring(side: int) -> AbstractContextManager[None]:
    """Lend BLAS the threads for work on a matrix of this side, if that is large enough to gain."""
    return blas_threads(thread_count()) if side > THREADED_SIDE else _NOTHING


def expect(models: int) -> None:
    """Add to the length of the progress bar."""
    if (call := _local.call) is not None:
        with call.lock:
            call.total += models


@functools.cache  # so that it speaks once
def announce_compiling() -> None:
    if _is_watched():
        notice = "fastreg: compiling, which takes about ten seconds. Later calls reuse the code."
        print(notice, file=sys.stderr, flush=True)


def checkpoint(models: int = 0) -> None:
    """Report finished models, and stop here if the call was interrupted on another thread."""
    call = _local.call
    if call is None:
        return
    if call.cancelled:
        raise CancelledError
    if call.progress is not False:
        with call.lock:
            call.done += models
            if call.progress or (time.monotonic() - call.began > PROGRESS_DELAY and _is_watched()):
                call.show_progress()


def parallel_map[In, Out](
    function: Callable[[In], Out], items: Sequence[In], work: float
) -> list[Out]:
    """Apply `function` to each item, on all threads if their `work` in multiply-adds is enough."""
    call = _local.call
    enough = work >= max(PARALLEL_WORK, ITEM_WORK * len(items))
    if call is None or len(items) < 2 or not enough or thread_count() < 2:
        return list(map(function, items))
    threads = min(thread_count(), len(items))
    results: list[Any] = [None] * len(items)
    waiting: SimpleQueue[int | None] = SimpleQueue()
    for entry in (*range(len(items)), *[None] * threads):  # each thread stops at a None
        waiting.put(entry)

    def serve() -> None:
        while (index := waiting.get()) is not None:
            checkpoint()
            results[index] = function(items[index])

    with blas_threads(1):
        others = [call.pool.submit(serve) for _ in range(threads - 1)]
        try:
            _local.shared = True
            serve()
        finally:
            _local.shared = False
        for other in others:
            if not other.cancel():
                other.result()
    return results


def split(length: int, pieces: int) -> list[slice]:
    """Cut range(length) into nearly equal slices, none of them empty."""
    pieces = min(max(pieces, 1), length)
    if pieces == 1:
        return [slice(0, length)]
    return [slice(length * k // pieces, length * (k + 1) // pieces) for k in range(pieces)]


def parallel_ranges(function: Callable[[int, int], object], length: int, work: float) -> None:
    """Cover range(length) with calls of `function(start, stop)`."""
    if work < PARALLEL_WORK:
        function(0, length)
        return

    def run(piece: slice) -> None:
        checkpoint()
        function(piece.start, piece.stop)

    threads = thread_count()
    parallel_map(run, split(length, threads * (1 + int(work / PIECE_WORK / threads))), work)
