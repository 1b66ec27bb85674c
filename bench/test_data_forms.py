"""Data as users hold it: a 2.5 GB PLINK file, and frames and stacks against their clean arrays."""

import itertools
import os
from functools import partial
from pathlib import Path

import cases
import numpy as np
import pandas as pd
import peers
import pytest
from test_out_of_core import read_file, seconds
from test_scaling import best_time

import fastreg

CAUSAL, COVARIATES, MISSING, SUPPORT = 500, 10, 0.01, 1000


def write_cohort(stem, n, p):
    """Ten allele frequencies from 0.05 to 0.5. Each byte is drawn whole, from a table."""
    rng, tables = np.random.default_rng(0), []
    for f in np.linspace(0.05, 0.5, 10):
        chances = np.insert(
            (1 - MISSING) * np.array([f * f, 2 * f * (1 - f), (1 - f) ** 2]), 1, MISSING
        )
        of_bytes = np.prod(list(itertools.product(chances, repeat=4)), axis=1)
        tables.append(of_bytes.cumsum().searchsorted((np.arange(1 << 16) + 0.5) / (1 << 16)))
    with open(f"{stem}.bed", "wb") as stream:
        stream.write(b"\x6c\x1b\x01")
        for _, table in zip(range(p // 100), itertools.cycle(np.array(tables, np.uint8))):
            stream.write(table.take(rng.integers(0, 1 << 16, 25 * n, np.uint16)))
    Path(f"{stem}.bim").write_text("".join(f"1 rs{k} 0 {k} A G\n" for k in range(p)))
    Path(f"{stem}.fam").write_text("".join(f"s{k} s{k} 0 0 0 -9\n" for k in range(n)))
    return fastreg.read_bed(stem)


def trait(genotypes, family):
    """The covariates, and a y of which the causal variants explain half."""
    rng, (n, p) = np.random.default_rng(1), genotypes.shape
    causal = np.asarray(genotypes[:, rng.choice(p, CAUSAL, replace=False)])
    causal = np.nan_to_num((causal - np.nanmean(causal, axis=0)) / np.nanstd(causal, axis=0))
    signal, covariates = causal @ rng.standard_normal(CAUSAL), rng.standard_normal((n, COVARIATES))
    y = signal / signal.std() + 0.1 * covariates.sum(axis=1) + 0.95 * rng.standard_normal(n)
    return covariates, y if family == "gaussian" else 1.0 * (y > 0)


def score(covariates, genotypes, y, family, lams=None):
    path = fastreg.path(
        fastreg.hstack([covariates, genotypes]), y, lams, family=family, standardize=True,
        penalty_factor=dict.fromkeys(range(COVARIATES), 0), max_nonzero=SUPPORT + COVARIATES,
    )  # fmt: skip
    assert path.converged and path.n_nonzero[-1] > SUPPORT / 2
    return path


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """The .bed file, and the same as an int8 memory map of 10 GB, with 0 for a missing call."""
    folder, (n, p) = tmp_path_factory.mktemp("cohort"), (20_000, 500_000)
    write_cohort(folder / "cohort", n, p)
    packed = np.memmap(folder / "cohort.bed", np.uint8, "r", 3, (p, n // 4))
    table = np.int8([2, 0, 1, 0])[np.arange(256)[:, None] >> [0, 2, 4, 6] & 3].view(np.int32)
    with open(folder / "X", "wb") as stream:
        for first in range(0, p, 100):
            stream.write(table.take(packed[first : first + 100]))
        os.fsync(stream.fileno())
    mapped = np.memmap(folder / "X", np.int8, "r", shape=(n, p), order="F")
    yield folder / "cohort.bed", mapped
    for file in folder.iterdir():
        file.unlink()


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_plink_file(note, cohort, family):
    (file, mapped), genotypes = cohort, fastreg.read_bed(cohort[0])
    covariates, y = trait(genotypes, family)

    def measure():
        whole, unpacked = (partial(score, covariates, X, y, family) for X in (genotypes, mapped))
        return {
            "read from disk, s": seconds(partial(read_file, file), file),
            "read cached, s": seconds(partial(read_file, file)),
            "read_bed, s": seconds(partial(fastreg.read_bed, file)),
            "path, s": min(seconds(whole), seconds(whole)),
            "on int8, s": min(seconds(unpacked), seconds(unpacked)),
            "allocated, GB": cases.peak_memory(whole) / 1e9,
        }

    note("A PLINK file with covariates, to 1,000 variants", f"20000x500000, {family}", measure)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_against_adelies_genotypes(race, tmp_path, family):
    genotypes, file = write_cohort(tmp_path / "cohort", 5000, 50_000), str(tmp_path / "snpdat")
    covariates, y = trait(genotypes, family)
    peers.adelie_write_genotypes(np.nan_to_num(genotypes, nan=-9).astype(np.int8, order="F"), file)
    lams = score(covariates, genotypes, y, family).lams
    racing = {
        "fastreg": partial(score, covariates, genotypes, y, family, lams),
        "adelie": partial(peers.adelie_genotypes, covariates, file, y, family, lams),
    }
    race("Packed genotypes", f"5000x50000, {family}", racing)


@pytest.mark.parametrize("order", ["F", "C"])
@pytest.mark.parametrize("l1_ratio", [1, 0])
@pytest.mark.parametrize("shape", [(100, 2000), (500, 20_000), (50_000, 200)])
def test_cost_of_forms(note, shape, l1_ratio, order):
    rng, (n, p) = np.random.default_rng(2), shape
    X, y = cases.generate(*shape, correlation=0.65, seed=29)
    X, codes = np.asarray(X, order=order), rng.integers(0, 8, (5, n))
    gappy = np.asarray(np.where(rng.random(shape) < 0.02, np.nan, X), order=order)
    filled = np.asarray(np.where(np.isnan(gappy), np.nanmean(gappy, axis=0), X), order=order)
    levels = pd.DataFrame({f"c{k}": pd.Categorical(own) for k, own in enumerate(codes)})
    frame = pd.concat([pd.DataFrame(X, copy=False).add_prefix("x"), levels], axis=1)
    expanded = np.asarray(np.hstack([X, pd.get_dummies(levels)]), order=order)
    parts = [np.array(part, order=order) for part in np.hsplit(X, [10, p // 2])]
    path = partial(fastreg.path, y=y, l1_ratio=l1_ratio)
    pairs = {
        "gaps": (partial(path, gappy, missing="mean"), filled),
        "categories": (partial(path, frame), expanded),
        "hstack": (lambda: path(fastreg.hstack(parts)), X),
    }

    calls = [call for held, clean in pairs.values() for call in (held, partial(path, clean))]

    def measure():
        turns = [[best_time(call, 0.05) for call in calls] for _ in range(5)]
        held, clean = np.min(turns, axis=0).reshape(-1, 2).T
        return {"plain, ms": 1e3 * clean[-1]} | dict(zip(pairs, held / clean, strict=True))

    job = "Cost of a path on data as it is held, over the clean array's (target 1.3)"
    note(job, f"{n}x{p}, l1_ratio {l1_ratio}, {order}", measure)
