"""`python -m fastreg`: tune a relaxed lasso on a generated wide problem, and say how it went."""

import time

import numpy as np

import fastreg

ROWS, TEST_ROWS, COLUMNS, TRUE_FEATURES, NOISE = 200, 1000, 10_000, 10, 1.0


def main() -> None:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((ROWS + TEST_ROWS, COLUMNS))
    truth = np.sort(rng.choice(COLUMNS, TRUE_FEATURES, replace=False))
    y = X[:, truth] @ rng.choice([-1.0, 1.0], TRUE_FEATURES) + NOISE * rng.standard_normal(len(X))
    print(f"fastreg {fastreg.__version__}")
    print(f"Problem: {ROWS} rows, {COLUMNS:,} columns, of which {TRUE_FEATURES} matter.")
    print("Loading the kernels (the first run ever compiles them) ...", flush=True)
    fastreg.path(X[:50], y[:50], n_lams=5, relax=1)

    began = time.perf_counter()
    tuned = fastreg.cv(X[:ROWS], y[:ROWS], relax=True)
    seconds = time.perf_counter() - began
    best = tuned.best
    error = np.mean((tuned.predict(X[ROWS:]) - y[ROWS:]) ** 2)
    print(f"\n{tuned}\n")
    found, selected = np.isin(truth, best.support).sum(), len(best.support)
    print(f"Chosen lam:     {best.lam:.4g}, by 10-fold cross-validation in {seconds:.2f} s")
    print(f"Features found: {found} of the {TRUE_FEATURES} true ones, among {selected} selected")
    print(f"Test error:     {error:.2f} (noise alone: {NOISE**2:.2f}; no model: {y.var():.2f})")
    print(f"Duality gap:    at most {tuned.path.gaps.max():.0e} along the path")


if __name__ == "__main__":
    main()
