"""The race: contenders alternate, and each keeps its best time."""

import json
import time
from pathlib import Path

import cases
import peers
import pytest
import report

from fastreg._runtime.threads import default_threads

RESULTS = Path(__file__).parent / "results" / "latest.json"
# A contender goes on for this many turns or seconds, and for three turns if it is quick.
ROUNDS, SECONDS, QUICK = 25, 0.4, 1.0
# Runs shorter than this come in threes, or they would measure only cold caches.
BRIEF = 0.04
CORES = default_threads()
_rows = {}


def pytest_addoption(parser):
    parser.addoption("--page", action="store_true", help="rewrite docs/benchmarks.md")
    parser.addoption("--seed", type=int, default=41, help="of the survey's problems")


@pytest.fixture
def case(request):
    if request.param not in cases.GENERATED and not (cases.DATA / f"{request.param}.npz").exists():
        pytest.skip("set FASTREG_DATA to a folder with this data set")
    return request.param


@pytest.fixture
def race(benchmark):
    """Times `contenders`, a dict of functions of which the first is fastreg, and records a row."""

    def run(job, case, contenders, excess=None):
        assert default_threads() == CORES, "something has taken cores from the contenders"
        times, outputs = {name: [] for name in contenders}, {}
        for name, function in contenders.items():
            if name.startswith("fastreg"):
                function()  # so that no timed run compiles
        for turn in range(ROUNDS):
            for name, function in contenders.items():
                spent = times[name]
                if sum(spent) > SECONDS and (turn >= 3 or min(spent) > QUICK):
                    continue
                brief = bool(spent) and min(spent) < BRIEF
                if not spent or min(spent) > BRIEF / 4:
                    time.sleep(0.05)  # the last contender's BLAS threads stop spinning
                for _ in range(3 if brief else 1):
                    began = peers.clock()
                    outputs[name] = function()
                    spent.append(peers.clock() - began)
        benchmark.pedantic(next(iter(contenders.values())), rounds=1)
        row = {"job": job, "case": case, "ms": {k: 1e3 * min(v) for k, v in times.items()}}
        row["excess"] = excess(outputs) if excess else {}
        benchmark.extra_info.update(row)
        _rows[f"{job}/{case}"] = row

    return run


@pytest.fixture
def record():
    """Records a race that the test has timed itself, in milliseconds."""

    def run(job, key, case, times):
        _rows[f"{job}/{key}"] = {"job": job, "case": case, "ms": times}

    return run


@pytest.fixture
def note(benchmark):
    """Records a measurement that is not a race: `function` returns its figures."""

    def run(job, case, function):
        figures = benchmark.pedantic(function, rounds=1)
        _rows[f"{job}/{case}"] = {"job": job, "case": case, "figures": figures}

    return run


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.write_line(report.tables(list(_rows.values())))
    # A partial run replaces only its own rows.
    rows = (json.loads(RESULTS.read_text()) if RESULTS.exists() else {}) | _rows
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.write_text(json.dumps(rows, indent=1))
    if config.getoption("--page"):
        report.write_page(list(rows.values()))
