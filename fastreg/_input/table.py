"""From the caller's X to the model's features: levels expanded, and gaps filled."""

import itertools
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from .._designs import (
    IF_MISSING,
    LARGEST_VALUE,
    Design,
    Gaps,
    GenotypeDesign,
    StackedDesign,
    reject_columns,
)
from .._model import LEVEL, MISSING_LEVEL, NO_ENCODING, NUMBER, Categories, Encoding
from .._runtime import Array
from .checks import require_length
from .frames import Coded, frame_runs, is_frame, label_array, level_key, require_distinct
from .matrix import design_of, read_matrix
from .plink import Genotypes
from .stack import parts_of

# The bytes of a sparse entry. A categorical column with fewer levels is smaller as dense booleans.
SPARSE_BYTES = 12


class Piece(NamedTuple):
    """Neighbouring columns of one kind: a checked matrix, or `Coded` ones."""

    values: Any
    names: Array | None

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape


def read_pieces(X: Any, takes_categories: bool = True) -> list[Piece]:
    pieces = []
    for part in parts_of(X):
        if not is_frame(part):
            names = part.variants if isinstance(part, Genotypes) else None
            pieces.append(Piece(read_matrix(part), names))
            continue
        for values, names in frame_runs(part, takes_categories):
            values = values if isinstance(values, Coded) else read_matrix(values)
            pieces.append(Piece(values, names))
    return pieces


def names_of(names: list[Array | None], widths: list[int]) -> list[Array]:
    """The columns without names are counted among themselves, so that the others may change."""
    counter = itertools.count()
    return [
        label_array([unnamed(next(counter)) for _ in range(width)]) if own is None else own
        for own, width in zip(names, widths, strict=False)
    ]


def unnamed(k: int) -> str:
    return f"x[{k}]"


def read_features(
    pieces: list[Piece], weights: Array, ones: bool, options: Mapping[str, Any]
) -> tuple[Design, Array | None, Encoding]:
    """The design, with a last column of ones if asked, its columns' names, and how it was made."""
    if not isinstance(missing := options["missing"], str) or missing not in ("raise", "mean"):
        raise ValueError(f"missing must be 'raise' or 'mean', not {missing!r}.")
    names, categories, alleles = _caller_names(pieces, options["feature_names"]), None, None
    matrices = [piece.values for piece in pieces]
    if any(isinstance(matrix, Coded) for matrix in matrices):
        assert names is not None
        matrices, names, categories = _expanded(pieces, names, weights > 0, missing == "mean")
    if any(isinstance(matrix, Genotypes) for matrix in matrices):
        alleles = np.concatenate(list(map(_alleles, matrices)))
    design = design_of([*matrices, np.ones((len(weights), 1), bool)] if ones else matrices)
    design, fills = _with_gaps_filled(design, weights, names, missing == "mean")
    if fills is None and categories is None:
        return design, names, NO_ENCODING
    fills = fills if fills is None else fills[: len(fills) - ones]
    return design, names, Encoding(categories, fills, alleles)


def _caller_names(pieces: list[Piece], given: Any) -> Array | None:
    own, widths = [piece.names for piece in pieces], [piece.shape[1] for piece in pieces]
    if given is not None:
        if any(names is not None for names in own):
            raise ValueError("X names its own columns. Rename those, or drop feature_names.")
        if isinstance(given, str | Set | Mapping) or not hasattr(given, "__len__"):
            raise TypeError(f"feature_names must be a sequence, not a {type(given).__name__}.")
        require_length("feature_names", len(given), sum(widths), "columns")
        own = [label_array(given.tolist() if hasattr(given, "tolist") else list(given))]
    if all(names is None for names in own):
        return None
    names = np.concatenate(names_of(own, widths))
    require_distinct("X", names, "columns")
    return names


def _alleles(matrix: Any) -> Array:
    if isinstance(matrix, Genotypes):
        return matrix.alleles[:, 0] + " " + matrix.alleles[:, 1]
    return np.full(matrix.shape[1], "", object)


