"""Data frames of any library, through Narwhals."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._types import Array


def is_frame(X: Any) -> bool:
    if isinstance(X, np.ndarray | list | tuple):
        return False
    from narwhals import dependencies

    if dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a lazy frame. Call X.collect() first.")
    return dependencies.is_into_dataframe(X)


def read_frame(X: Any, select: Sequence | None) -> tuple[Any, tuple[Any, ...]]:
    """The frame's values and column names. Missing values become NaN, to be reported later."""
    import narwhals

    pandas = narwhals.dependencies.is_pandas_dataframe(X)
    names = X.columns.tolist() if pandas else narwhals.from_native(X, eager_only=True).columns
    present = set(names)
    if len(present) < len(names):
        raise ValueError(f"X has several columns named {Counter(names).most_common(1)[0][0]!r}.")
    if select is not None and list(select) != names:
        if missing := [name for name in select if name not in present]:
            shown = ", ".join(map(repr, missing[:5])) + (", ..." if missing[5:] else "")
            raise ValueError(f"X lacks {len(missing):,} of the model's columns: {shown}.")
        places = {name: k for k, name in enumerate(names)}
        names, chosen = list(select), [places[name] for name in select]
        X = X.iloc[:, chosen] if pandas else narwhals.from_native(X)[:, chosen].to_native()
    return (_pandas_values(X) if pandas else _values(narwhals.from_native(X))), tuple(names)


def _not_numeric(name: Any, dtype: Any) -> TypeError:
    return TypeError(f"X's column {name!r} holds {dtype} values. Encode it as numbers, or drop it.")


def _pandas_values(X: Any) -> Any:
    """By pandas' own blocks: Narwhals visits each column, which on wide data outlasts the fit."""
    kinds = set(X.dtypes.tolist())
    if any(kind.kind not in "biuf" for kind in kinds):
        X = X.infer_objects()
        for name, dtype in X.dtypes.items():
            if dtype.kind not in "biuf":
                raise _not_numeric(name, dtype)
    if kinds and all(getattr(kind, "fill_value", None) == 0 for kind in kinds):
        return X.sparse.to_coo()
    if len(kinds) == 1 and isinstance(kinds.pop(), np.dtype):
        return X.to_numpy()
    return X.to_numpy(float, na_value=np.nan)


def _values(frame: Any) -> Array:
    import narwhals

    # One column of each type: Narwhals takes longer to translate them all than a small fit does.
    types = getattr(frame.to_native(), "dtypes", range(frame.shape[1]))
    schema = frame[:, sorted({kind: k for k, kind in enumerate(types)}.values())].schema
    kinds = set(schema.values())
    for kind in kinds:
        if not (kind.is_numeric() or kind == narwhals.Boolean):
            raise _not_numeric(next(name for name in schema if schema[name] == kind), kind)
    native = all(
        (kind.is_float() or kind.is_integer()) and "128" not in str(kind) for kind in kinds
    )
    if len(kinds) > 1 or not native:
        frame = frame.select(narwhals.all().cast(narwhals.Float64))
    return frame.to_numpy()
