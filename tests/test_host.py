"""Living in someone else's process: threads, forks, Ctrl-C, the compile cache and memory limits."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from problems import ROOT, gaussian, text
from threadpoolctl import threadpool_info

import fastreg
from fastreg._runtime import default_threads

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


def process_state():
    blas = [library["num_threads"] for library in threadpool_info()]
    return blas, threading.enumerate(), list(warnings.filters), np.random.get_state()[1].tolist()


def test_threads_agree_and_leave_nothing_behind():
    expected = [errors(seed) for seed in range(4)]
    before = process_state()
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(errors, range(4))), expected, rtol=1e-9)
    fastreg.path(*gaussian(30, 50), progress=True)
    assert process_state() == before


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
def test_ctrl_c(kind):
    X, y = text(8000, 40_000) if kind == "sparse" else gaussian(1500, 5000)
    fastreg.path(X[:700], y[:700], n_lams=5, standardize=True)  # compile first
    settings = {"l1_ratio": 0, "folds": "loo"} if kind == "ridge" else {"lam_min_ratio": 1e-6}
    X, y = (X[:200], y[:200]) if kind == "ridge" else (X, y)
    before, sent = process_state(), []

    def interrupt():
        sent.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.6, interrupt)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        while True:
            (fastreg.path if kind == "path" else fastreg.cv)(X, y, standardize=True, **settings)
    waited = time.monotonic() - sent[0]
    timer.join()
    signal.signal(signal.SIGINT, previous)
    assert waited < 10  # it stops, and does not merely finish; the benchmark has the real figure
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
