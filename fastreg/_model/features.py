"""What a result keeps of X's columns beside their names: their groups, and how they were made."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from .._runtime import Array
from .layout import Layout

NUMBER, LEVEL, MISSING_LEVEL = range(3)


@dataclass(frozen=True, eq=False)
class FeatureGroups:
    """Each column's place among some labels."""

    codes: Annotated[Array, Layout(np.integer, "features")]
    labels: Annotated[Array, Layout(np.generic, "groups")]

    def _is_consistent(self) -> bool:
        return bool(((self.codes >= 0) & (self.codes < len(self.labels))).all())


@dataclass(frozen=True, eq=False)
class Categories:
    """For an X with categorical columns: which of the caller's columns each feature comes from."""

    sources: Annotated[Array, Layout(np.integer, "features")]
    names: Annotated[Array, Layout(np.object_, "sources")]
    kinds: Annotated[Array, Layout(np.integer, "features")]
    levels: Annotated[Array, Layout(np.object_, "features")]  # as keys; None unless a LEVEL

    def _is_consistent(self) -> bool:
        known = np.isin(self.kinds, (NUMBER, LEVEL, MISSING_LEVEL))
        return bool((known & (self.sources >= 0) & (self.sources < len(self.names))).all())


@dataclass(frozen=True, eq=False)
class Encoding:
    """What it takes to read new rows as the training rows were read."""

    categories: Categories | None = None
    # What stands for a missing value; NaN in a column that may have none.
    fills: Annotated[Array, Layout(np.float64, "features")] | None = None
    # A variant's counted allele and its other one, with a space between; "" for other features.
    alleles: Annotated[Array, Layout(np.object_, "features")] | None = None

    def _is_consistent(self) -> bool:
        return self.alleles is None or all(type(pair) is str for pair in self.alleles)


NO_ENCODING = Encoding()
