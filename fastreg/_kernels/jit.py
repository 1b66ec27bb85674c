"""The decorators for all compiled code, and a disk cache that cannot go stale."""

import contextlib
import gc
import hashlib
import os
import pickle
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    # Enough to vectorise sums; full fastmath would optimise NaN and infinity away.
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
    "no_rewrites": True,  # they serve array expressions, which kernels do not have
    # Kernels own no memory, so reference counts would only cost time, at compilation too.
    "_nrt": False,
}
_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}

# Numba's own key covers one file, but a kernel's machine code includes its callees'.
_BUILD = hashlib.sha256(
    f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode()  # type: ignore[attr-defined]
    + b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
).digest()


class _CheckedFiles:
    """One file for each signature, sealed with a hash of its content and of the build.

    Having no shared index, processes that start together cannot mix up their entries.
    A stale or damaged file fails the seal and is compiled again.
    """

    def __init__(self, stem: str) -> None:
        self._stem = stem

    def _file(self, key: object) -> Path:
        return Path(f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc")

    def load(self, key: tuple) -> object:
        with contextlib.suppress(OSError):
            content = self._file(key[:2]).read_bytes()
            seal, payload = content[:32], content[32:]
            if seal == hashlib.sha256(_BUILD + payload).digest():
                return pickle.loads(payload)
        return None

    def save(self, key: tuple, compiled: object) -> None:
        payload = dumps(compiled)
        draft = Path(f"{self._stem}.{uuid.uuid4().hex[:16]}.tmp")
        with contextlib.suppress(OSError):  # a full disk costs only the next start-up
            draft.write_bytes(hashlib.sha256(_BUILD + payload).digest() + payload)
            os.replace(draft, self._file(key[:2]))


def _without_collector(compile_signature: Callable[..., Any]) -> Callable[..., Any]:
    """The compiler makes millions of objects, and collecting them takes a tenth of its time."""

    def compile_quickly(signature: Any) -> Any:
        collecting = gc.isenabled()
        gc.disable()
        try:
            return compile_signature(signature)
        finally:
            if collecting:
                gc.enable()

    return compile_quickly


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls. It must return a scalar or nothing."""
    dispatcher: Any = numba.njit(**_OPTIONS | options)(function)
    dispatcher.compile = _without_collector(dispatcher.compile)
    with contextlib.suppress(RuntimeError):  # raised when no cache directory is writable
        cache: Any = FunctionCache(function)
        cache._cache_file = _CheckedFiles(os.path.join(cache.cache_path, cache._impl.filename_base))
        dispatcher._cache = cache
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels may call; it is cached as part of them."""
    return numba.njit(**_HELPER_OPTIONS)(function)


def pruned(function: Callable[..., Any]) -> Any:
    """A helper of which only one branch of `if argument is None` is compiled."""
    options: dict[str, Any] = _HELPER_OPTIONS | {"no_rewrites": False}
    return numba.njit(**options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper so short that a call would cost as much as its work."""
    return numba.njit(forceinline=True, **_HELPER_OPTIONS)(function)


def spliced(function: Callable[..., Any]) -> Any:
    """A helper with one caller, compiled as part of it. Apart, both would be optimised twice."""
    return numba.njit(inline="always", **_HELPER_OPTIONS)(function)


def exposed(compiled: Any) -> Any:
    """A helper as a kernel. Only the programs that call it pay to compile its wrapper."""
    return kernel(compiled.py_func, no_rewrites=compiled.targetoptions["no_rewrites"])
