"""The benchmark's tables and its page."""

import importlib.metadata
import os
import platform
from pathlib import Path

import numpy as np
import peers

DOCS = Path(__file__).parents[1] / "docs"
# job: the target for the geometric mean of its speed-ups, and for the least of them
TARGETS = {
    "Wide lasso path": (10, 4),
    "Wide elastic-net path, l1_ratio 0.5": (8, 3),
    "Wide elastic-net path, l1_ratio 0.1": (5, 2),
    "Wide elastic-net path, l1_ratio 0.01": (3, 2),
    "Path with a large support": (4, 3),
    "Dense support in the thousands": (2.5, 2),
    "Sparse path": (3, 2.5),
    "Sparse path, peers tightened to 1e-6": (5, 5),
    "Tall path": (1, 1),
    "10-fold cv": (20, 8),
    "10-fold cv with a large support": (4, 4),
    "Tall 10-fold cv": (1, 1),
    "One lasso fit": (8, 4),
    "One ridge fit": (1, 1),
    "Ridge leave-one-out": (10, 2),
    "Ridge 10-fold cv": (15, 8),
    "Call overhead": (1, 1),
    "Estimators": (1, 1),
    "Awkward estimator jobs": (1, 1),
    "The survey": (5, 1),
    "The survey of other models": (5, 1),
    "Binomial path": (10, 4),
    "Multinomial path": (10, 4),
    "Poisson path": (6, 3),
    "Classes and counts, sparse path": (4, 2),
    "Classes and counts, elastic-net path": (5, 2),
    "Classes and counts, ridge path": (5, 2),
    "Classes and counts, 10-fold cv": (20, 8),
    "Cox path": (15, 8),
    "Cox elastic-net path": (5, 2),
    "Cox ridge path": (5, 2),
    "Cox 10-fold cv": (20, 8),
    "Stability selection": (20, 8),
    "Group path": (4, 2),
    "Joint responses": (8, 3),
    "Binomial group path": (1, 1),
    "Packed genotypes": (1, 1),
}
# job: its yardstick, and the most that fastreg may take of it
LIMITS = {
    "Tall path": ("(syrk)", 1.2),
    "Tall 10-fold cv": ("(own path)", 2),
    "One ridge fit": ("(syrk, Cholesky, 3 passes)", 1.1),
    "Relaxed 10-fold cv": ("(plain cv)", 1.3),
}
SURVEYS = "The survey", "The survey of other models"
WORST_DRAWN = 15
OPTIONS = "Cost of options, over the plain call"


def speed_ups(row):
    """The fastest peer's time over fastreg's, for each layout of X."""
    times = {name: ms for name, ms in row["ms"].items() if not name.startswith("(")}
    peers = [ms for name, ms in times.items() if not name.startswith("fastreg")]
    return [min(peers) / ms for name, ms in times.items() if peers and name.startswith("fastreg")]


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(header, lines):
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *lines]
    )


def job_table(rows):
    key = "ms" if "ms" in rows[0] else "figures"
    names = list(dict.fromkeys(name for row in rows for name in row[key]))

    def cell(row, name):
        excess = row.get("excess", {}).get(name)
        text = figure(row[key][name]) if name in row[key] else ""
        if row["job"] == OPTIONS and name != names[0] and row[key][name] >= 2:
            return f"**{text}**"
        return text if excess is None else f"{text} ({max(excess, 0):.0e})".replace("0e+00", "0")

    lines = [[row["case"], *(cell(row, name) for name in names)] for row in rows]
    if key == "figures" or not speed_ups(rows[0]):
        return table(["Case", *names], lines)
    for line, row in zip(lines, rows, strict=True):
        line.append(
            " / ".join(f"{ratio:.1f}" if ratio > 2 else f"{ratio:.2f}" for ratio in speed_ups(row))
        )
    return table(["Case", *names, "Speed-up"], lines)


