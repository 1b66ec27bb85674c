"""Living in someone else's process: threads, forks, Ctrl-C, the compile cache and memory limits."""

import gc
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from problems import ROOT, gaussian, text
from threadpoolctl import threadpool_info, threadpool_limits

import fastreg
from fastreg._runtime import blas as blas_limits
from fastreg._runtime import limits as cgroups
from fastreg._runtime.limits import memory_limit
from fastreg._runtime.threads import default_threads, parallel_map, running

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux signals and limits")


def errors(seed):
    return fastreg.cv(*gaussian(60, 40_000, seed), n_lams=10, folds=3).mean_error


def python(program, cwd=ROOT, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", program],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        text=True,
    )


def output(process):
    printed = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    return printed.strip()


def blas():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def process_state():
    return blas(), threading.enumerate(), list(warnings.filters), np.random.get_state()[1].tolist()


def test_threads_agree_and_leave_nothing_behind():
    expected = [errors(seed) for seed in range(4)]
    before = process_state()
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(errors, range(4))), expected, rtol=1e-9)
    fastreg.path(*gaussian(30, 50), progress=True)
    assert process_state() == before


@pytest.fixture
def elsewhere():
    """Runs a function on a second thread, which stays alive."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


@pytest.fixture
def shared_blas():
    """Three threads, in a setting that no thread owns."""
    if blas_limits._libraries().per_thread or not blas():
        pytest.skip("needs a BLAS with one limit for the process")
    with ThreadPoolExecutor(1) as pool:
        limits = pool.submit(threadpool_limits, 3, "blas").result()
    yield
    with limits:
        pass


def test_overlapping_calls_restore_blas(shared_blas, elsewhere):
    second = running()
    with running():
        elsewhere(second.__enter__)
    assert blas() == {1}
    elsewhere(second.__exit__, None, None, None)
    assert blas() == {3}


def limited_to_two():
    with threadpool_limits(2, "blas"):
        return blas()


def test_the_users_blas_limits_work_after_a_call(shared_blas, elsewhere):
    fastreg.fit(*gaussian(30, 50), 0.1)
    assert elsewhere(limited_to_two) == {2} and blas() == {3}
    with threadpool_limits(2, "blas"):
        fastreg.fit(*gaussian(30, 50), 0.1)
        assert blas() == {2}


def test_a_users_blas_limit_that_ends_during_a_call_stays_ended(shared_blas, elsewhere):
    call = running()
    with threadpool_limits(1, "blas"):
        elsewhere(call.__enter__)
    elsewhere(call.__exit__, None, None, None)
    assert blas() == {3}


@linux
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_during_a_call_gets_its_blas_back(shared_blas, elsewhere):
    elsewhere((call := running()).__enter__)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        in_child = pool.apply_async(blas).get(60)
    elsewhere(call.__exit__, None, None, None)
    assert in_child == {3}


class PerThreadBlas(threading.local):
    threading_layer, num_threads = "openmp", 8

    def __init__(self, name):
        self.internal_api = name

    def set_num_threads(self, threads):
        self.num_threads = threads


@pytest.mark.parametrize("name", ["mkl", "openblas"])
def test_each_thread_caps_a_per_thread_blas(name, monkeypatch, elsewhere):
    library, together, real = PerThreadBlas(name), threading.Barrier(3), blas_limits._libraries()
    nothing = SimpleNamespace(limit=lambda: real.no_limit)
    found = SimpleNamespace(lib_controllers=[library], select=lambda user_api: nothing)
    monkeypatch.setattr(blas_limits.ThreadpoolController, "select", lambda *_, **__: found)
    monkeypatch.setattr(blas_limits, "_libraries", blas_limits._libraries.__wrapped__)

    def limit(_):
        together.wait(60)
        return library.num_threads

    def call():
        with running(3):
            with fastreg._runtime.threads.blas_threads(2):
                lent = library.num_threads
            return lent, parallel_map(limit, range(3), np.inf), library.num_threads

    with running():
        assert elsewhere(call) == (2, [1, 1, 1], 1) and library.num_threads == 1
        assert elsewhere(lambda: library.num_threads) == 8
    assert library.num_threads == 8


def test_threads_take_each_item_once():
    taken = []
    with running(8):
        results = parallel_map(lambda item: taken.append(item) or -item, range(5000), np.inf)
    assert sorted(taken) == list(range(5000)) and results == [-item for item in range(5000)]


def test_progress_leaves_the_start_method_open():
    program = """
