"""`read_bed` against PLINK's format, and models on other files' genotypes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from problems import DATA, genotypes, imputed, write_bed
from test_data_forms import close

import fastreg

CALLS = genotypes(41, 30)
Y = imputed(CALLS) @ np.linspace(-1, 1, 30)
NAMES = [f"rs{k}" for k in range(30)]


@pytest.fixture
def stem(tmp_path):
    return write_bed(tmp_path / "cohort.v1", CALLS)


def test_the_bytes_of_the_specifications_example(tmp_path):
    stem = write_bed(tmp_path / "example", np.zeros((6, 3)))
    Path(f"{stem}.bed").write_bytes(bytes.fromhex("6c1b01 dc0f e70f 6b01"))
    gap = np.nan
    expected = [[2, 0, gap, 0, 0, 0], [0, gap, 1, 0, 0, 0], [0, 1, 1, gap, gap, 2]]
    np.testing.assert_array_equal(np.asarray(fastreg.read_bed(f"{stem}.bed")).T, expected)


@pytest.mark.skipif(not (DATA / "plink").exists(), reason="needs the public data")
def test_files_that_plink_wrote():
    dummy, raw = (
        fastreg.read_bed(DATA / "plink/dummy"),
        pd.read_csv(DATA / "plink/dummy.raw", sep=" "),
    )
    np.testing.assert_array_equal(np.asarray(dummy), raw.iloc[:, 6:])
    assert list(dummy.variants + "_" + dummy.alleles[:, 0]) == list(raw.columns[6:])
    assert list(dummy.samples) == list(raw["IID"])
    lct = fastreg.read_bed(DATA / "plink/lct.bed")
    assert lct.shape == (503, 607) and np.isnan(lct).sum() == 3


@pytest.mark.parametrize("n", [4, 5, 6, 7, 49, 33_001])
def test_any_count_of_samples_whatever_pads_the_last_byte(tmp_path, n):
    calls = genotypes(n, 800 if n < 100 else 20)
    bed, clean = fastreg.read_bed(write_bed(tmp_path / "cohort", calls)), imputed(calls)
    np.testing.assert_array_equal(bed, calls)
    y = clean[:, 0] - clean[:, -1] + np.sin(np.arange(n))
    close(
        fastreg.fit(bed, y, 0.02, l1_ratio=0.5).coef, fastreg.fit(clean, y, 0.02, l1_ratio=0.5).coef
    )


def test_rows_and_columns_can_be_selected(stem):
    bed, rows, mask = fastreg.read_bed(stem), [40, 3, 3, 7, *range(10, 30)], np.arange(30) % 3 > 0
    some = bed[rows, mask]
    np.testing.assert_array_equal(some, CALLS[rows][:, mask])
    np.testing.assert_array_equal(some[::2, ::-1], CALLS[rows][:, mask][::2, ::-1])
    assert some.samples[0] == "s40" and some.variants[0] == "rs1"
    expected = fastreg.fit(imputed(CALLS[rows][:, mask]), Y[rows], 0.05)
    close(fastreg.fit(some, Y[rows], 0.05).coef, expected.coef)


@pytest.mark.parametrize(
    ("old", "new"), [("\t", "  "), (" ", "\t"), ("\n", "\r\n"), ("1\trs", "X\trs")]
)
def test_text_files_as_other_programs_write_them(stem, old, new):
    for file in Path(f"{stem}.bim"), Path(f"{stem}.fam"):
        file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()).rstrip())
    bed = fastreg.read_bed(stem)
    assert list(bed.variants) == NAMES and bed.samples[-1] == "s40"
    assert set(map(tuple, bed.alleles)) == {("A", "G")}


def test_missing_and_repeated_ids_give_way_to_the_site(tmp_path):
    bed = fastreg.read_bed(write_bed(tmp_path / "a", CALLS, [".", "two", "two", *NAMES[3:]]))
    assert list(bed.variants[:4]) == ["1:100:A:G", "1:101:A:G", "1:102:A:G", "rs3"]
    fit = fastreg.fit(bed, Y, 0.1, l1_ratio=0)
    close(fit.predict(fastreg.read_bed(write_bed(tmp_path / "b", CALLS))), fit.predict(bed))


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        (".bed", lambda content: content[:-1], r"\.bed has 332 bytes"),
        (".bed", lambda content: b"", r"\.bed is not a PLINK 1"),
        (".bed", lambda content: b"\x6c\x1b\x00" + content[3:], r"\.bed is not stored by variant"),
        (".bim", lambda content: content.split(b"\n", 1)[1], r"29 variants of cohort.v1.bim"),
        (".bim", lambda content: content[:-4], r"\.bim has 4 fields in its record 30"),
        (".bim", lambda content: content.replace(b"103", b"x"), r"\.bim has a position"),
        (".fam", lambda content: content * 2, r"82 samples of cohort.v1.fam"),
        (".fam", lambda content: content.split(b"\n", 2)[2], r"39 samples of cohort.v1.fam"),
        (".fam", lambda content: b"", r"\.fam has 0 fields"),
    ],
)
def test_a_damaged_trio_names_the_file(stem, suffix, change, message):
    file = Path(f"{stem}{suffix}")
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(ValueError, match=message):
        fastreg.read_bed(stem)


@pytest.mark.parametrize("make", [lambda X: fastreg.fit(X, Y, 0.1, l1_ratio=0), fastreg.Ridge])
def test_other_genotypes_are_matched_by_id_and_allele(stem, tmp_path, make):
    bed = fastreg.read_bed(stem)
    model = make().fit(bed, Y) if make is fastreg.Ridge else make(bed)
    new, order, swapped = genotypes(9, 30, seed=1), np.arange(30)[::-1], np.arange(30) % 2 == 1
    expected = model.predict(np.where(np.isnan(new), np.nanmean(CALLS, axis=0), new))
    calls, ids = np.where(swapped, 2 - new, new)[:, order], [NAMES[k] for k in order]
    alleles = ["G\tA" if swapped[k] else "A\tG" for k in order]
    close(model.predict(fastreg.read_bed(write_bed(tmp_path / "b", calls, ids, alleles))), expected)
    other = write_bed(tmp_path / "c", calls, ids, ["T\tC", *alleles[1:]])
    with pytest.raises(ValueError, match="'rs29' has the alleles T/C, but the model's has A/G"):
        model.predict(fastreg.read_bed(other))
    with pytest.raises(ValueError, match="lacks 1 of the model's columns: 'rs3'"):
        model.predict(
            fastreg.read_bed(write_bed(tmp_path / "d", new, [*NAMES[:3], "x", *NAMES[4:]]))
        )


def test_covariates_in_another_order_are_refused_with_the_line_that_sorts_them(stem):
    bed = fastreg.read_bed(stem)
    table = pd.DataFrame({"age": np.arange(41.0), "y": Y}, index=bed.samples)[::-1]
    with pytest.raises(ValueError, match=r"rename\(index=str\).loc\[parts\[1\].samples\]"):
        fastreg.hstack([table[["age"]], bed])
    with pytest.raises(ValueError, match=r"y.rename\(index=str\).loc\[X.samples\]"):
        fastreg.fit(bed, table["y"], 0.1)
    table = table.rename(index=str).loc[bed.samples]
    assert fastreg.fit(fastreg.hstack([table[["age"]], bed]), table["y"], 0.1).converged


def test_a_variant_that_does_not_vary_stays_out_of_a_standardised_model(tmp_path):
    calls, weights = CALLS.copy(), np.random.default_rng(0).random(41)
    calls[:, 10:] = np.where(np.isnan(calls[:, 10:]), np.nan, np.arange(20) % 3)
    calls[:, -1] = np.nan
    bed = fastreg.read_bed(write_bed(tmp_path / "cohort", calls))
    fit = fastreg.fit(bed, Y, 0.01, l1_ratio=0, standardize=True, sample_weight=weights)
    assert list(fit.support) == list(range(10))
