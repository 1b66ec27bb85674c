"""The decorators for all compiled code, and a disk cache that cannot go stale."""

import contextlib
import gc
import hashlib
import importlib.resources
import os
import pickle
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps
from numba.extending import overload

from .._runtime import announce_compiling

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


class _LinkedOnly(JITCodeLibrary):
    """A helper's code, which is optimised and turned into machine code only inside its kernels.

    Numba would do both for the helper alone too, and again for each helper that calls it.
    """

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        linkages = {self._shared_module: "linkonce_odr", self._final_module: "available_externally"}
        for module, linkage in linkages.items():
            for function in module.functions:
                if not function.is_declaration and function.linkage.name != "internal":
                    function.linkage = linkage


class _HelperCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


HELPER_OPTIONS: Any = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _HelperCompiler}

_CONFIG: Any = numba.config
# As resources, the files are also found inside a zip archive.
_FILES = sorted(importlib.resources.files(__package__).iterdir(), key=lambda file: file.name)
# Numba's own key covers one file, but a kernel's machine code includes its callees'.
_BUILD = hashlib.sha256(
    f"{numba.__version__} {_CONFIG.BOUNDSCHECK}".encode()
    + b"".join(file.read_bytes() for file in _FILES if file.name.endswith((".py", ".pyc")))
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


class _Announcer(event.Listener):
    def on_start(self, event: Any) -> None:
        announce_compiling()

    def on_end(self, event: Any) -> None:
        pass


@contextlib.contextmanager
def _compiler() -> Iterator[None]:
    """Numba as the kernels need it. Its lock keeps other threads from saving these settings."""
    with global_compiler_lock, event.install_listener("numba:compile", _Announcer()):
        collecting, disabled = gc.isenabled(), _CONFIG.DISABLE_JIT
        try:
            gc.disable()  # collecting the compiler's objects would take a tenth of its time
            _CONFIG.DISABLE_JIT = 0  # kernels hand addresses to BLAS, so they cannot run as Python
            yield
        finally:
            _CONFIG.DISABLE_JIT = disabled
            if collecting:
                gc.enable()


@_compiler()
def _jit(function: Callable[..., Any], **options: Any) -> Any:
    return numba.njit(**options)(function)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls. It must return a scalar or nothing."""
    dispatcher = _jit(function, **_OPTIONS | options)
    dispatcher.compile = _compiler()(dispatcher.compile)
    with contextlib.suppress(RuntimeError, OSError):  # raised when no cache directory is writable
        cache: Any = FunctionCache(function)
        cache._impl.locator.ensure_cache_path()  # Numba does not try it for a zip archive
        cache._cache_file = _CheckedFiles(os.path.join(cache.cache_path, cache._impl.filename_base))
        dispatcher._cache = cache
    return dispatcher


def pruned_kernel(function: Callable[..., Any]) -> Any:
    """A kernel of which only one branch of `if argument is None` is compiled."""
    return kernel(function, no_rewrites=False)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels may call; it is cached as part of them."""
    return _jit(function, **HELPER_OPTIONS)


def pruned(function: Callable[..., Any]) -> Any:
    """A helper of which only one branch of `if argument is None` is compiled."""
    return _jit(function, **HELPER_OPTIONS | {"no_rewrites": False})


def inlined(function: Callable[..., Any]) -> Any:
    """A helper so short that a call would cost as much as its work."""
    return _jit(function, forceinline=True, **HELPER_OPTIONS)


def exposed(compiled: Any) -> Any:
    """A helper as a kernel. Only the programs that call it pay to compile its wrapper."""
    return kernel(compiled.py_func, no_rewrites=compiled.targetoptions["no_rewrites"])


def by_class(helpers: dict[type, Any]) -> Any:
    """Whichever helper goes with the class of a call's first argument. Only it is compiled."""

    def chosen(*arguments: Any) -> Any:
        raise TypeError("Only kernels may call a helper.")

    register = overload(chosen, jit_options=HELPER_OPTIONS, strict=False)
    register(lambda first, *_: helpers[first.instance_class].py_func)
    return chosen