import multiprocessing, fastreg
fastreg._runtime.threads.PROGRESS_DELAY = 0.0
for progress in (None, True):
    fastreg.path([[1.0], [2.0]], [1.0, 3.0], progress=progress)
    print(multiprocessing.get_start_method(allow_none=True))
"""
    assert output(python(program)).split() == ["None", "None"]


@linux
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_child_processes(method):
    expected = errors(0)
    with multiprocessing.get_context(method).Pool(1) as pool:
        np.testing.assert_allclose(pool.apply_async(errors, (0,)).get(120), expected, rtol=1e-9)


def test_joblib_workers_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    X, y = gaussian(30, 50)
    jobs = [joblib.delayed(default_threads)(), joblib.delayed(fastreg.fit)(X, y, 0.1)]
    threads, fit = joblib.Parallel(2)(jobs)
    joblib.externals.loky.get_reusable_executor().shutdown()
    assert threads == max(joblib.cpu_count() // 2, 1)
    np.testing.assert_allclose(fit.coef, fastreg.fit(X, y, 0.1).coef)


@linux
@pytest.mark.parametrize("kind", ["path", "cv", "sparse", "ridge"])
def test_ctrl_c(kind, monkeypatch):
    """The signal comes from a busy worker, and no thread may pass a checkpoint after it."""
    X, y = text(2000, 10_000) if kind == "sparse" else gaussian(200, 5000)
    settings = {"l1_ratio": 0, "folds": "loo"} if kind == "ridge" else {"lam_min_ratio": 1e-3}
    before, sent, late = process_state(), threading.Event(), []

    def passed_checkpoint(call):
        if sent.is_set():
            late.append(threading.current_thread().name)
        elif call.done and threading.current_thread() is not threading.main_thread():
            sent.set()
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            deadline = time.monotonic() + 30  # only so that a failure ends
            while not call.cancelled and time.monotonic() < deadline:
                time.sleep(0.001)

    monkeypatch.setattr(fastreg._runtime.threads._Call, "show_progress", passed_checkpoint)
    monkeypatch.setattr(fastreg._runtime.threads, "PIECE_WORK", 1e5)  # so that much is left to do
    monkeypatch.setattr(fastreg._runtime.threads, "PARALLEL_WORK", 0)
    monkeypatch.setattr(fastreg._runtime.threads, "ITEM_WORK", 0)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            solve = fastreg.path if kind == "path" else fastreg.cv
            solve(X, y, standardize=True, n_threads=2, progress=True, **settings)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not late
    assert process_state() == before and fastreg.fit(*gaussian(30, 50), 0.1).converged


# A ridge fit compiles few kernels, so these tests are quick. It prints what it compiled.
RIDGE = """
import numpy as np, fastreg
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    fit = fastreg.fit(np.eye(2, 3).astype({dtype!r}), [1, 0], 0.5, l1_ratio=0)
assert np.allclose(fit.coef, [0.25, -0.25, 0])
print("compiled" if recorder.buffer else "cached")
"""


def test_eight_cold_starts_then_damage(tmp_path):
    dtypes = ["f8", "f4", "i1", "i4"]

    def run(kinds):
        started = [python(RIDGE.format(dtype=dtype), NUMBA_CACHE_DIR=tmp_path) for dtype in kinds]
        return {output(process) for process in started}

    assert "compiled" in run(2 * dtypes) and run(dtypes) == {"cached"}
    for k, file in enumerate(tmp_path.rglob("*.nbc")):
        content = file.read_bytes()
        file.write_bytes(content[:100] if k % 2 else content[:2000] + bytes(64) + content[2064:])
    assert run(["f8"]) == {"compiled"} and run(["f8"]) == {"cached"}


def test_a_second_process_compiles_nothing():
    fastreg.path(*gaussian(50, 2000))
    program = RIDGE.format(dtype="f8").replace(
        "fit = fastreg.fit(np.eye(2, 3).astype('f8'), [1, 0], 0.5, l1_ratio=0)",
        "X = np.random.rand(50, 2000); fastreg.path(X, X[:, 0] + X[:, 1])",
    )
    assert output(python(program.replace("assert", "# assert"))) == "cached"


@pytest.fixture
def install(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(ROOT / "fastreg", tmp_path / "fastreg", ignore=ignore)


def test_editing_any_kernel_file_invalidates_the_cache(install):
    def run():
        return output(python(RIDGE.format(dtype="f8"), install.parent))

    assert [run(), run()] == ["compiled", "cached"]
    with open(install / "_kernels" / "gram.py", "a") as file:
        file.write("# edited\n")
    assert run() == "compiled"


def test_a_zipped_package_sees_edits_too(install, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")

    def run(cache=home):
        archive = shutil.make_archive(home / "package", "zip", install.parent)
        places = {"PYTHONPATH": archive, "HOME": cache, "XDG_CACHE_HOME": cache}
        program = RIDGE.format(dtype="f8") + "assert 'package.zip' in fastreg.__file__"
        return output(python(program, home, **places))

    assert [run(), run()] == ["compiled", "cached"]
    with open(install / "_kernels" / "gram.py", "a") as file:
        file.write("# edited\n")
    assert run() == "compiled"
    assert run(cache=home / "package.zip") == "compiled"  # a file, so no cache can be written


def test_disabling_the_jit_affects_only_the_users_code(tmp_path):
    program = RIDGE.format(dtype="f8") + "import numba; print(type(numba.njit(lambda: 0)).__name__)"
    printed = output(python(program, NUMBA_DISABLE_JIT=1, NUMBA_CACHE_DIR=tmp_path))
    assert printed.split() == ["compiled", "function"]


@pytest.mark.parametrize(
    ("watcher", "notices"),
    [("sys.stderr.isatty = lambda: True", 1), ("sys.modules['ipykernel'] = sys", 1), ("", 0)],
)
def test_compiling_is_announced_once_to_a_watcher(watcher, notices, tmp_path):
    program = f"import sys; sys.stderr = sys.stdout; {watcher}" + RIDGE.format(dtype="f8")
    for expected in (notices, 0):
        printed = output(python(program, NUMBA_CACHE_DIR=tmp_path))
        assert printed.count("fastreg: compiling") == expected


def test_no_writable_cache(install):
    # Permissions do not stop root, but a file in a directory's place stops everyone.
    blocked = install / "_kernels" / "__pycache__"
    blocked.touch()
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), blocked)
    assert output(python(RIDGE.format(dtype="f8"), install.parent, **places)) == "compiled"
    assert not list(install.parent.rglob("*.nbc"))


@linux
def test_requests_that_cannot_fit_are_refused():
    program = """