def by_job(rows):
    jobs = dict.fromkeys([*TARGETS, *(row["job"] for row in rows)])
    return {job: same for job in jobs if (same := [row for row in rows if row["job"] == job])}


def summary(rows):
    lines = []
    for job, same in by_job(rows).items():
        if job in TARGETS:
            ratios = np.concatenate([speed_ups(row) for row in same])
            typical = np.median(ratios) if job in SURVEYS else np.exp(np.log(ratios).mean())
            found, wanted = (typical, ratios.min()), TARGETS[job]
            verdict = "met" if all(np.greater_equal(found, wanted)) else "**not met**"
            lines.append(
                [
                    job + " (median)" * (job in SURVEYS),
                    *(f"{v:.1f}" if v > 2 else f"{v:.2f}" for v in found),
                    "{} / {}".format(*wanted),
                    verdict,
                ]
            )
    return table(["Job", "Geometric mean", "Least", "Target, mean / least", ""], lines)


def limits(rows):
    lines = []
    for row in rows:
        if row["job"] in LIMITS:
            (name, most), times = LIMITS[row["job"]], row["ms"]
            found = max(ms for who, ms in times.items() if who.startswith("fastreg")) / times[name]
            verdict = "met" if found <= most else "**not met**"
            lines.append([row["job"], row["case"], name[1:-1], f"{found:.2f}", str(most), verdict])
    return table(["Job", "Case", "Yardstick", "fastreg's multiple of it", "Target", ""], lines)


def losses(rows):
    lost = [row for row in rows if "ms" in row and min(speed_ups(row), default=1) < 1]
    named = [f"{row['job']} on {row['case']}" for row in lost if row["job"] not in SURVEYS]
    drawn = [f"{len(lost) - len(named)} of the surveys' problems"] * (len(named) < len(lost))
    return f"Cases in which a peer is faster: {'; '.join(named + drawn) or 'none'}."


def details(rows, worst_drawn=None):
    """Of each survey, only so many of the worst problems."""
    parts = []
    for job, same in by_job(rows).items():
        shown = sorted(same, key=speed_ups)[:worst_drawn] if job in SURVEYS else same
        parts.append(f"### {job}\n\n{job_table(shown)}")
    return "\n\n".join(["## Cases", *parts])


def tables(rows):
    return "\n\n".join([summary(rows), losses(rows), limits(rows), details(rows)])


def draw(rows):
    import matplotlib.pyplot as plt

    jobs = {job: same for job, same in by_job(rows).items() if job in TARGETS}
    _, ax = plt.subplots(figsize=(8, 8.5), layout="constrained")
    for level, (job, same) in enumerate(jobs.items()):
        ratios = np.concatenate([speed_ups(row) for row in same])
        ax.plot(ratios, [level] * len(ratios), "o", color="C0", alpha=0.5, label="a case")
        ax.plot(TARGETS[job][0], level, "|", color="C3", markersize=14, mew=2, label="target")
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlabel="fastest peer's time / fastreg's", ylim=(len(jobs), -1))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_yticks(range(len(jobs)), jobs)
    ax.legend(handles=ax.lines[:2])
    plt.savefig(DOCS / "images" / "benchmarks.png", dpi=100)


def write_page(rows):
    draw(rows)
    cpu = next(
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line
    )
    packages = ("numba", "numpy", "scipy", "scikit-learn", "himalaya")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    cores, python = os.process_cpu_count(), platform.python_version()
    machine = f"{cpu.partition(': ')[2]}, {cores} cores; Python {python}, {versions}"
    machine += f"; the peers' process has {peers.versions()}"
    template = (Path(__file__).parent / "page.md").read_text()
    parts = {"summary": summary(rows), "shortfalls": f"{losses(rows)}\n\n{limits(rows)}"}
    page = template.format(machine=machine, details=details(rows, WORST_DRAWN), **parts)
    (DOCS / "benchmarks.md").write_text(page)
