"""Finding a model's features in new rows: by name where both have names, and else by position."""

from typing import Any, NamedTuple

import numpy as np

from .._designs import Design, Gaps, GenotypeDesign, StackedDesign, reject_columns, require_finite
from .._model import MISSING_LEVEL, NUMBER, Encoding
from .._runtime import Array
from .frames import (
    coded,
    column_labels,
    find_columns,
    frame_columns,
    is_frame,
    label_array,
    level_key,
    require_distinct,
)
from .labels import listed
from .matrix import design_of, read_matrix
from .plink import Genotypes, find_variants
from .stack import parts_of
from .table import indicators, missing_category, names_of, read_pieces, unnamed


class Match(NamedTuple):
    """Some rising columns of a design, and the features that they are."""

    design: Design
    columns: Array
    features: Array
    swapped: Any = False  # the design counts a variant's other allele


def match_features(
    X: Any, wanted: Array, width: int, names: Array | None, encoding: Encoding
) -> list[Match]:
    """For the `wanted` of the model's `width` features. There is always a match, for its rows."""
    parts = parts_of(X)
    if names is None or not any(is_frame(part) or isinstance(part, Genotypes) for part in parts):
        pieces = read_pieces(X, takes_categories=False)
        design = design_of([piece.values for piece in pieces])
        if (p := design.shape[1]) != width:
            raise ValueError(f"X has {p:,} columns, but the model was trained on {width:,}.")
        shown = np.concatenate([piece.names for piece in pieces]) if is_frame(X) else None
        return [Match(_checked(design, _fills(encoding, np.arange(p)), shown), wanted, wanted)]

    categories, matches = encoding.categories, []
    sources = names if categories is None else categories.names[categories.sources]
    given, widths = [_labels(part) for part in parts], [part.shape[1] for part in parts]
    count = sum(width for own, width in zip(given, widths, strict=True) if own is None)
    if count and (unnamed(count - 1) not in sources or unnamed(count) in sources):
        raise ValueError(
            f"X has {count:,} columns without names, unlike the model's training rows."
        )
    own = names_of(given, widths)
    require_distinct("X", np.concatenate(own), "columns")
    for part, labels in zip(parts, own, strict=True):
        if isinstance(part, Genotypes):
            found = _in_genotypes(part, wanted, names, encoding)
        else:
            places = find_columns(sources[wanted], labels)
            features, places = wanted[places >= 0], places[places >= 0]
            if not features.size:
                continue
            if is_frame(part):
                found = _in_frame(part, places, features, sources, encoding)
            else:
                found = [_in_matrix(part, places, features, encoding)]
        for match in found:
            wanted = np.setdiff1d(wanted, match.features, assume_unique=True)
        matches += found
    if lacking := list(dict.fromkeys(sources[wanted].tolist())):
        some = listed(label_array(lacking))
        raise ValueError(f"X lacks {len(lacking):,} of the model's columns: {some}.")
    return matches or [Match(design_of([np.zeros((X.shape[0], 1))]), wanted, wanted)]


def _labels(part: Any) -> Array | None:
    if isinstance(part, Genotypes):
        return part.variants
    return label_array(column_labels(part)) if is_frame(part) else None


def _checked(design: Design, fills: Array, names: Array | None) -> Design:
    """With its gaps filled where the model may, and any other bad value refused."""
    if isinstance(design, StackedDesign):
        names = np.arange(len(fills)).astype(object) if names is None else names
        pairs = zip(design.parts, design.ranges, strict=True)
        return StackedDesign([_checked(part, fills[own], names[own]) for part, own in pairs])
    if isinstance(design, GenotypeDesign):
        if np.isnan(fills).any():
            absent = design.observed(np.ones(design.shape[0]))[2]
            reject_columns(design, np.where(absent, fills, 0.0), names)
        return design.filled(Gaps(np.nan_to_num(fills)))
    design = design if np.isnan(fills).all() else design.filled(Gaps(np.array(fills)))
    require_finite(design, names)
    return design


def _fills(encoding: Encoding, features: Array) -> Array:
    return np.full(len(features), np.nan) if encoding.fills is None else encoding.fills[features]


def _in_genotypes(part: Genotypes, wanted: Array, names: Array, encoding: Encoding) -> list[Match]:
    alleles = np.full(len(wanted), "") if encoding.alleles is None else encoding.alleles[wanted]
    places, swapped = find_variants(part, names[wanted], alleles)
    if not (found := places >= 0).any():
        return []
    features, swapped = wanted[found], swapped[found]
    fills = _fills(encoding, features)
    fills = np.where(swapped, 2 - fills, fills)
    design = _checked(part[:, places[found]]._design(), fills, names[features])
    return [Match(design, np.arange(len(features)), features, swapped)]


def _in_matrix(part: Any, places: Array, features: Array, encoding: Encoding) -> Match:
    fills, order = np.zeros(part.shape[1]), places.argsort()  # a gap in another column does no harm
    fills[places] = _fills(encoding, features)
    design = _checked(design_of([read_matrix(part)]), fills, None)
    return Match(design, places[order], features[order])


def _in_frame(
    part: Any, places: Array, features: Array, sources: Array, encoding: Encoding
) -> list[Match]:
    categories, matches = encoding.categories, []
    plain = categories.kinds[features] == NUMBER if categories else np.ones(len(features), bool)
    if plain.any():
        pieces = read_pieces(frame_columns(part, places[plain]), takes_categories=False)
        design, own = design_of([piece.values for piece in pieces]), features[plain]
        design = _checked(design, _fills(encoding, own), sources[own])
        matches.append(Match(design, np.arange(len(own)), own))
    if not plain.all():
        own, places = features[~plain], places[~plain]
        firsts = np.flatnonzero(np.diff(places, prepend=-1))  # a column's levels stand together
        columns = coded(frame_columns(part, places[firsts]))
        ones, runs = np.empty_like(columns.codes), np.split(own, firsts[1:])
        for k, (known, run) in enumerate(zip(columns.levels, runs, strict=True)):
            ranks = _ranks(known, columns.codes[:, k], run, encoding)
            ones[:, k] = np.where(ranks < 0, -1, firsts[k] + ranks)
        matches.append(Match(design_of([indicators(ones, len(own))]), np.arange(len(own)), own))
    return matches


def _ranks(known: list, codes: Array, features: Array, encoding: Encoding) -> Array:
    """Each row's place among these levels of one column, or -1 if it has none of them."""
    categories = encoding.categories
    assert categories
    source, keys = categories.sources[features[0]], list(map(level_key, known))
    name, kinds = categories.names[source], categories.kinds[features]
    if np.isnan(_fills(encoding, features)).any() and (codes < 0).any():
        raise missing_category(name, codes < 0)
    trained = categories.levels[slice(*categories.sources.searchsorted([source, source + 1]))]
    types = {isinstance(key, str) for key in trained if key is not None}
    if keys and types and types.isdisjoint(isinstance(key, str) for key in keys):
        raise TypeError(
            f"X's column {name!r} holds values such as {known[0]!r}, but the model's levels are "
            f"such as {trained[0]!r}. Convert it as for training."
        )
    ranks = {key: k for k, key in enumerate(categories.levels[features])}
    of_missing = len(kinds) - 1 if kinds[-1] == MISSING_LEVEL else -1
    return np.array([*(ranks.get(key, -1) for key in keys), of_missing])[codes]