import resource, numpy as np, scipy.sparse as sp, fastreg
wide, y = sp.eye_array(3, 1_000_000, format="csc"), [1.0, 0.0, 3.0]
long = fastreg.path(wide, y, n_lams=5000)
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
square = np.broadcast_to(np.int8(1), (50_000, 50_000))
for request in (
    lambda: fastreg.path(wide, y, n_lams=10**12),
    lambda: fastreg.path(wide, y, range(1, 10**11)),
    lambda: fastreg.path(wide, y, n_lams=5000, l1_ratio=0),
    lambda: long.coefs,
    lambda: fastreg.fit_noisy(wide, y, 1.0, copies=2),
    lambda: fastreg.fit(square, np.ones(50_000), 1.0, l1_ratio=0),
):
    try:
        request()
    except MemoryError as error:
        print(error)
"""
    lines = output(python(program, OPENBLAS_NUM_THREADS=1)).splitlines()
    assert len(lines) == 6 and all("would need" in line and " GB" in line for line in lines)


V2_NESTED = {
    "job/memory.max": "3000000\n",
    "job/cpu.max": "250000 100000\n",
    "job/step/memory.max": "5000000\n",
    "job/step/task/memory.max": "max\n",
    "job/step/task/cpu.max": "max 100000\n",
    "other/memory.max": "1\n",
}
V1_NESTED = {
    "memory/memory.limit_in_bytes": "9223372036854771712\n",
    "memory/slurm/job/memory.limit_in_bytes": "3000000\n",
    "memory/other/memory.limit_in_bytes": "1\n",
    "cpu/slurm/cpu.cfs_quota_us": "300000\n",
    "cpu/slurm/cpu.cfs_period_us": "100000\n",
    "cpu/slurm/job/cpu.cfs_quota_us": "-1\n",
    "cpu/slurm/job/cpu.cfs_period_us": "100000\n",
}


@linux
@pytest.mark.parametrize(
    ("membership", "files", "memory", "cores"),
    [
        ("0::/job/step/task", V2_NESTED, 3e6, 3),
        ("0::/", {"memory.max": "3000000", "cpu.max": "50000 100000"}, 3e6, 1),
        ("5:cpuset:/other\n4:memory:/slurm/job/a:b\n3:cpu,cpuacct:/slurm/job", V1_NESTED, 3e6, 3),
        ("4:memory:/docker/unmounted", {"memory/memory.limit_in_bytes": "3000000"}, 3e6, 64),
        ("0::/", V2_NESTED, None, 64),
        (None, {}, None, 64),
    ],
)
def test_control_groups(membership, files, memory, cores, tmp_path, monkeypatch):
    for name, content in (files | ({"cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    monkeypatch.setattr("fastreg._runtime.threads.core_limits", cgroups.core_limits.__wrapped__)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert default_threads() == cores
    assert memory_limit() == memory if memory else memory_limit() > 1e8


def test_extras_are_optional_and_named():
    program = """
