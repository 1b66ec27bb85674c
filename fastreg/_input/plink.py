"""PLINK 1 genotypes: a .bed file of packed calls, with its variants in .bim and samples in .fam."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .._designs import GenotypeDesign
from .._runtime import Array, require_memory

MAGIC, BY_VARIANT = b"\x6c\x1b", b"\x01"
# As an id or an allele, these mean that there is none.
UNKNOWN = (".", "0")


@dataclass(frozen=True, eq=False, repr=False)
class Genotypes:
    """Counts of each variant's first allele, which stay in their file. See `read_bed`.

    `[rows]` and `[rows, columns]` select by position or by mask, and copy no genotypes.
    """

    samples: Array  # their ids, as text, as are the next three
    families: Array
    variants: Array
    chromosomes: Array
    positions: Array
    alleles: Array  # (variants, 2): the counted one, and the other
    _ids: Array  # as the file has them
    _packed: Array
    _rows: Array
    _columns: Array
    ndim: int = field(default=2, init=False)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.samples), len(self.variants)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, key: Any) -> Genotypes:
        rows, columns = rows_and_columns(key, self.shape)
        of_variants = self.variants, self.chromosomes, self.positions, self.alleles, self._ids
        names, chromosomes, positions, alleles, ids = (each[columns] for each in of_variants)
        return Genotypes(
            self.samples[rows], self.families[rows], names, chromosomes, positions, alleles, ids,
            self._packed, self._rows[rows], self._columns[columns],
        )  # fmt: skip

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """The counts as float64, with NaN for a missing call."""
        advice = "Select fewer, or pass them to fastreg as they are."
        require_memory(self.shape[0] * self.shape[1], "These genotypes as an array", advice)
        return np.asarray(self._design().slab(1, slice(None)), dtype)

    def __repr__(self) -> str:
        return f"Genotypes: {self.shape[0]:,} samples, {self.shape[1]:,} variants"

    def _design(self) -> GenotypeDesign:
        return GenotypeDesign(self._packed, self._rows, self._columns)


def rows_and_columns(key: Any, shape: tuple[int, int]) -> list[Array]:
    """The positions that an index of one or two parts selects."""
    keys = (*key, slice(None))[:2] if isinstance(key, tuple) and 0 < len(key) <= 2 else (key, ...)
    found = [np.atleast_1d(np.arange(length)[k]) for k, length in zip(keys, shape, strict=True)]
    if any(positions.ndim > 1 for positions in found):
        raise IndexError("Select rows and columns by a slice, a mask or a sequence of positions.")
    return found


def read_bed(file: str | os.PathLike) -> Genotypes:
    """Open PLINK 1 genotypes without loading them. The name may leave out ".bed".

    The values are counts of the .bim file's first allele. A model fills missing calls with its
    training mean. Variants are named by their ids or, where an id is missing or repeated, as
    chromosome:position:allele:allele.
    """
    stem = os.fspath(file).removesuffix(".bed")
    bed, bim, fam = (Path(stem + suffix) for suffix in (".bed", ".bim", ".fam"))
    with bed.open("rb") as stream:
        header = stream.read(3)
    if header[:2] != MAGIC:
        raise ValueError(f"{bed} is not a PLINK 1 .bed file: it lacks the magic bytes.")
    if header[2:] != BY_VARIANT:
        raise ValueError(f"{bed} is not stored by variant. Rewrite it with plink --make-bed.")
    families, samples, *_ = _columns_of(fam)
    chromosomes, ids, _, places, *alleles = _columns_of(bim)
    shape = len(ids), (len(samples) + 3) // 4
    if (size := bed.stat().st_size) != (expected := 3 + shape[0] * shape[1]):
        raise ValueError(
            f"{bed} has {size:,} bytes, but the {len(samples):,} samples of {fam.name} and the "
            f"{len(ids):,} variants of {bim.name} take {expected:,}. One of the three is cut "
            "short, or belongs to other data."
        )
    try:
        positions = places.astype(np.int64)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{bim} has a position that is not a whole number ({error}).") from error
    packed, pairs = np.asarray(np.memmap(bed, np.uint8, "r", 3, shape)), np.column_stack(alleles)
    names = _names(ids, chromosomes, positions, pairs)
    whole = np.arange(len(samples)), np.arange(len(ids))
    return Genotypes(samples, families, names, chromosomes, positions, pairs, ids, packed, *whole)


def _columns_of(file: Path) -> list[Array]:
    """Both text files have six fields a line, between any spaces or tabs."""
    content = file.read_bytes().decode("utf-8-sig", "backslashreplace").replace("\r", "\n")
    fields = content.split()
    if set(map(len, map(str.split, lines := content.split("\n")))) - {0, 6} or not fields:
        found = ((k, len(line.split())) for k, line in enumerate(filter(str.strip, lines), 1))
        number, count = next((pair for pair in found if pair[1] != 6), (1, 0))
        raise ValueError(f"{file} has {count} fields in its record {number:,}, where PLINK has 6.")
    return [np.array(fields[k::6], object) for k in range(6)]


def site_name(chromosome: str, position: int, first: str, second: str) -> str:
    return f"{chromosome}:{position}:{first}:{second}"


def _names(ids: Array, chromosomes: Array, positions: Array, alleles: Array) -> Array:
    counts, names, seen = Counter(ids), ids.copy(), Counter[str]()
    for k, own in enumerate(ids if len(counts) < len(ids) or counts.keys() & UNKNOWN else ()):
        if own in UNKNOWN or counts[own] > 1:
            name = site_name(chromosomes[k], positions[k], *alleles[k])
            seen[name] += 1
            copy = seen[name] + (counts[name] == 1)  # #2, #3 ... where the sites collide too
            names[k] = name if copy == 1 else f"{name}#{copy}"
    return names


def find_variants(genotypes: Genotypes, names: Array, alleles: Array) -> tuple[Array, Array]:
    """The place of each named variant or -1, and whether it has these "a b" alleles swapped."""
    wanted, candidates = set(names), dict[Any, list[int]]()

    def note(keys: Any) -> None:
        for place, key in enumerate(keys):
            if key in wanted:
                candidates.setdefault(key, []).append(place)

    note(genotypes.variants)
    if len(candidates) < len(wanted):  # an id may be repeated or missing in one file alone
        wanted -= candidates.keys()
        note(genotypes._ids)
        for pair in genotypes.alleles.T, genotypes.alleles.T[::-1]:
            note(map(site_name, genotypes.chromosomes, genotypes.positions, *pair, strict=True))
    places, swapped = np.full(len(names), -1), np.zeros(len(names), bool)
    for k, (name, known) in enumerate(zip(names, alleles, strict=True)):
        for place in candidates.get(name, ()):
            own = genotypes.alleles[place]
            if (straight := _agree(known.split(), own)) or _agree(known.split(), own[::-1]):
                places[k], swapped[k] = place, not straight
                break
        if places[k] < 0 and name in candidates:
            raise ValueError(
                f"Variant {name!r} has the alleles {'/'.join(own)}, but the model's has "
                f"{known.replace(' ', '/')}. Put both files on one strand and genome build."
            )
    return places, swapped


def _agree(known: list[str], own: Array) -> bool:
    """A file in which a variant does not vary may not know its other allele."""
    same = [
        a == b for a, b in zip(known, own, strict=False) if a not in UNKNOWN and b not in UNKNOWN
    ]
    return all(same) and (any(same) or not known or set(own) <= set(UNKNOWN))