def indicators(places: Array, count: int) -> Any:
    """`count` columns of zeros, with ones at each row's `places` that are not negative."""
    n, present = len(places), places >= 0
    if count <= SPARSE_BYTES * places.shape[1]:
        columns = np.zeros((count + 1, n), bool)  # the last takes the negative ones
        columns[places.T, np.arange(n)] = True
        return columns[:-1].T
    ends = np.append(0, present.sum(axis=1).cumsum())
    return scipy.sparse.csr_array((np.ones(ends[-1]), places[present], ends), (n, count)).tocsc()


def _expanded(
    pieces: list[Piece], sources: Array, live: Array, imputes: bool
) -> tuple[list[Any], Array, Categories]:
    """With a column for each level that occurs in a row with weight."""
    matrices, counts, kinds, levels = [], list[int](), list[int](), list[Any]()
    for values, _ in pieces:
        if not isinstance(values, Coded):
            matrices.append(values)
            counts += [1] * values.shape[1]
            kinds += [NUMBER] * values.shape[1]
            levels += [None] * values.shape[1]
            continue
        places, first = np.empty_like(values.codes), len(kinds)
        for known, codes, out in zip(values.levels, values.codes.T, places.T, strict=True):
            used = np.roll(np.bincount(codes[live] + 1, minlength=len(known) + 1) > 0, -1)
            if used[-1] and not imputes:
                raise missing_category(sources[len(counts)], live & (codes < 0))
            out[:] = np.where(used, len(kinds) - first + used.cumsum() - 1, -1)[codes]
            counts.append(int(used.sum()))
            kinds += itertools.compress([LEVEL] * len(known) + [MISSING_LEVEL], used)
            levels += itertools.compress([*known, None], used)
        matrices.append(indicators(places, len(kinds) - first))
    owners, kind_array = np.arange(len(sources)).repeat(counts), np.array(kinds, np.int8)
    names = sources[owners]
    for k in kind_array.nonzero()[0].tolist():
        names[k] = f"{names[k]}={levels[k] if kinds[k] == LEVEL else '(missing)'}"
    keys = label_array([level if level is None else level_key(level) for level in levels])
    require_distinct("X, with its levels as columns,", names, "columns")
    return matrices, names, Categories(owners, sources, kind_array, keys)


def missing_category(name: Any, absent: Array) -> ValueError:
    return ValueError(
        f"X has a missing value at row {absent.argmax()}, column {name!r}. {IF_MISSING}"
    )


def _with_gaps_filled(
    design: Design, weights: Array, names: Array | None, imputes: bool
) -> tuple[Design, Array | None]:
    """Also returns the means, if they may stand in for missing values."""
    if isinstance(design, StackedDesign):
        names = np.arange(design.shape[1]).astype(object) if names is None else names
        pairs = [
            _with_gaps_filled(part, weights, names[own], imputes)
            for part, own in zip(design.parts, design.ranges, strict=True)
        ]
        fills = np.concatenate(
            [np.full(part.shape[1], np.nan) if means is None else means for part, means in pairs]
        )
        return StackedDesign([part for part, _ in pairs]), None if np.isnan(fills).all() else fills
    is_packed = isinstance(design, GenotypeDesign)
    has_junk = not is_packed and _has_junk(design, (weights == 0).nonzero()[0])
    if not (imputes or is_packed or has_junk):
        return design, None
    means, squares, absent = design.observed(weights)
    if absent.any() and not (imputes or is_packed):
        reject_columns(design, np.where(absent, np.nan, squares), names, weights=weights)
    # Larger values can only be in rows without weight, and are replaced too.
    filled = design.filled(Gaps(means, LARGEST_VALUE**2))
    if not (squares <= LARGEST_VALUE**2).all():
        reject_columns(design.filled(Gaps(np.zeros(len(means)))), squares, names, weights=weights)
    design = filled if is_packed or has_junk or absent.any() else design
    return design, means.copy() if imputes or is_packed else None


def _has_junk(design: Design, rows: Array) -> bool:
    """Whether these rows, which have no weight, hold values that would spoil a sum."""
    if design.always_finite or not rows.size:
        return False
    p = design.shape[1]
    with np.errstate(all="ignore"):  # unequal factors keep large values from cancelling
        sums = design.multiply(rows, slice(None), np.zeros(p), np.geomspace([1.0], [3.0], p))
    return not (np.abs(sums) <= LARGEST_VALUE).all()
