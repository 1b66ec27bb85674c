"""A 5 GB file of genotypes, read through a memory map. It needs Linux and 5 GB of free disk."""

import os
import time
from functools import partial

import numpy as np
import pytest
from cases import peak_memory

import fastreg
from fastreg._designs.dense import DenseDesign

ROWS, COLUMNS, CAUSAL = 5000, 1_000_000, 200


def write_genotypes(file, order):
    """Allele frequencies from 0.05 to 0.5; the causal columns explain half of y's variance."""
    rng = np.random.default_rng(0)
    X = np.lib.format.open_memmap(file, "w+", np.int8, (ROWS, COLUMNS), fortran_order=order == "F")
    limits = np.round(256 * rng.uniform(0.05, 0.5, COLUMNS)).astype(np.uint8)
    lines, step = (X.T, 10_000) if order == "F" else (X, 50)
    for start in range(0, len(lines), step):
        limit = limits[start : start + step, None] if order == "F" else limits
        draws = rng.bit_generator.random_raw(step * lines.shape[1] // 4).view(np.uint8)
        first, second = draws.reshape(2, step, -1) < limit
        lines[start : start + step] = first.view(np.int8) + second.view(np.int8)
    X.flush()
    causal = X[:, np.sort(rng.choice(COLUMNS, CAUSAL, replace=False))].astype(float)
    signal = causal / causal.std(axis=0) @ rng.standard_normal(CAUSAL)
    return signal + signal.std() * rng.standard_normal(ROWS)


def read_file(file):
    with open(file, "rb", buffering=0) as stream:
        buffer = bytearray(1 << 24)
        while stream.readinto(buffer):
            pass


def seconds(function, evict=None):
    if evict:
        with open(evict, "rb") as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def count_reads(monkeypatch):
    """The bytes of the file that each operation touches, in whole pages where it skips."""
    reads = []

    def watch(name, columns_of):
        original = getattr(DenseDesign, name)

        def counted(design, *arguments):
            if design.shape[1] == COLUMNS:
                columns = np.arange(COLUMNS)[columns_of(*arguments)]
                pages = len(columns) if design.by_column else 4096 * len(np.unique(columns // 4096))
                reads.append(ROWS * pages)
            return original(design, *arguments)

        monkeypatch.setattr(DenseDesign, name, counted)

    watch("moments", lambda *_: slice(None))
    watch("products", lambda _, columns, *rest: columns)
    watch("gather_into", lambda _, columns, *rest: columns)
    watch("copy_columns", lambda columns, *rest: columns)
    return reads


@pytest.mark.parametrize("order", ["F", "C"])
def test_genotypes_on_disk(note, order, tmp_path, monkeypatch):
    file = tmp_path / "genotypes.npy"
    y = write_genotypes(file, order)

    read = partial(read_file, file)

    def solve():
        path = fastreg.path(np.load(file, mmap_mode="r"), y, standardize=True, lam_min_ratio=0.1)
        assert path.converged and len(path) == 100

    def measure():
        figures = {"read from disk, s": seconds(read, file), "read cached, s": seconds(read)}
        figures |= {"path cached, s": seconds(solve), "path from disk, s": seconds(solve, file)}
        reads = count_reads(monkeypatch)
        figures["allocated, GB"] = peak_memory(solve) / 1e9
        return figures | {"times read": sum(reads) / ROWS / COLUMNS}

    try:
        note("Genotypes on disk", f"5000x1000000 int8, {order}", measure)
    finally:
        file.unlink()