import sys, pydoc
sys.modules.update(dict.fromkeys(["sklearn", "matplotlib", "pandas", "dask"]))
from fastreg import *
import fastreg
pydoc.render_doc(fastreg)
result = path([[1.0], [2.0]], [1.0, 3.0])
for request in (lambda: fastreg.Lasso, result.plot, result.to_frame):
    try:
        request()
    except ImportError as error:
        print(str(error).split("'")[2])
"""
    assert output(python(program)).split() == ["sklearn", "plot", "pandas"]


@pytest.mark.parametrize("call", ["path", "cv", "Lasso", "Ridge", "LassoCV", "RidgeCV"])
def test_blas_is_capped_while_the_input_is_read(call):
    X, y = gaussian(40, 10)
    seen = set()

    class Response:
        def __array__(self, dtype=None, copy=None):
            seen.update(blas())
            return y

    function = getattr(fastreg, call)
    with threadpool_limits(2):
        (function if call.islower() else function().fit)(X, Response())
    assert seen == {1}


@pytest.mark.parametrize("l1_ratio", [1, 0])
@pytest.mark.parametrize("shape", [(400, 2000), (20_000, 40)])
def test_nothing_holds_x_after_a_call(shape, l1_ratio):
    gc.disable()
    try:
        X, y = gaussian(*shape)
        fastreg.cv(X, y, l1_ratio=l1_ratio, n_lams=5, folds=3)  # compiling leaves garbage
        X = X.copy()
        watched = weakref.ref(X)
        fastreg.cv(X, y, l1_ratio=l1_ratio, n_lams=5, folds=3)
        del X
        assert watched() is None
    finally:
        gc.enable()
